#include "ops/resize/resample.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/empty_like.h>

#include "core/resize/jobs.h"
#include "core/resize/long_band.h"
#include "ops/framework/device.h"

namespace torch_gradops::resizing {
namespace {

void check_arguments(const Resampling& how, const at::Tensor& input, c10::SymIntArrayRef size) {
  const auto shape = input.sym_sizes();
  const auto is_side = [](const c10::SymInt& side) {
    return !known_below(side, 1) && !known_at_least(side, kSideLimit);
  };
  const char *input_name = how.input_name(how.adjoint), *size_name = how.size_name(how.adjoint);
  TORCH_CHECK_VALUE(shape.size() == how.axes + 2, how.op, ": ", input_name, " must be ",
                    how.axes + 2, "-D (", how.format.channels_first() ? "NCHW" : "NHWC",
                    "), got shape ", shape);
  TORCH_CHECK_VALUE(size.size() == how.axes && std::ranges::all_of(size, is_side), how.op, ": ",
                    size_name, " must be ",
                    how.axes == 2 ? "(height, width)" : "one number per side", ", each from 1 to ",
                    kSideLimit - 1, ", got ", size);
  TORCH_CHECK_VALUE(std::ranges::all_of(shape.slice(how.format.first_side, how.axes), is_side) &&
                        !known_below(shape[how.format.channels], 1),
                    how.op, ": ", input_name, " must have channels, and sides from 1 to ",
                    kSideLimit - 1, ", got shape ", shape);
}

bool only_copies(const Resampling& how) { return how.filter == Filter::kNearest && !how.adjoint; }

at::ScalarType result_type(const Resampling& how, at::ScalarType type) {
  if (only_copies(how)) return type;
  if (how.filter != Filter::kNearest && c10::isIntegralType(type, true)) return at::kFloat;
  kernel_dtype(how.op, how.input_name(how.adjoint), c10::toRealValueType(type));
  return type;
}

// Whether an axis has one target, which is the mean of all of its sources.
bool is_whole_mean(const Axis& axis) {
  return axis.targets == 1 && is_flat(axis.filter) && axis.taps(0).count == axis.sources &&
         !axis.counts_padding;
}

bool has_one_pixel(const Axis& axis) { return axis.sources == 1 && axis.targets == 1; }

// Whether an axis is as if the data lacked it. One pixel under a window may still be weighted.
bool is_absent(const Axis& axis) {
  return has_one_pixel(axis) && (axis.filter != Filter::kWindow || is_whole_mean(axis));
}

bool is_identity(const Axis& axis) {
  return is_absent(axis) ||
         (axis.filter == Filter::kWindow && axis.windows.taps == 1 && axis.sources == axis.targets);
}

// The kernels work along x, so a thin image's axes move up to lie that way, and the axes of a
// global mean join.
void gather_along_x(Axis& z, Axis& y, Axis& x) {
  for (int round = 0; round < 2; ++round) {
    if (is_absent(x)) {
      x = std::exchange(y, std::exchange(z, Axis{}));
    } else if (is_whole_mean(x) && is_whole_mean(y) && int64_t{x.sources} * y.sources < 1 << 30) {
      x = Axis::between(x.sources * y.sources, 1, Filter::kBins, Coordinates::kHalfPixel);
      y = std::exchange(z, Axis{});
    }
  }
}

// Which of z, y and x need a pass of their own.
std::array<bool, 3> long_axes(const Separable& job, bool global_mean, Backend backend) {
  const int z = job.z.reach(1), y = job.y.reach(1), x = job.x.reach(1);
  constexpr int kMost = Separable::kMostTaps;
  // The CPU's tiles need rows to fill their lanes, and pay for every tap of overlapping windows.
  const bool row_of_means =
      backend != Backend::kCuda && job.inner == 1 &&
      (job.x.axis.filter == Filter::kWindow || job.x.axis.filter == Filter::kBins);
  const int most_x = !row_of_means ? kMost : job.planes() * job.y.outputs() < 8 ? 8 : 32;
  // Separable takes adjacent taps, and skips an axis of one pixel.
  const auto is_odd = [](const Band& band) {
    return band.axis.windows.dilation > 1 || (has_one_pixel(band.axis) && !is_absent(band.axis));
  };
  return {z > kMost || (y <= kMost && z * y > Separable::kMostVolumeTaps) || is_odd(job.z),
          y > kMost || is_odd(job.y), x > most_x || global_mean || is_odd(job.x)};
}

// Runs the long axes one by one, and leaves the rest to Separable. The result has accumulators.
void run_in_passes(c10::Device device, Separable job, const std::array<bool, 3>& is_long,
                   backend::Scratch& scratch) {
  const std::array bands{&job.z, &job.y, &job.x};
  const auto is_done = [&] {
    return std::ranges::all_of(bands, [](const Band* band) { return is_identity(band->axis); });
  };
  const Dtype real = job.dtype == Dtype::kFloat64 ? Dtype::kFloat64 : Dtype::kFloat32;
  for (size_t index = 0; index < bands.size(); ++index) {
    if (!is_long[index]) continue;
    LongBand pass{job.input, job.output, job.dtype,
                  job.outer, job.inner,  LongTable(*bands[index], real == Dtype::kFloat64, scratch),
                  &scratch};
    for (size_t other = 0; other < bands.size(); ++other) {
      if (other != index) (other < index ? pass.outer : pass.inner) *= bands[other]->inputs();
    }
    const int side = bands[index]->outputs();
    *bands[index] = {Axis::means({.inputs = side, .outputs = side}), false};
    if (!is_done())
      pass.output = scratch.take<std::byte>(pass.output_elements() * element_bytes(real));
    launch(device, pass.table);
    launch(device, pass);
    if (is_done()) return;
    job.input = pass.output;
    job.dtype = real;
  }
  launch(device, job);
}

// Both tensors are dense and in one layout, where channels are either innermost or whole planes.
void fill(const Resampling& how, const at::Tensor& input, const at::Tensor& result,
          bool interleaved) {
  const int64_t channels = input.size(how.format.channels);
  const int64_t outer = input.size(0) * (interleaved ? 1 : channels);
  const int64_t inner = interleaved ? channels : 1;
  std::array<Axis, 3> axes;
  for (size_t index = 0; index < how.axes; ++index) {
    const int64_t dim = how.format.first_side + index;
    const auto from = static_cast<int>(input.size(dim)), to = static_cast<int>(result.size(dim));
    axes[3 - how.axes + index] = how.axis(index, how.adjoint ? to : from, how.adjoint ? from : to);
  }
  auto& [z, y, x] = axes;
  gather_along_x(z, y, x);
  if (only_copies(how)) {
    return launch(input.device(), Nearest{input.const_data_ptr(), result.mutable_data_ptr(), outer,
                                          inner * input.element_size(), z, y, x});
  }
  const bool global_mean = x.sources > 1 && is_whole_mean(x) && is_absent(y) && is_absent(z);
  if (global_mean && how.adjoint) return void(result.copy_(input.div(x.sources)));

  TensorScratch scratch(input);
  if (is_normalized(x.filter) || is_normalized(y.filter)) {
    TotalWeights sums{y, x, c10::toRealValueType(result.scalar_type()) == at::kDouble, nullptr};
    sums.totals = scratch.take<double>(sums.count());
    launch(input.device(), sums);
    y.totals = sums.totals;
    x.totals = sums.totals + y.targets;
  }
  const Dtype dtype =
      input.scalar_type() == at::kByte
          ? Dtype::kUInt8
          : kernel_dtype(how.op, "input", c10::toRealValueType(input.scalar_type()));
  Separable job{input.const_data_ptr(),
                result.mutable_data_ptr(),
                dtype,
                outer,
                input.is_complex() ? 2 * inner : inner,
                {z, how.adjoint},
                {y, how.adjoint},
                {x, how.adjoint}};
  const std::array<bool, 3> is_long = long_axes(job, global_mean, backend_for(input.device()));
  if (is_long == std::array<bool, 3>{}) return launch(input.device(), job);

  const at::ScalarType wide = at::toOpMathType(result.scalar_type());
  const at::Tensor sums = wide == result.scalar_type() ? result : at::empty_like(result, wide);
  job.output = sums.mutable_data_ptr();
  run_in_passes(input.device(), job, is_long, scratch);
  if (!sums.is_same(result)) result.copy_(sums);
}

}  // namespace

bool fits_limits(const at::Tensor& image, at::IntArrayRef sources, at::IntArrayRef targets) {
  double elements = 1.0 * image.size(0) * image.size(1);
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto [least, most] = std::minmax(sources[i], targets[i]);
    if (least < 1 || most >= kSideLimit) return false;
    elements *= most;
  }
  return elements < kElementLimit;
}

at::Tensor resample(const Resampling& how, const at::Tensor& input, c10::SymIntArrayRef size) {
  check_arguments(how, input, size);
  return resample_unchecked(how, input, size);
}

at::Tensor resample_unchecked(const Resampling& how, const at::Tensor& input,
                              c10::SymIntArrayRef size) {
  const at::ScalarType type = result_type(how, input.scalar_type());
  c10::SymDimVector shape(input.sym_sizes());
  std::ranges::copy(size, shape.begin() + how.format.first_side);
  check_elements(how.op, "the result", shape);
  const at::MemoryFormat kept = input.suggest_memory_format();
  if (input.is_meta() || input.numel() == 0) return new_result(input, shape, type, kept);

  // NHWC axes in channels_last memory put the height innermost, which no kernel reads.
  const auto layout = how.format.channels_first() ? kept : at::MemoryFormat::Contiguous;
  const bool readable = input.scalar_type() == type || input.scalar_type() == at::kByte;
  const at::Tensor result = new_result(input, shape, type, layout);
  fill(how, (readable ? input : input.to(type)).contiguous(layout), result,
       !how.format.channels_first() || layout != at::MemoryFormat::Contiguous);
  return result.contiguous(kept);
}

}  // namespace torch_gradops::resizing
