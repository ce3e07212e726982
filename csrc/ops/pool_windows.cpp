// ATen pads both ends alike, but its ceil_mode lets the last window hang over the end, which is
// just what SAME's odd pixel does. So no padded copy is needed. The exception is an even window at
// stride one: there both ends get the larger amount, and the spare first output is dropped.
#include "ops/pool_windows.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>

#include <algorithm>

#include "core/pool.h"

namespace torch_gradops::pool {
namespace {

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

// Axes are NCHW, and `indices` has the shape of `grad`.
void scatter_on_cpu(const char* op, const at::Tensor& grad, const at::Tensor& indices,
                    const at::Tensor& input, at::MemoryFormat layout) {
  const int64_t pixels = input.size(2) * input.size(3);
  const Scatter job{conv::strided(input, true),
                    conv::strided(grad, false),
                    conv::strided(indices, false),
                    kernel_dtype(op, "grad", grad.scalar_type()),
                    layout == at::MemoryFormat::ChannelsLast,
                    grad.size(0),
                    grad.size(1),
                    pixels,
                    grad.size(2),
                    grad.size(3)};
  TORCH_CHECK_INDEX(run(backend::Baseline{}, job), op, ": indices must be from 0 to ", pixels - 1,
                    ", got ", indices.min().item(), " to ", indices.max().item());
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

// ATen's CPU kernels are scalar for planar images, and so slow that two transpositions pay.
at::MemoryFormat Windows::fastest_layout(const at::Tensor& image) const {
  const bool transposes = image.is_cpu() && image.size(sliding_.format.channels) >= 8;
  return transposes ? at::MemoryFormat::ChannelsLast : layout_for(image);
}

at::Tensor Windows::finish(const at::Tensor& image, const at::Tensor& like) const {
  return conv::with_exact_strides(sliding_.from_nchw(image), like.suggest_memory_format());
}

at::Tensor Windows::without_spares(const at::Tensor& pooled) const {
  return spares_ == Pair{} ? pooled : pooled.slice(2, spares_[0]).slice(3, spares_[1]);
}

at::Tensor Windows::average(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) return new_like(input, shape, input.scalar_type());
  const at::Tensor image = sliding_.as_nchw(input).contiguous(fastest_layout(input));
  const at::Tensor means =
      at::avg_pool2d(image, ksize_, sliding_.strides, padding_for(image.sizes()), rounds_up(),
                     /*count_include_pad=*/false);
  return finish(without_spares(means), input);
}

std::tuple<at::Tensor, at::Tensor> Windows::maximum(const at::Tensor& input) const {
  const Shape shape = output_shape("input", input.sym_sizes(), input.scalar_type());
  if (has_no_data(input, shape)) {
    return {new_like(input, shape, input.scalar_type()),
            new_like(input, with_spares(shape), at::kLong).zero_()};
  }
  const at::Tensor image = sliding_.as_nchw(input).contiguous(fastest_layout(input));
  const auto [values, indices] = at::max_pool2d_with_indices(
      image, ksize_, sliding_.strides, padding_for(image.sizes()), kUndilated, rounds_up());
  return {finish(without_spares(values), input), finish(indices, input)};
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
  const at::MemoryFormat layout = indices.defined() ? layout_for(grad) : fastest_layout(grad);
  const at::Tensor upstream = sliding_.as_nchw(widens ? grad.to(at::kFloat) : grad);
  const auto with_zero_spares = [&] {
    const Pair sides{upstream.size(2) + spares_[0], upstream.size(3) + spares_[1]};
    return conv::reframe(upstream, spares_, sides, layout);
  };
  const auto places = [&] { return sliding_.as_nchw(indices).contiguous(layout); };
  // This also stands in for the forward call's input, of which ATen reads only shape and layout.
  at::Tensor result =
      new_result(grad, {upstream.size(0), upstream.size(1), input_size[0], input_size[1]},
                 upstream.scalar_type(), layout);
  const Pair padding = padding_for(result.sizes());
  if (!indices.defined()) {
    at::avg_pool2d_backward_out(result, with_zero_spares(), result, ksize_, sliding_.strides,
                                padding, rounds_up(), /*count_include_pad=*/false, std::nullopt);
  } else if (grad.is_cpu()) {
    scatter_on_cpu(op_, upstream.contiguous(layout), without_spares(places()), result, layout);
  } else {
    at::max_pool2d_with_indices_backward_out(result, with_zero_spares(), result, ksize_,
                                             sliding_.strides, padding, kUndilated, rounds_up(),
                                             places());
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
  const at::Tensor places = without_spares(sliding_.as_nchw(indices));
  const at::Tensor taken = sliding_.as_nchw(image).flatten(2).gather(2, places.flatten(2));
  return sliding_.from_nchw(taken.reshape_symint(places.sym_sizes()));
}

}  // namespace torch_gradops::pool
