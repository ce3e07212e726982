#include "ops/resample.h"

#include "core/resize.h"
#include "ops/device.h"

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
  TORCH_CHECK_VALUE(std::ranges::all_of(shape.slice(how.format.height, how.axes), is_side) &&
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

// Both tensors are dense and in one layout, where channels are either innermost or whole planes.
void fill(const Resampling& how, const at::Tensor& input, const at::Tensor& result,
          bool interleaved) {
  const int64_t channels = input.size(how.format.channels);
  const int64_t outer = input.size(0) * (interleaved ? 1 : channels);
  const int64_t inner = interleaved ? channels : 1;
  std::array<Axis, 3> axes;
  for (size_t index = 0; index < how.axes; ++index) {
    const int64_t dim = how.format.height + index;
    const auto from = static_cast<int>(input.size(dim)), to = static_cast<int>(result.size(dim));
    axes[3 - how.axes + index] = how.axis(index, how.adjoint ? to : from, how.adjoint ? from : to);
  }
  auto& [z, y, x] = axes;
  // The kernels work along x, so a thin image is turned to lie that way.
  for (int turn = 0; turn < 2 && x.sources == 1 && x.targets == 1; ++turn)
    x = std::exchange(y, std::exchange(z, Axis{}));
  if (only_copies(how)) {
    return launch(input.device(), Nearest{input.const_data_ptr(), result.mutable_data_ptr(), outer,
                                          inner * input.element_size(), z, y, x});
  }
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
  launch(input.device(), Separable{input.const_data_ptr(),
                                   result.mutable_data_ptr(),
                                   dtype,
                                   outer,
                                   input.is_complex() ? 2 * inner : inner,
                                   {z, how.adjoint},
                                   {y, how.adjoint},
                                   {x, how.adjoint}});
}

}  // namespace

at::Tensor resample(const Resampling& how, const at::Tensor& input, c10::SymIntArrayRef size) {
  check_arguments(how, input, size);
  return resample_unchecked(how, input, size);
}

at::Tensor resample_unchecked(const Resampling& how, const at::Tensor& input,
                              c10::SymIntArrayRef size) {
  const at::ScalarType type = result_type(how, input.scalar_type());
  c10::SymDimVector shape(input.sym_sizes());
  std::ranges::copy(size, shape.begin() + how.format.height);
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
