#include "ops/conv/pass.h"

#include <ATen/record_function.h>

#include "ops/conv/own.h"
#include "ops/conv/route.h"

namespace torch_gradops::conv {
namespace {

constexpr auto kContiguous = at::MemoryFormat::Contiguous;

Layer layer_of(const Attributes& attributes, at::IntArrayRef input, at::IntArrayRef filter,
               at::IntArrayRef output) {
  const Axes axes = attributes.filter_axes();
  const int64_t per_group = filter[axes[1]], groups = input[attributes.format.channels] / per_group;
  return {attributes.geometry(input, output, filter.slice(axes[2], attributes.format.rank)),
          input[0], static_cast<int>(groups), static_cast<int>(per_group),
          static_cast<int>(filter[axes[0]] / groups)};
}

// Our kernels make a pixel in one float32 sum, which drifts with its length. Layers with more terms
// than this are rare, and run in float64.
bool has_long_sums(const Convolution& job) {
  constexpr int64_t kMostTerms = 1 << 14;
  if (job.pass == Pass::kFilter || job.dtype == Dtype::kFloat64 ||
      int64_t{job.taps()} * job.source_channels() <= kMostTerms)
    return false;
  // Under a stride, an input meets only some of the taps.
  const auto taps = [&](const Axis& axis) {
    return Gather::along(axis, job.adjoint()).most_taps();
  };
  return int64_t{job.source_channels()} * taps(job.z) * taps(job.y) * taps(job.x) > kMostTerms;
}

at::Tensor run_permuted_vendor(const Convolution& job, const Attributes& attributes,
                               Operands operands, bool interleaved) {
  // Signals become images of one row, which can have channels innermost.
  const bool signal = attributes.format.rank == 1;
  const auto axes = [&](Pass pass) {
    return pass == Pass::kFilter ? attributes.filter_axes() : window::axes_of(attributes.format);
  };
  for (const Pass pass : {Pass::kInput, Pass::kFilter, Pass::kOutput}) {
    if (pass == job.pass) continue;
    at::Tensor& operand = operands.written_by(pass);
    operand = window::to_planar_axes(operand, axes(pass));
    if (signal) operand = operand.unsqueeze(2);
  }
  const int rank = signal ? 2 : attributes.format.rank;
  const at::Tensor result =
      run_vendor(job, job.pass, operands, interleaved ? window::channels_last(rank) : kContiguous);
  return window::from_planar_axes(signal ? result.squeeze(2) : result, axes(job.pass));
}

}  // namespace

bool wants_channels_last(const Attributes& attributes, const at::Tensor& image,
                         const at::Tensor& filter) {
  return window::is_channels_last(image) || (attributes.format.channels_first() &&
                                             !attributes.hwio && window::is_channels_last(filter));
}

at::Tensor bias_gradient(const at::Tensor& grad, DataFormat format) {
  Axes summed = window::axes_of(format);
  summed.erase(summed.begin() + 1);
  return grad.sum(summed);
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
  const at::MemoryFormat last = window::channels_last(attributes.format.rank);
  const at::MemoryFormat kept = keeps ? last : kContiguous;
  if (image.is_meta()) return new_result(image, shape, type, kept);

  const at::IntArrayRef sizes = C10_AS_INTARRAYREF_SLOW(shape);
  if (image.numel() == 0 || other.numel() == 0 || std::ranges::count(sizes, 0) > 0) {
    at::Tensor result = new_result(image, shape, type, kept);
    if (!operands.bias.defined()) return result.zero_();
    result.movedim(attributes.format.channels, -1).copy_(operands.bias);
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
  const bool interleaved = channels_last || !planar_axes;
  const Route route =
      choose_route(job, backend_for(image.device()), interleaved, attributes.use_vendor);
  if (route == Route::kVendor) {
    RECORD_FUNCTION(route_event(route), c10::ArrayRef<const c10::IValue>());
    return window::with_exact_strides(
        run_permuted_vendor(job, attributes, std::move(operands), interleaved), kept);
  }
  // NHWC axes in channels_last memory put the height innermost, which no kernel reads quickly.
  const at::MemoryFormat layout = planar_axes && channels_last ? last : kContiguous;
  return window::with_exact_strides(
      run_on_own_route(job, route, attributes, std::move(operands), shape, layout,
                       planar_axes ? kept : kContiguous),
      kept);
}

at::Tensor run_on_own_route(Convolution job, Route route, const Attributes& attributes,
                            Operands operands, c10::SymIntArrayRef shape, at::MemoryFormat layout,
                            at::MemoryFormat result_layout) {
  RECORD_FUNCTION(route_event(route), c10::ArrayRef<const c10::IValue>());
  const at::Tensor& image = job.pass == Pass::kInput ? operands.output : operands.input;
  const at::ScalarType type = image.scalar_type();
  if (has_long_sums(job)) {
    job.dtype = Dtype::kFloat64;
    operands = operands.to(at::kDouble);
  }
  const at::Tensor result = new_result(image, shape, image.scalar_type(), result_layout);
  operands.written_by(job.pass) = result;
  run_own(job, route, attributes, std::move(operands), layout);
  return result.scalar_type() == type ? result : result.to(type);
}

}  // namespace torch_gradops::conv
