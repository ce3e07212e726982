#include "ops/conv_pass.h"

#include "ops/conv_route.h"

namespace torch_gradops::conv {
namespace {

constexpr auto kContiguous = at::MemoryFormat::Contiguous;
constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

Axes image_axes(DataFormat format) { return {0, format.channels, format.height, format.width()}; }

Layer layer_of(const Attributes& attributes, at::IntArrayRef input, at::IntArrayRef filter,
               at::IntArrayRef output) {
  const auto [o, i, h, w] = attributes.filter_axes();
  const DataFormat format = attributes.format;
  const int64_t groups = input[format.channels] / filter[i];
  return {input[0],
          static_cast<int>(groups),
          static_cast<int>(filter[i]),
          static_cast<int>(filter[o] / groups),
          attributes.axis(0, input[format.height], output[format.height], filter[h]),
          attributes.axis(1, input[format.width()], output[format.width()], filter[w])};
}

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
  } else if (!filter.is_contiguous(kChannelsLast) || axes[0] != 0) {
    filter = filter.contiguous();
  }
  Strided memory = strided(filter, pass == Pass::kFilter, axes);
  // The stride of an axis of size one can be anything.
  if (filter.size(axes[3]) == 1) memory.column = memory.row;
  memory.row = memory.column * filter.size(axes[3]);
  return memory;
}

// The CPU's kernels pay for each row, so these two give them long ones.
bool is_thin(const Layer& layer) {
  return layer.x.inputs <= 6 && layer.x.outputs <= 6 &&
         std::min(layer.y.inputs, layer.y.outputs) >= 3 * layer.x.inputs;
}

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

void run_own(Convolution job, Route route, const Attributes& attributes, Operands operands,
             at::MemoryFormat layout) {
  const c10::Device device = operands.input.device();
  const Backend backend = backend_for(device);
  const Axes axes = image_axes(attributes.format);
  if (job.pass != Pass::kInput) operands.input = readable(operands.input, axes, layout);
  if (job.pass != Pass::kOutput) operands.output = readable(operands.output, axes, layout);
  job.input = strided(operands.input, job.pass == Pass::kInput, axes);
  job.output = strided(operands.output, job.pass == Pass::kOutput, axes);
  if (backend != Backend::kCuda) join_rows_if_pointwise(job);
  const at::Tensor filter = operands.filter;
  const Axes filter_axes = attributes.filter_axes();
  const bool turned = backend != Backend::kCuda && is_thin(job);
  if (turned) {
    std::swap(job.y, job.x);
    for (Strided* image : {&job.input, &job.output}) std::swap(image->row, image->column);
    operands.filter = filter.transpose(filter_axes[2], filter_axes[3]).contiguous();
  }
  job.filter = filter_of(operands.filter, filter_axes, job.pass, backend);
  if (operands.bias.defined()) {
    operands.bias = operands.bias.contiguous();
    job.bias = operands.bias.const_data_ptr();
  }
  TensorScratch scratch(operands.input);
  job.scratch = &scratch;
  route == Route::kDepthwise ? launch(device, Depthwise{job})
  : route == Route::kStem    ? launch(device, Stem{job})
                             : launch(device, General{job});
  if (turned && job.pass == Pass::kFilter)
    filter.copy_(operands.filter.transpose(filter_axes[2], filter_axes[3]));
}

at::Tensor run_permuted_vendor(const Convolution& job, const Attributes& attributes,
                               Operands operands, bool channels_last) {
  for (at::Tensor* image : {&operands.input, &operands.output}) {
    if (image->defined()) *image = attributes.as_nchw(*image);
  }
  if (attributes.hwio && operands.filter.defined()) {
    operands.filter = operands.filter.permute(attributes.filter_axes());
  }
  const at::Tensor result =
      run_vendor(job, job.pass, operands, attributes.working_layout(channels_last));
  if (job.pass != Pass::kFilter) return attributes.from_nchw(result);
  return attributes.hwio ? result.permute({2, 3, 1, 0}) : result;
}

}  // namespace

bool wants_channels_last(const Attributes& attributes, const at::Tensor& image,
                         const at::Tensor& filter) {
  return image.suggest_memory_format() == kChannelsLast ||
         (attributes.format.channels_first() && !attributes.hwio &&
          filter.suggest_memory_format() == kChannelsLast);
}

void check_operands(const Names& names, const Operands& operands) {
  const std::array<std::pair<const char*, const at::Tensor*>, 4> all{
      {{names.input, &operands.input},
       {names.output, &operands.output},
       {names.filter, &operands.filter},
       {"bias", &operands.bias}}};
  const auto [first_name, first] = all[operands.input.defined() ? 0 : 1];
  kernel_dtype(names.op, first_name, first->scalar_type());
  for (const auto& [name, tensor] : all) {
    if (!tensor->defined()) continue;
    TORCH_CHECK_TYPE(tensor->scalar_type() == first->scalar_type(), names.op, ": ", name,
                     " must have the type of ", first_name, ", ", first->scalar_type(), ", got ",
                     tensor->scalar_type());
    TORCH_CHECK_VALUE(tensor->device() == first->device(), names.op, ": ", name,
                      " must be on the device of ", first_name, ", ", first->device(), ", got ",
                      tensor->device());
  }
}

at::Tensor run_pass(const Names& names, const Attributes& attributes, Pass pass, Operands operands,
                    c10::SymIntArrayRef shape) {
  check_operands(names, operands);
  const at::Tensor image = pass == Pass::kInput ? operands.output : operands.input;
  const at::Tensor other = pass == Pass::kFilter ? operands.output : operands.filter;
  const at::ScalarType type = image.scalar_type();
  const bool planar_axes = attributes.format.channels_first();
  const bool channels_last = wants_channels_last(attributes, image, other);
  const bool keeps = channels_last && (pass != Pass::kFilter || (planar_axes && !attributes.hwio));
  const at::MemoryFormat kept = keeps ? kChannelsLast : kContiguous;
  if (image.is_meta()) return new_result(image, shape, type, kept);

  const at::IntArrayRef sizes = C10_AS_INTARRAYREF_SLOW(shape);
  if (image.numel() == 0 || other.numel() == 0 || std::ranges::count(sizes, 0) > 0) {
    at::Tensor result = new_result(image, shape, type, kept);
    if (!operands.bias.defined()) return result.zero_();
    attributes.as_nchw(result).copy_(operands.bias.unsqueeze(1).unsqueeze(2));
    return result;
  }
  const auto sizes_of = [&](const at::Tensor& given) {
    return given.defined() ? given.sizes() : sizes;
  };
  Convolution job{};
  static_cast<Layer&>(job) = layer_of(attributes, sizes_of(operands.input),
                                      sizes_of(operands.filter), sizes_of(operands.output));
  job.pass = pass;
  job.dtype = kernel_dtype(names.op, names.input, type);
  const Route route = choose_route(job, backend_for(image.device()), channels_last || !planar_axes,
                                   attributes.use_vendor);
  if (route == Route::kVendor) {
    return with_exact_strides(
        run_permuted_vendor(job, attributes, std::move(operands), channels_last), kept);
  }
  // NHWC axes in channels_last memory put the height innermost, which no kernel reads quickly.
  const at::MemoryFormat layout = planar_axes && channels_last ? kChannelsLast : kContiguous;
  const at::Tensor result = new_result(image, shape, type, planar_axes ? kept : kContiguous);
  operands.written_by(pass) = result;
  run_own(job, route, attributes, std::move(operands), layout);
  return with_exact_strides(result, kept);
}

}  // namespace torch_gradops::conv
