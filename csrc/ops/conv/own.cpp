#include "ops/conv/own.h"

namespace torch_gradops::conv {
namespace {

// A tensor's memory, as a volume.
Strided strided(const at::Tensor& tensor, bool written, const Axes& axes) {
  const auto step = [&](size_t axis) { return tensor.stride(axes[axis]); };
  const size_t last = axes.size() - 1;
  const int64_t column = step(last);
  const int64_t row = last > 2 ? step(last - 1) : column * tensor.size(axes[last]);
  return {written ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr()),
          step(0),
          step(1),
          last > 3 ? step(2) : 0,
          row,
          column};
}

// The kernels follow any strides, but are fast only along unit ones.
at::Tensor readable(const at::Tensor& image, const Axes& axes, at::MemoryFormat layout) {
  return image.stride(axes[1]) == 1 || image.stride(axes.back()) == 1 ? image
                                                                      : image.contiguous(layout);
}

Strided filter_of(const Convolution& job, at::Tensor& filter, const Axes& axes, Backend backend) {
  const int rank = static_cast<int>(axes.size()) - 2;
  if (job.pass != Pass::kFilter && backend == Backend::kCuda) {
    // Neighbouring threads read the weights of neighbouring target channels.
    const bool by_input = job.pass == Pass::kInput && job.in_channels > 1;
    std::vector<int64_t> order(axes.begin(), axes.end());
    if (!by_input) std::swap(order[0], order[1]);
    std::ranges::rotate(order, order.begin() + 2);
    filter = window::from_planar_axes(filter.permute(order).contiguous(), order);
  } else if (!filter.is_contiguous(window::channels_last(rank)) || axes[0] != 0) {
    filter = filter.contiguous();
  }
  Strided memory = strided(filter, job.pass == Pass::kFilter, axes);
  // The stride of an axis of size one can be anything.
  if (job.x.taps == 1) memory.column = job.y.taps == 1 ? memory.plane : memory.row;
  memory.row = memory.column * job.x.taps;
  memory.plane = memory.row * job.y.taps;
  return memory;
}

// The CPU's kernels pay for each row, so this and swapping give them long ones.
void join_rows_if_pointwise(Convolution& job) {
  const auto is_pointwise = [](const Axis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.inputs == axis.outputs;
  };
  const auto rows_adjoin = [&](const Strided& image) {
    return image.row == image.column * job.x.inputs &&
           (job.z.inputs == 1 || image.plane == image.row * job.y.inputs);
  };
  if (job.all_axes(is_pointwise) && rows_adjoin(job.input) && rows_adjoin(job.output) &&
      job.input_volume() < kSideLimit) {
    job.x.inputs = job.x.outputs = static_cast<int>(job.input_volume());
    job.z = job.y = {};
  }
}

// Swapping copies the filter, which few pixels do not repay, and reads planes down their columns.
bool repays_swapping(const Convolution& job) {
  const bool many_planes = !job.input.interleaved() && !job.output.interleaved() &&
                           job.groups * std::max(job.in_channels, job.out_channels) > 4;
  const int width = std::max(job.x.inputs, job.x.outputs);
  return width <= (many_planes ? 14 : 24) &&
         std::min(job.y.inputs, job.y.outputs) >= (width <= 6 ? 3 : 6) * job.x.inputs &&
         (job.taps() == 1 || job.output_pixels() >= 128);
}

void swap_height_and_width(Convolution& job) {
  std::swap(job.y, job.x);
  for (Strided* image : {&job.input, &job.output}) std::swap(image->row, image->column);
}

void launch_route(c10::Device device, Route route, const Convolution& job) {
  if (route == Route::kDepthwise) return launch(device, Depthwise{job});
  if (route == Route::kStem) return launch(device, Stem{job});
  launch(device, General{job});
}

void run_on_cpu(Convolution job, Route route, const at::Tensor& given, const Axes& filter_axes) {
  join_rows_if_pointwise(job);
  const auto swapped_filter = [&](const at::Tensor& filter) {
    return filter.transpose(filter_axes.back() - 1, filter_axes.back());
  };
  const bool swaps = given.dim() > 3 && repays_swapping(job);
  if (swaps) swap_height_and_width(job);
  at::Tensor filter = swaps ? swapped_filter(given).contiguous() : given;
  job.filter = filter_of(job, filter, filter_axes, backend_for(c10::kCPU));
  launch_route(c10::kCPU, route, job);
  if (swaps && job.pass == Pass::kFilter) given.copy_(swapped_filter(filter));
}

}  // namespace

void run_own(Convolution job, Route route, const Attributes& attributes, Operands operands,
             at::MemoryFormat layout) {
  const c10::Device device = operands.input.device();
  const Axes axes = window::axes_of(attributes.format);
  if (job.pass != Pass::kInput) operands.input = readable(operands.input, axes, layout);
  if (job.pass != Pass::kOutput) operands.output = readable(operands.output, axes, layout);
  job.input = strided(operands.input, job.pass == Pass::kInput, axes);
  job.output = strided(operands.output, job.pass == Pass::kOutput, axes);
  if (operands.bias.defined()) {
    operands.bias = operands.bias.contiguous();
    job.bias = operands.bias.const_data_ptr();
  }
  TensorScratch scratch(operands.input);
  job.scratch = &scratch;
  if (backend_for(device) != Backend::kCuda)
    return run_on_cpu(job, route, operands.filter, attributes.filter_axes());
  job.filter = filter_of(job, operands.filter, attributes.filter_axes(), Backend::kCuda);
  launch_route(device, route, job);
}

}  // namespace torch_gradops::conv
