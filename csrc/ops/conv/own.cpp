#include "ops/conv/own.h"

namespace torch_gradops::conv {
namespace {

// The kernels follow any strides, but are fast only along unit ones.
at::Tensor readable(const at::Tensor& image, const Axes& axes, at::MemoryFormat layout) {
  return image.stride(axes[1]) == 1 || image.stride(axes[3]) == 1 ? image
                                                                  : image.contiguous(layout);
}

Strided filter_of(at::Tensor& filter, Axes axes, Pass pass, Backend backend) {
  if (pass != Pass::kFilter && backend == Backend::kCuda) {
    // Neighbouring threads read the weights of neighbouring target channels.
    const bool by_input = pass == Pass::kInput && filter.size(axes[1]) > 1;
    filter = filter.permute({axes[2], axes[3], axes[!by_input], axes[by_input]}).contiguous();
    axes = by_input ? Axes{2, 3, 0, 1} : Axes{3, 2, 0, 1};
  } else if (!filter.is_contiguous(at::MemoryFormat::ChannelsLast) || axes[0] != 0) {
    filter = filter.contiguous();
  }
  Strided memory = strided(filter, pass == Pass::kFilter, axes);
  // The stride of an axis of size one can be anything.
  if (filter.size(axes[3]) == 1) memory.column = memory.row;
  memory.row = memory.column * filter.size(axes[3]);
  return memory;
}

// The CPU's kernels pay for each row, so this and turning give them long ones.
void join_rows_if_pointwise(Convolution& job) {
  const auto is_pointwise = [](const Axis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.inputs == axis.outputs;
  };
  const auto rows_adjoin = [&](const Strided& image) {
    return image.row == image.column * job.x.inputs;
  };
  if (is_pointwise(job.y) && is_pointwise(job.x) && rows_adjoin(job.input) &&
      rows_adjoin(job.output) && int64_t{job.y.inputs} * job.x.inputs < kSideLimit) {
    job.x.inputs = job.x.outputs *= job.y.inputs;
    job.y.inputs = job.y.outputs = 1;
  }
}

// Turning copies the filter, which few pixels do not repay, and reads planes down their columns.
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
    return filter.transpose(filter_axes[2], filter_axes[3]);
  };
  const bool swaps = repays_swapping(job);
  if (swaps) swap_height_and_width(job);
  at::Tensor filter = swaps ? swapped_filter(given).contiguous() : given;
  job.filter = filter_of(filter, filter_axes, job.pass, backend_for(c10::kCPU));
  launch_route(c10::kCPU, route, job);
  if (swaps && job.pass == Pass::kFilter) given.copy_(swapped_filter(filter));
}

}  // namespace

void run_own(Convolution job, Route route, const Attributes& attributes, Operands operands,
             at::MemoryFormat layout) {
  const c10::Device device = operands.input.device();
  const DataFormat format = attributes.format;
  const Axes axes{0, format.channels, format.height, format.width()};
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
  job.filter = filter_of(operands.filter, attributes.filter_axes(), job.pass, Backend::kCuda);
  launch_route(device, route, job);
}

}  // namespace torch_gradops::conv
