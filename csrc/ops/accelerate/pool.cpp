// Takes ATen's max, average and adaptive average pooling, forward and backward. Its 1-D pools come
// here as 2-D ones.
#include <ATen/native/Pool.h>

#include "core/pool/jobs.h"
#include "ops/accelerate/hook.h"
#include "ops/accelerate/worth.h"
#include "ops/pool/kernels.h"
#include "ops/resize/interpolate_map.h"

namespace torch_gradops::acceleration {
namespace {

// An image with or without its batch axis, as ATen's pools take it.
class Image {
 public:
  Image(const at::Tensor& given, int64_t axes) : unbatched_(given.dim() == axes + 1) {
    if (is_plain(given, axes + 2 - unbatched_)) batch = batched(given);
  }

  at::Tensor batched(const at::Tensor& other) const {
    return unbatched_ ? other.unsqueeze(0) : other;
  }

  at::MemoryFormat layout() const {
    return unbatched_ || batch.dim() == 5 ? at::MemoryFormat::Contiguous
                                          : batch.suggest_memory_format();
  }

  // Gives a result the axes and strides that ATen's would have.
  at::Tensor finish(const at::Tensor& result) const {
    at::Tensor dense = conv::with_exact_strides(result, layout());
    return unbatched_ ? dense.squeeze_(0) : dense;
  }

  // Whether `other` is this image with new sides, such as a gradient.
  bool matches(const at::Tensor& other, at::IntArrayRef sides, at::ScalarType type) const {
    const size_t leading = 2 - unbatched_;
    return other.defined() && other.layout() == at::kStrided && other.scalar_type() == type &&
           other.device() == batch.device() && other.dim() == batch.dim() - unbatched_ &&
           other.sizes().slice(0, leading) == batch.sizes().slice(unbatched_, leading) &&
           other.sizes().slice(leading) == sides;
  }

  at::Tensor batch;  // undefined if we cannot take it

 private:
  bool unbatched_;
};

// Reads (kernel_size, stride, padding) from `first` on. Nothing unless ATen accepts them.
std::optional<pool::Plane> read_windows(const AtenCall& call, size_t first, bool ceil_mode,
                                        const Image& image) {
  if (!image.batch.defined()) return {};
  const at::DimVector taps = call.ints(first), given_strides = call.ints(first + 1);
  const at::DimVector &strides = given_strides.empty() ? taps : given_strides,
                      padding = call.ints(first + 2);
  for (const at::DimVector* pair : {&taps, &strides, &padding}) {
    if (pair->empty() || pair->size() > 2) return {};
  }
  pool::Plane plane{};
  for (const int axis : {0, 1}) {
    const auto of = [=](const at::DimVector& pair) {
      return axis == 0 ? pair.front() : pair.back();
    };
    const int64_t side = image.batch.size(2 + axis), window = of(taps), stride = of(strides),
                  before = of(padding);
    if (std::min(window, stride) < 1 || std::max(window, stride) >= conv::kStepLimit ||
        before < 0 || before > window / 2 || side + 2 * before < window ||
        side + 2 * window >= conv::kSideLimit)
      return {};
    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    const auto outputs =
        at::native::pooling_output_shape<int64_t>(side, window, before, stride, 1, ceil_mode);
    plane[axis] = {narrow(side),  narrow(outputs), narrow(window), narrow(stride), 1,
                   narrow(before)};
  }
  return plane;
}

std::array<int64_t, 2> output_sides(const pool::Plane& plane) {
  return {plane[0].outputs, plane[1].outputs};
}

// ([grad_output], self, kernel_size, stride, padding, dilation, ceil_mode, [indices])
template <bool kBackward>
bool max_pool(AtenCall& call) {
  constexpr size_t kSelf = kBackward;
  const Image image(call.tensor(kSelf), 2);
  const auto plane = read_windows(call, kSelf + 1, call[kSelf + 5].toBool(), image);
  const at::DimVector dilation = call.ints(kSelf + 4);
  if (!plane || (dilation != at::DimVector{1} && dilation != at::DimVector{1, 1}) ||
      !pool::Maximum::takes((*plane)[0], (*plane)[1]) ||
      !max_pool_is_faster(image.batch, *plane, kBackward))
    return false;
  if constexpr (kBackward) {
    const at::Tensor &grad = call.tensor(0), &indices = call.tensor(7);
    if (!image.matches(grad, output_sides(*plane), image.batch.scalar_type()) ||
        !image.matches(indices, output_sides(*plane), at::kLong))
      return false;
    return call.accept([&] {
      return Stack{
          image.finish(pool::maximum_grad("max_pool2d_backward", image.batched(grad),
                                          image.batched(indices), *plane, image.layout()))};
    });
  }
  return call.accept([&] {
    const auto [values, indices] =
        pool::maximum_on_cpu("max_pool2d", image.batch, *plane, image.layout());
    return Stack{image.finish(values), image.finish(indices)};
  });
}

// ([grad_output], self, kernel_size, stride, padding, ceil_mode, count_include_pad,
// divisor_override)
template <bool kBackward>
bool avg_pool(AtenCall& call) {
  constexpr size_t kSelf = kBackward;
  const Image image(call.tensor(kSelf), 2);
  const auto plane = read_windows(call, kSelf + 1, call[kSelf + 4].toBool(), image);
  if (!plane || !call[kSelf + 6].isNone()) return false;
  const bool counts_padding =
      call[kSelf + 5].toBool() && (*plane)[0].before + (*plane)[1].before > 0;
  const at::IntArrayRef sources = image.batch.sizes().slice(2);
  if (counts_padding ||
      !resize_is_faster(image.batch, sources, output_sides(*plane), resizing::Filter::kWindow,
                        kBackward) ||
      (kBackward &&
       !image.matches(call.tensor(0), output_sides(*plane), image.batch.scalar_type())))
    return false;
  return call.accept([&] {
    const at::Tensor given = image.batched(call.tensor(0)).contiguous(image.layout());
    return Stack{image.finish(pool::average("avg_pool2d", given, {.channels = 1, .height = 2},
                                            *plane, /*adjoint=*/kBackward))};
  });
}

// (self, output_size), or backward (grad_output, self)
template <int64_t kAxes, bool kBackward>
bool adaptive_pool(AtenCall& call) {
  const Image image(call.tensor(kBackward), kAxes);
  const at::Tensor& given = call.tensor(0);
  if (!image.batch.defined() || given.dim() < kAxes) return false;
  const at::DimVector targets =
      kBackward ? at::DimVector(given.sizes().slice(given.dim() - kAxes)) : call.ints(1);
  const at::IntArrayRef sources = image.batch.sizes().slice(2);
  if (targets.size() != kAxes || !resizing::fits_limits(image.batch, sources, targets) ||
      (kBackward && !image.matches(given, targets, image.batch.scalar_type())))
    return false;
  if (!(kBackward && must_be_repeatable(given)) &&
      !resize_is_faster(image.batch, sources, targets, resizing::Filter::kBins, kBackward))
    return false;
  return call.accept([&] {
    const resizing::TorchResize resize{.op = "adaptive_avg_pool",
                                       .mode = resizing::Mode::named("area", kAxes, false),
                                       .adjoint = kBackward};
    // A gradient is the smaller tensor, so that is the one to lay out anew.
    const at::Tensor batch = image.batched(given);
    return Stack{image.finish(resize(kBackward ? batch.contiguous(image.layout()) : batch,
                                     c10::fromIntArrayRefSlow(kBackward ? sources : targets)))};
  });
}

}  // namespace

std::vector<Taker> pool_takers() {
  return {{"max_pool2d_with_indices", max_pool<false>},
          {"max_pool2d_with_indices_backward", max_pool<true>},
          {"avg_pool2d", avg_pool<false>},
          {"avg_pool2d_backward", avg_pool<true>},
          {"_adaptive_avg_pool2d", adaptive_pool<2, false>},
          {"_adaptive_avg_pool2d_backward", adaptive_pool<2, true>},
          {"_adaptive_avg_pool3d", adaptive_pool<3, false>},
          {"_adaptive_avg_pool3d_backward", adaptive_pool<3, true>}};
}

}  // namespace torch_gradops::acceleration
