#include "ops/pool/windows.h"

#include <algorithm>

#include "core/pool/jobs.h"
#include "ops/framework/device.h"
#include "ops/pool/kernels.h"

namespace torch_gradops::pool {
namespace {

conv::Sliding parse_sliding(const char* op, at::IntArrayRef strides, std::string_view padding,
                            std::string_view data_format) {
  TORCH_CHECK_VALUE(conv::spells(padding, "SAME") || conv::spells(padding, "VALID"), op,
                    ": padding must be \"SAME\" or \"VALID\", got \"", padding, "\"");
  return conv::Sliding::parse(op, strides, padding, {}, {1}, data_format);
}

bool has_no_data(const at::Tensor& image, c10::SymIntArrayRef output) {
  return image.is_meta() || std::ranges::count(output, 0) > 0;
}

at::Tensor new_like(const at::Tensor& image, c10::SymIntArrayRef shape, at::ScalarType type) {
  return new_result(image, shape, type, image.suggest_memory_format());
}

bool on_gpu(const at::Tensor& image) { return backend_for(image.device()) == Backend::kCuda; }

}  // namespace

Windows::Windows(const char* op, at::IntArrayRef ksize, at::IntArrayRef strides,
                 std::string_view padding, std::string_view data_format)
    : op_(op),
      sliding_(parse_sliding(op, strides, padding, data_format)),
      ksize_(conv::parse_pair(op, "ksize", ksize, sliding_.format)) {}

Windows::Shape Windows::output_shape(const char* name, c10::SymIntArrayRef input,
                                     at::ScalarType type) const {
  sliding_.check_image(op_, name, input);
  kernel_dtype(op_, name, type);
  Shape output(input);
  for (const int axis : {0, 1}) {
    c10::SymInt& side = output[sliding_.format.height + axis];
    side = sliding_.outputs(op_, axis, side, ksize_[axis]);
  }
  return output;
}

Windows::Shape Windows::input_shape(const at::Tensor& grad, c10::SymIntArrayRef input_size) const {
  sliding_.check_image(op_, "grad", grad.sym_sizes());
  TORCH_CHECK_VALUE(input_size.size() == 2, op_, ": input_size must be (height, width), got ",
                    input_size);
  Shape input(grad.sym_sizes());
  std::ranges::copy(input_size, input.begin() + sliding_.format.height);
  kernel_dtype(op_, "grad", grad.scalar_type());
  const Shape expected = output_shape("input_size", input, grad.scalar_type());
  TORCH_CHECK_VALUE(conv::may_equal(expected, grad.sym_sizes()), op_, ": grad must have shape ",
                    c10::SymIntArrayRef(expected), " for input_size ", input_size, ", got ",
                    grad.sym_sizes());
  return input;
}

conv::Axis Windows::axis_for(int axis, int64_t side) const {
  return sliding_.axis(axis, side, sliding_.outputs(op_, axis, side, ksize_[axis]).expect_int(),
                       ksize_[axis]);
}

Plane Windows::plane_of(c10::SymIntArrayRef input) const {
  const auto side = [&](int axis) { return input[sliding_.format.height + axis].expect_int(); };
  return {axis_for(0, side(0)), axis_for(1, side(1))};
}

at::MemoryFormat Windows::layout_for(const at::Tensor& image) const {
  return sliding_.working_layout(image.suggest_memory_format() == at::MemoryFormat::ChannelsLast);
}

at::Tensor Windows::finish(const at::Tensor& image, const at::Tensor& like) const {
  return conv::with_exact_strides(sliding_.from_nchw(image), like.suggest_memory_format());
}

at::Tensor Windows::averaged(const at::Tensor& image, c10::SymIntArrayRef input,
                             bool adjoint) const {
  return conv::with_exact_strides(
      pool::average(op_, image, sliding_.format, plane_of(input), adjoint),
      image.suggest_memory_format());
}

at::Tensor Windows::average(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) return new_like(input, shape, input.scalar_type());
  return averaged(input, input.sym_sizes(), false);
}

std::tuple<at::Tensor, at::Tensor> Windows::maximum(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) {
    return {new_like(input, shape, input.scalar_type()), new_like(input, shape, at::kLong)};
  }
  const at::MemoryFormat layout = layout_for(input);
  const at::Tensor image = sliding_.as_nchw(input).contiguous(layout);
  const Plane plane = plane_of(input.sym_sizes());
  const auto [values, indices] = on_gpu(input) || !Maximum::takes(plane[0], plane[1])
                                     ? Vendor(plane, sliding_.padding).maximum(image)
                                     : maximum_on_cpu(op_, image, plane, layout);
  return {finish(values, input), finish(indices, input)};
}

at::Tensor Windows::spread(const at::Tensor& grad, const at::Tensor& indices,
                           c10::SymIntArrayRef input_size) const {
  const Shape shape = input_shape(grad, input_size);
  if (grad.is_meta()) return new_like(grad, shape, grad.scalar_type());
  if (grad.numel() == 0) return new_like(grad, shape, grad.scalar_type()).zero_();
  if (!indices.defined()) return averaged(grad, shape, true);
  const Plane plane = plane_of(shape);
  const Vendor vendor(plane, sliding_.padding);
  return finish(pool::maximum_grad(op_, sliding_.as_nchw(grad), sliding_.as_nchw(indices), plane,
                                   layout_for(grad), on_gpu(grad) ? &vendor : nullptr),
                grad);
}

at::Tensor Windows::average_grad(const at::Tensor& grad, c10::SymIntArrayRef input_size) const {
  return spread(grad, {}, input_size);
}

at::Tensor Windows::maximum_grad(const at::Tensor& grad, const at::Tensor& indices,
                                 c10::SymIntArrayRef input_size) const {
  sliding_.check_image(op_, "grad", grad.sym_sizes());
  const auto expected = grad.sym_sizes();
  TORCH_CHECK_VALUE(indices.scalar_type() == at::kLong && indices.device() == grad.device() &&
                        conv::may_equal(expected, indices.sym_sizes()),
                    op_, ": indices must be int64 of shape ", expected, " on ", grad.device(),
                    ", got ", indices.scalar_type(), " of shape ", indices.sym_sizes(), " on ",
                    indices.device());
  return spread(grad, indices, input_size);
}

at::Tensor Windows::take(const at::Tensor& image, const at::Tensor& indices) const {
  const at::Tensor places = sliding_.as_nchw(indices);
  // The vmap of `jacobian(vectorize=True)` has no rule for flatten.
  const auto as_planes = [](const at::Tensor& x) {
    return x.reshape_symint({x.sym_size(0), x.sym_size(1), x.sym_size(2) * x.sym_size(3)});
  };
  const at::Tensor taken = as_planes(sliding_.as_nchw(image)).gather(2, as_planes(places));
  return sliding_.from_nchw(taken.reshape_symint(places.sym_sizes()));
}

}  // namespace torch_gradops::pool
