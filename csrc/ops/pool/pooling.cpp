#include "ops/pool/pooling.h"

#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>
#include <limits>

#include "core/pool/jobs.h"

namespace torch_gradops::pool {
namespace {

using window::may_equal;

std::string_view checked_padding(const char* op, std::string_view padding) {
  const auto is = [&](std::string_view name) { return window::spells(padding, name); };
  TORCH_CHECK_VALUE(is("SAME") || is("VALID") || is("EXPLICIT"), op,
                    ": padding must be \"SAME\", \"VALID\" or \"EXPLICIT\", got \"", padding, "\"");
  return padding;
}

bool has_no_data(const at::Tensor& image, c10::SymIntArrayRef result) {
  return image.is_meta() || image.numel() == 0 || std::ranges::count(result, 0) > 0;
}

// The result of a call with no data. It may still have pixels, which no window reaches.
at::Tensor filled(const at::Tensor& image, c10::SymIntArrayRef shape, at::ScalarType type,
                  const at::Scalar& value) {
  at::Tensor result = new_result(image, shape, type, image.suggest_memory_format());
  return image.is_meta() ? result : result.fill_(value);
}

at::Tensor laid_out_as(const at::Tensor& image, const at::Tensor& result) {
  return window::with_exact_strides(result, image.suggest_memory_format());
}

}  // namespace

Pooling::Pooling(const char* op, int rank, at::IntArrayRef ksize, at::IntArrayRef strides,
                 std::string_view padding, std::string_view data_format, at::IntArrayRef dilations,
                 at::OptionalIntArrayRef explicit_paddings)
    : op_(op),
      sliding_(window::Sliding::parse(op, rank, strides, checked_padding(op, padding),
                                      explicit_paddings, dilations, data_format)),
      ksize_(window::parse_per_side(op, "ksize", ksize, sliding_.format)) {
  for (int side = 0; side < rank; ++side) {
    const int64_t most = std::max(sliding_.before[side], sliding_.after[side]);
    const c10::SymInt span = sliding_.span(side, ksize_[side]);
    TORCH_CHECK_VALUE(most < span, op, ": explicit_paddings must be smaller than the window, got ",
                      most, " for a window of ", span);
  }
}

std::vector<int64_t> Pooling::pack() const {
  std::vector<int64_t> packed = sliding_.pack();
  packed.insert(packed.end(), ksize_.begin(), ksize_.end());
  return packed;
}

Pooling::Pooling(const char* op, at::IntArrayRef packed)
    : op_(op), sliding_(window::Sliding::unpack(packed)), ksize_(packed) {}

c10::SymIntArrayRef Pooling::sides_of(const at::Tensor& image) const {
  return image.sym_sizes().slice(sliding_.format.first_side, sliding_.format.rank);
}

Pooling::Shape Pooling::output_shape(const char* name, c10::SymIntArrayRef input,
                                     at::ScalarType type) const {
  sliding_.check_image(op_, name, input);
  kernel_dtype(op_, name, type);
  Shape output(input);
  for (int side = 0; side < sliding_.format.rank; ++side) {
    c10::SymInt& size = output[sliding_.format.first_side + side];
    size = sliding_.outputs(op_, side, size, ksize_[side]);
  }
  check_elements(op_, "the result", output);
  return output;
}

Pooling::Shape Pooling::input_shape(const at::Tensor& grad, c10::SymIntArrayRef input_size) const {
  const DataFormat format = sliding_.format;
  sliding_.check_image(op_, "grad", grad.sym_sizes());
  TORCH_CHECK_VALUE(
      std::ssize(input_size) == format.rank, op_, ": input_size must be ",
      window::by_rank(format.rank, {"(width)", "(height, width)", "(depth, height, width)"}),
      ", got ", input_size);
  Shape input(grad.sym_sizes());
  std::ranges::copy(input_size, input.begin() + format.first_side);
  kernel_dtype(op_, "grad", grad.scalar_type());
  const Shape expected = output_shape("input_size", input, grad.scalar_type());
  TORCH_CHECK_VALUE(may_equal(expected, grad.sym_sizes()), op_, ": grad must have shape ",
                    c10::SymIntArrayRef(expected), " for input_size ", input_size, ", got ",
                    grad.sym_sizes());
  return input;
}

Kernels Pooling::kernels(const at::Tensor& image, c10::SymIntArrayRef input,
                         c10::SymIntArrayRef output) const {
  // NHWC axes in channels_last memory put the height innermost, which no kernel reads.
  const auto layout = sliding_.format.channels_first() ? image.suggest_memory_format()
                                                       : at::MemoryFormat::Contiguous;
  return {
      op_, sliding_.format, layout,
      sliding_.geometry(C10_AS_INTARRAYREF_SLOW(input), C10_AS_INTARRAYREF_SLOW(output), ksize_)};
}

at::Tensor Pooling::average(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) return filled(input, shape, input.scalar_type(), 0);
  return laid_out_as(input,
                     kernels(input, input.sym_sizes(), shape).average(input, /*adjoint=*/false));
}

std::tuple<at::Tensor, at::Tensor> Pooling::maximum(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) {
    return {filled(input, shape, input.scalar_type(), -std::numeric_limits<double>::infinity()),
            filled(input, shape, at::kLong, kNoPixel)};
  }
  const auto [values, indices] = kernels(input, input.sym_sizes(), shape).maximum(input);
  return {laid_out_as(input, values), laid_out_as(input, indices)};
}

at::Tensor Pooling::gradient(const at::Tensor& grad, const at::Tensor& indices,
                             c10::SymIntArrayRef input_size) const {
  const Shape shape = input_shape(grad, input_size);
  if (has_no_data(grad, shape)) return filled(grad, shape, grad.scalar_type(), 0);
  const Kernels run = kernels(grad, shape, grad.sym_sizes());
  return laid_out_as(grad, indices.defined() ? run.maximum_grad(grad, indices)
                                             : run.average(grad, /*adjoint=*/true));
}

at::Tensor Pooling::average_grad(const at::Tensor& grad, c10::SymIntArrayRef input_size) const {
  return gradient(grad, {}, input_size);
}

at::Tensor Pooling::maximum_grad(const at::Tensor& grad, const at::Tensor& indices,
                                 c10::SymIntArrayRef input_size) const {
  sliding_.check_image(op_, "grad", grad.sym_sizes());
  const auto expected = grad.sym_sizes();
  TORCH_CHECK_VALUE(indices.scalar_type() == at::kLong && indices.device() == grad.device() &&
                        may_equal(expected, indices.sym_sizes()),
                    op_, ": indices must be int64 of shape ", expected, " on ", grad.device(),
                    ", got ", indices.scalar_type(), " of shape ", indices.sym_sizes(), " on ",
                    indices.device());
  return gradient(grad, indices, input_size);
}

at::Tensor Pooling::take(const at::Tensor& image, const at::Tensor& indices) const {
  const window::Axes axes = window::axes_of(sliding_.format);
  const at::Tensor places = window::to_planar_axes(indices, axes);
  // The vmap of `jacobian(vectorize=True)` has no rule for flatten.
  const auto as_rows = [](const at::Tensor& x) {
    return x.reshape_symint(
        {x.sym_size(0), x.sym_size(1), c10::multiply_integers(x.sym_sizes().slice(2))});
  };
  // A zero goes ahead of the pixels, for kNoPixel to take.
  const at::Tensor pixels =
      at::constant_pad_nd(as_rows(window::to_planar_axes(image, axes)), {1, 0});
  const at::Tensor taken = pixels.gather(2, as_rows(places).sub(kNoPixel));
  return window::from_planar_axes(taken.reshape_symint(places.sym_sizes()), axes);
}

}  // namespace torch_gradops::pool
