// Takes ATen's max, average and adaptive average pooling, forward and backward. Its 1-D pools come
// here as 2-D ones.
#include "core/pool/jobs.h"
#include "ops/accelerate/hook.h"
#include "ops/accelerate/worth.h"
#include "ops/framework/internals.h"
#include "ops/pool/kernels.h"
#include "ops/resize/interpolate_map.h"

namespace torch_gradops::acceleration {
namespace {

// An image with or without its batch axis, as ATen's pools take it.
class Image {
 public:
  // Some of ATen's pools keep a batch's memory format, and the rest make contiguous results.
  Image(const at::Tensor& given, int rank, bool keeps_layout)
      : unbatched_(given.dim() == rank + 1), keeps_layout_(keeps_layout && !unbatched_) {
    if (is_plain(given, rank + 2 - unbatched_)) batch = batched(given);
  }

  at::Tensor batched(const at::Tensor& other) const {
    return unbatched_ ? other.unsqueeze(0) : other;
  }

  at::MemoryFormat layout() const {
    return keeps_layout_ ? batch.suggest_memory_format() : at::MemoryFormat::Contiguous;
  }

  // Gives a result the axes and strides that ATen's would have.
  at::Tensor finish(const at::Tensor& result) const {
    at::Tensor dense = window::with_exact_strides(result, layout());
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
  bool unbatched_, keeps_layout_;
};

// Reads (kernel_size, stride, padding) from `first` on. Nothing unless ATen accepts them, and each
// window meets the image.
std::optional<window::Geometry> read_windows(const AtenCall& call, size_t first,
                                             const at::DimVector& dilations, bool ceil_mode,
                                             const Image& image) {
  if (!image.batch.defined()) return {};
  const int rank = static_cast<int>(image.batch.dim()) - 2;
  const at::DimVector sizes = call.ints(first), given_strides = call.ints(first + 1);
  const at::DimVector &strides = given_strides.empty() ? sizes : given_strides,
                      padding = call.ints(first + 2);
  for (const at::DimVector* list : {&sizes, &strides, &padding, &dilations}) {
    if (list->size() != 1 && std::ssize(*list) != rank) return {};
  }
  window::Geometry windows;
  for (int side = 0; side < rank; ++side) {
    const auto of = [=](const at::DimVector& list) { return list[list.size() == 1 ? 0 : side]; };
    const int64_t inputs = image.batch.size(2 + side), taps = of(sizes), stride = of(strides),
                  before = of(padding), dilation = of(dilations);
    if (std::min({taps, stride, dilation}) < 1 ||
        std::max({taps, stride, dilation}) >= window::kStepLimit)
      return {};
    const int64_t span = (taps - 1) * dilation + 1;
    if (before < 0 || before > taps / 2 || inputs + 2 * before < span || dilation > inputs ||
        inputs + 2 * span >= window::kSideLimit)
      return {};
    const auto outputs = internals::pooled_side(inputs, taps, before, stride, dilation, ceil_mode);
    windows.axis(side, rank) = window::Axis::of(inputs, outputs, taps, stride, dilation, before);
  }
  return windows;
}

// ([grad_output], self, kernel_size, stride, padding, dilation, ceil_mode, [indices])
template <int kRank, bool kBackward>
bool max_pool(AtenCall& call) {
  constexpr size_t kSelf = kBackward;
  const at::Tensor& self = call.tensor(kSelf);
  const Image image(self, kRank, /*keeps_layout=*/true);
  const auto windows =
      read_windows(call, kSelf + 1, call.ints(kSelf + 4), call[kSelf + 5].toBool(), image);
  // ATen refuses some strides of a volume without a batch axis.
  if (!windows || (kRank == 3 && self.dim() == 4 && !self.is_contiguous()) ||
      !max_pool_is_faster(image.batch, *windows, kBackward))
    return false;
  const pool::Kernels kernels{"max_pool", DataFormat::planar(kRank), image.layout(), *windows};
  if constexpr (kBackward) {
    const at::Tensor &grad = call.tensor(0), &indices = call.tensor(7);
    const window::PerSide sides = window::per_side(*windows, kRank, &window::Axis::outputs);
    if (!image.matches(grad, sides, self.scalar_type()) ||
        !image.matches(indices, sides, at::kLong))
      return false;
    return call.accept([&] {
      return Stack{image.finish(kernels.maximum_grad(image.batched(grad), image.batched(indices)))};
    });
  }
  return call.accept([&] {
    const auto [values, indices] = kernels.maximum(image.batch);
    return Stack{image.finish(values), image.finish(indices)};
  });
}

// ATen refuses to average a volume that is smaller than the window, or on the CPU a 16-bit one.
bool aten_averages_volume(const at::Tensor& volume, const window::Geometry& windows) {
  return windows.all_axes([](const window::Axis& axis) { return axis.inputs >= axis.taps; }) &&
         (volume.element_size() > 2 || !volume.is_cpu());
}

// ([grad_output], self, kernel_size, stride, padding, ceil_mode, count_include_pad,
// divisor_override)
template <int kRank, bool kBackward>
bool avg_pool(AtenCall& call) {
  constexpr size_t kSelf = kBackward;
  const Image image(call.tensor(kSelf), kRank, /*keeps_layout=*/kRank == 2);
  const auto windows = read_windows(call, kSelf + 1, {1}, call[kSelf + 4].toBool(), image);
  if (!windows || !call[kSelf + 6].isNone() ||
      (kRank == 3 && !aten_averages_volume(image.batch, *windows)))
    return false;
  const at::Tensor& given = call.tensor(0);
  const window::PerSide targets = window::per_side(*windows, kRank, &window::Axis::outputs);
  if (kBackward && !image.matches(given, targets, image.batch.scalar_type())) return false;
  if (!(kBackward && kRank == 3 && must_be_repeatable(given)) &&
      !resize_is_faster(image.batch, image.batch.sizes().slice(2), targets,
                        resizing::Filter::kWindow, kBackward))
    return false;
  return call.accept([&] {
    // The smaller tensor is the one to lay out anew.
    const at::MemoryFormat layout =
        kBackward ? image.layout() : image.batch.suggest_memory_format();
    const pool::Kernels kernels{"avg_pool", DataFormat::planar(kRank), layout, *windows};
    return Stack{image.finish(
        kernels.average(image.batched(given), /*adjoint=*/kBackward, call[kSelf + 5].toBool()))};
  });
}

// (self, output_size), or backward (grad_output, self)
template <int kAxes, bool kBackward>
bool adaptive_pool(AtenCall& call) {
  const Image image(call.tensor(kBackward), kAxes, kAxes == 2);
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
  return {{"max_pool2d_with_indices", max_pool<2, false>},
          {"max_pool2d_with_indices_backward", max_pool<2, true>},
          {"avg_pool2d", avg_pool<2, false>},
          {"avg_pool2d_backward", avg_pool<2, true>},
          {"max_pool3d_with_indices", max_pool<3, false>},
          {"max_pool3d_with_indices_backward", max_pool<3, true>},
          {"avg_pool3d", avg_pool<3, false>},
          {"avg_pool3d_backward", avg_pool<3, true>},
          {"_adaptive_avg_pool2d", adaptive_pool<2, false>},
          {"_adaptive_avg_pool2d_backward", adaptive_pool<2, true>},
          {"_adaptive_avg_pool3d", adaptive_pool<3, false>},
          {"_adaptive_avg_pool3d_backward", adaptive_pool<3, true>}};
}

}  // namespace torch_gradops::acceleration
