#include "ops/pool_windows.h"

#include <ATen/OpMathType.h>

#include <algorithm>

#include "core/pool.h"
#include "ops/device.h"
#include "ops/resample.h"

namespace torch_gradops::pool {
namespace {

constexpr int64_t kMostFloatTerms = 256;  // of a float32 sum that stays within 1e-5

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

std::tuple<at::Tensor, at::Tensor> maximum_on_cpu(const char* op, const at::Tensor& input,
                                                  const Plane& plane, at::MemoryFormat layout) {
  const std::array<c10::SymInt, 4> shape{input.size(0), input.size(1), plane[0].outputs,
                                         plane[1].outputs};
  at::Tensor values = new_result(input, shape, input.scalar_type(), layout);
  at::Tensor indices = new_result(input, shape, at::kLong, layout);
  const int64_t inner = layout == at::MemoryFormat::ChannelsLast ? input.size(1) : 1;
  launch_on_cpu(Maximum{input.const_data_ptr(), values.mutable_data_ptr(),
                        indices.mutable_data_ptr<int64_t>(),
                        kernel_dtype(op, "input", input.scalar_type()),
                        input.size(0) * input.size(1) / inner, inner, plane[0], plane[1]});
  return {std::move(values), std::move(indices)};
}

// Axes are NCHW, and `indices` has the shape of `grad`.
void scatter_on_cpu(const char* op, const at::Tensor& grad, const at::Tensor& indices,
                    const at::Tensor& input, at::MemoryFormat layout) {
  const int64_t pixels = input.size(2) * input.size(3);
  const int64_t inner = layout == at::MemoryFormat::ChannelsLast ? grad.size(1) : 1;
  bool in_range = false;
  launch_on_cpu(
      Scatter{input.mutable_data_ptr(), grad.const_data_ptr(), indices.const_data_ptr<int64_t>(),
              kernel_dtype(op, "grad", grad.scalar_type()), grad.size(0) * grad.size(1) / inner,
              inner, pixels, grad.size(2) * grad.size(3), &in_range});
  TORCH_CHECK_INDEX(in_range, op, ": indices must be from 0 to ", pixels - 1, ", got ",
                    indices.min().item<int64_t>(), " to ", indices.max().item<int64_t>());
}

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

Plane Windows::plane_of(const at::Tensor& input) const {
  return {axis_for(0, input.size(2)), axis_for(1, input.size(3))};
}

at::MemoryFormat Windows::layout_for(const at::Tensor& image) const {
  return sliding_.working_layout(image.suggest_memory_format() == at::MemoryFormat::ChannelsLast);
}

at::Tensor Windows::finish(const at::Tensor& image, const at::Tensor& like) const {
  return conv::with_exact_strides(sliding_.from_nchw(image), like.suggest_memory_format());
}

at::Tensor Windows::resampled(const at::Tensor& image, const Shape& shape, bool adjoint) const {
  constexpr auto kFilter = resizing::Filter::kWindow;
  const auto axis = [&](size_t index, int sources, int targets) {
    const conv::Axis window =
        sliding_.axis(static_cast<int>(index), sources, targets, ksize_[index]);
    return resizing::Axis::windows(sources, targets, window.taps, window.stride, window.before);
  };
  return conv::with_exact_strides(
      resizing::resample_unchecked({op_, adjoint, sliding_.format, 2, kFilter, axis}, image,
                                   c10::SymIntArrayRef(shape).slice(sliding_.format.height, 2)),
      image.suggest_memory_format());
}

at::Tensor Windows::average(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) return new_like(input, shape, input.scalar_type());
  return resampled(input, shape, false);
}

std::tuple<at::Tensor, at::Tensor> Windows::maximum(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) {
    return {new_like(input, shape, input.scalar_type()), new_like(input, shape, at::kLong)};
  }
  const at::MemoryFormat layout = layout_for(input);
  const at::Tensor image = sliding_.as_nchw(input).contiguous(layout);
  const Plane plane = plane_of(image);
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
  if (!indices.defined()) return resampled(grad, shape, true);

  // Overlapping windows are added in the result's own type.
  const int64_t overlap =
      ceil_div(ksize_[0], sliding_.strides[0]) * ceil_div(ksize_[1], sliding_.strides[1]);
  const at::ScalarType sum_type = overlap > kMostFloatTerms ? at::kDouble
                                  : overlap > 1             ? at::toOpMathType(grad.scalar_type())
                                                            : grad.scalar_type();
  const at::MemoryFormat layout = layout_for(grad);
  const at::Tensor upstream = sliding_.as_nchw(grad.to(sum_type));
  const at::Tensor places = sliding_.as_nchw(indices);
  at::Tensor result =
      new_result(grad, {upstream.size(0), upstream.size(1), input_size[0], input_size[1]},
                 upstream.scalar_type(), layout);
  if (on_gpu(grad)) {
    Vendor(plane_of(result), sliding_.padding).spread(upstream, places, result, layout);
  } else {
    scatter_on_cpu(op_, upstream.contiguous(layout), places.contiguous(layout), result, layout);
  }
  return finish(result.to(grad.scalar_type()), grad);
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
