// ATen pads both ends alike, but its ceil_mode lets the last window hang over the end, which is
// just what SAME's odd pixel does. So no padded copy is needed. The exception is an even window at
// stride one: there both ends get the larger amount, and the spare first output is dropped.
#include "ops/pool_windows.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>

#include <algorithm>
#include <span>

namespace torch_gradops::pool {
namespace {

using conv::Padding;
using conv::Pair;

constexpr Pair kUndilated{1, 1};

conv::Sliding parse_sliding(const char* op, at::IntArrayRef strides, std::string_view padding,
                            std::string_view data_format) {
  TORCH_CHECK_VALUE(conv::spells(padding, "SAME") || conv::spells(padding, "VALID"), op,
                    ": padding must be \"SAME\" or \"VALID\", got \"", padding, "\"");
  return conv::Sliding::parse(op, strides, padding, {}, kUndilated, data_format);
}

bool has_no_data(const at::Tensor& image, c10::SymIntArrayRef output) {
  return image.is_meta() || std::ranges::count(output, 0) > 0;
}

at::Tensor new_like(const at::Tensor& image, c10::SymIntArrayRef shape, at::ScalarType type) {
  return new_result(image, shape, type, image.suggest_memory_format());
}

// ATen's CPU kernel writes wherever the indices point. Its CUDA kernel only compares them.
void check_range(const char* op, const at::Tensor& indices, int64_t pixels) {
  if (!indices.is_cpu()) return;
  const auto* first = indices.const_data_ptr<int64_t>();
  const auto outside = [pixels](int64_t index) { return index | (pixels - 1 - index); };
  int64_t signs = 0;
#pragma GCC unroll 8
  for (const int64_t index : std::span(first, indices.numel())) signs |= outside(index);
  TORCH_CHECK_INDEX(signs >= 0, op, ": indices must be from 0 to ", pixels - 1, ", got ",
                    indices.min().item(), " to ", indices.max().item());
}

}  // namespace

Windows::Windows(const char* op, at::IntArrayRef ksize, at::IntArrayRef strides,
                 std::string_view padding, std::string_view data_format)
    : op_(op),
      sliding_(parse_sliding(op, strides, padding, data_format)),
      ksize_(conv::parse_pair(op, "ksize", ksize, sliding_.format)) {
  for (const int axis : {0, 1}) {
    spares_[axis] = rounds_up() && sliding_.strides[axis] == 1 && ksize_[axis] % 2 == 0;
  }
}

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

Windows::Shape Windows::with_spares(Shape output) const {
  for (const int axis : {0, 1}) output[sliding_.format.height + axis] += spares_[axis];
  return output;
}

Pair Windows::padding_for(at::IntArrayRef input) const {
  Pair padding;
  for (const int axis : {0, 1}) {
    const int64_t side = input[2 + axis];
    const int64_t outputs = sliding_.outputs(op_, axis, side, ksize_[axis]).expect_int();
    padding[axis] = sliding_.axis(axis, side, outputs, ksize_[axis]).before + spares_[axis];
  }
  return padding;
}

at::MemoryFormat Windows::layout_for(const at::Tensor& image) const {
  return sliding_.working_layout(image.suggest_memory_format() == at::MemoryFormat::ChannelsLast);
}

at::Tensor Windows::finish(const at::Tensor& image, const at::Tensor& like) const {
  return conv::with_exact_strides(sliding_.from_nchw(image), like.suggest_memory_format());
}

at::Tensor Windows::drop_spares(const at::Tensor& pooled, const at::Tensor& like) const {
  const Pair sides{pooled.size(2) - spares_[0], pooled.size(3) - spares_[1]};
  return finish(conv::reframe(pooled, {-spares_[0], -spares_[1]}, sides, layout_for(like)), like);
}

at::Tensor Windows::average(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) return new_like(input, shape, input.scalar_type());
  const at::Tensor image = sliding_.as_nchw(input);
  return drop_spares(at::avg_pool2d(image, ksize_, sliding_.strides, padding_for(image.sizes()),
                                    rounds_up(), /*count_include_pad=*/false),
                     input);
}

std::tuple<at::Tensor, at::Tensor> Windows::maximum(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) {
    return {new_like(input, shape, input.scalar_type()),
            new_like(input, with_spares(shape), at::kLong).zero_()};
  }
  const at::Tensor image = sliding_.as_nchw(input);
  const auto [values, indices] = at::max_pool2d_with_indices(
      image, ksize_, sliding_.strides, padding_for(image.sizes()), kUndilated, rounds_up());
  return {drop_spares(values, input), finish(indices, input)};
}

// The gradient of the average, or with indices that of the maximum.
at::Tensor Windows::spread(const at::Tensor& grad, const at::Tensor& indices,
                           c10::SymIntArrayRef input_size) const {
  const Shape shape = input_shape(grad, input_size);
  if (grad.is_meta()) return new_like(grad, shape, grad.scalar_type());
  if (grad.numel() == 0) return new_like(grad, shape, grad.scalar_type()).zero_();

  // ATen adds overlapping windows in the tensor's own type.
  const bool overlaps = ksize_[0] > sliding_.strides[0] || ksize_[1] > sliding_.strides[1];
  const bool widens = overlaps && grad.element_size() < 4;
  const at::MemoryFormat layout = layout_for(grad);
  at::Tensor upstream = sliding_.as_nchw(widens ? grad.to(at::kFloat) : grad);
  upstream = conv::reframe(upstream, spares_,
                           {upstream.size(2) + spares_[0], upstream.size(3) + spares_[1]}, layout);
  const int64_t height = input_size[0].expect_int(), width = input_size[1].expect_int();
  const at::Tensor input =
      conv::stand_in(upstream, {upstream.size(0), upstream.size(1), height, width}, layout);
  const Pair padding = padding_for(input.sizes());
  at::Tensor result;
  if (indices.defined()) {
    const at::Tensor places = sliding_.as_nchw(indices).contiguous(layout);
    check_range(op_, places, height * width);
    result = at::max_pool2d_with_indices_backward(upstream, input, ksize_, sliding_.strides,
                                                  padding, kUndilated, rounds_up(), places);
  } else {
    result = at::avg_pool2d_backward(upstream, input, ksize_, sliding_.strides, padding,
                                     rounds_up(), /*count_include_pad=*/false, std::nullopt);
  }
  return finish(widens ? result.to(grad.scalar_type()) : result, grad);
}

at::Tensor Windows::average_grad(const at::Tensor& grad, c10::SymIntArrayRef input_size) const {
  return spread(grad, {}, input_size);
}

at::Tensor Windows::maximum_grad(const at::Tensor& grad, const at::Tensor& indices,
                                 c10::SymIntArrayRef input_size) const {
  sliding_.check_image(op_, "grad", grad.sym_sizes());
  const Shape expected = with_spares(Shape(grad.sym_sizes()));
  TORCH_CHECK_VALUE(indices.scalar_type() == at::kLong && indices.device() == grad.device() &&
                        conv::may_equal(expected, indices.sym_sizes()),
                    op_, ": indices must be int64 of shape ", c10::SymIntArrayRef(expected), " on ",
                    grad.device(), ", got ", indices.scalar_type(), " of shape ",
                    indices.sym_sizes(), " on ", indices.device());
  return spread(grad, indices, input_size);
}

at::Tensor Windows::take(const at::Tensor& image, const at::Tensor& indices) const {
  const at::Tensor places = sliding_.as_nchw(indices).slice(2, spares_[0]).slice(3, spares_[1]);
  const at::Tensor taken = sliding_.as_nchw(image).flatten(2).gather(2, places.flatten(2));
  return sliding_.from_nchw(taken.reshape_symint(places.sym_sizes()));
}

}  // namespace torch_gradops::pool
