#include "ops/conv/shapes.h"

#include <algorithm>

namespace torch_gradops::conv {
namespace {

using window::by_rank;
using window::may_equal;

void check_channels(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                    c10::SymIntArrayRef filter) {
  const Axes axes = attributes.filter_axes();
  const auto channels = input[attributes.format.channels].maybe_as_int();
  const auto per_group = filter[axes[1]].maybe_as_int(), outputs = filter[axes[0]].maybe_as_int();
  if (!channels || !per_group || !outputs) return;
  TORCH_CHECK_VALUE(*channels > 0 && *channels % *per_group == 0, names.op, ": the channels of ",
                    names.input, " must be a positive multiple of the ", *per_group,
                    " input channels of ", names.filter, ", got shapes ", input, " and ", filter);
  const int64_t groups = *channels / *per_group;
  TORCH_CHECK_VALUE(*outputs % groups == 0, names.op, ": the output channels of ", names.filter,
                    " must be a multiple of the ", groups, " groups, got ", *outputs, " in shape ",
                    filter);
}

}  // namespace

Attributes Attributes::parse(std::string_view op, int rank, at::IntArrayRef strides,
                             std::string_view padding, at::OptionalIntArrayRef explicit_paddings,
                             at::IntArrayRef dilations, std::string_view data_format,
                             std::string_view filter_format, bool use_cudnn_on_gpu) {
  const bool hwio = filter_format == filter_format_name(rank, true);
  TORCH_CHECK_VALUE(hwio || filter_format == filter_format_name(rank, false), op,
                    ": filter_format must be \"", filter_format_name(rank, false), "\" or \"",
                    filter_format_name(rank, true), "\", got \"", filter_format, "\"");
  return {Sliding::parse(op, rank, strides, padding, explicit_paddings, dilations, data_format),
          hwio, use_cudnn_on_gpu};
}

std::vector<int64_t> Attributes::as_list() const {
  std::vector<int64_t> packed = Sliding::pack();
  packed.insert(packed.end(), {hwio, use_vendor});
  return packed;
}

Attributes Attributes::from_list(at::IntArrayRef packed) {
  return {Sliding::unpack(packed), packed[0] != 0, packed[1] != 0};
}

Axes Attributes::filter_axes() const {
  const int rank = format.rank;
  Axes axes = hwio ? Axes{rank + 1, rank} : Axes{0, 1};
  for (int side = 0; side < rank; ++side) axes.push_back(hwio ? side : 2 + side);
  return axes;
}

void check_filter(const Names& names, const Attributes& attributes, c10::SymIntArrayRef filter) {
  const DataFormat format = attributes.format;
  TORCH_CHECK_VALUE(filter.size() == format.dims(), names.op, ": ", names.filter, " must be ",
                    format.dims(), "-D (", filter_format_name(format.rank, attributes.hwio),
                    "), got shape ", filter);
  const Axes axes = attributes.filter_axes();
  const auto too_short = [&](int64_t axis) {
    return known_below(filter[axis], axis == axes[0] ? 0 : 1);
  };
  TORCH_CHECK_VALUE(std::ranges::none_of(axes, too_short), names.op, ": ", names.filter,
                    " must have positive sides and input channels, got shape ", filter);
  const auto too_long = [](const c10::SymInt& size) { return known_at_least(size, kSideLimit); };
  TORCH_CHECK_VALUE(known_elements(filter) < kSideLimit && std::ranges::none_of(filter, too_long),
                    names.op, ": ", names.filter, " must have fewer than ", kSideLimit,
                    " elements, got shape ", filter);
}

Shape output_shape(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                   c10::SymIntArrayRef filter) {
  attributes.check_image(names.op, names.input, input);
  check_filter(names, attributes, filter);
  check_channels(names, attributes, input, filter);
  const auto axes = attributes.filter_axes();
  Shape output(input);
  output[attributes.format.channels] = filter[axes[0]];
  for (int side = 0; side < attributes.format.rank; ++side) {
    const int dim = attributes.format.first_side + side;
    output[dim] = attributes.outputs(names.op, side, input[dim], filter[axes[2 + side]]);
  }
  check_elements(names.op, names.output, output);
  return output;
}

void check_shapes(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                  c10::SymIntArrayRef filter, c10::SymIntArrayRef output) {
  const Shape expected = output_shape(names, attributes, input, filter);
  TORCH_CHECK_VALUE(may_equal(expected, output), names.op, ": ", names.output, " must have shape ",
                    c10::SymIntArrayRef(expected), " to go with ", names.input, " ", input, " and ",
                    names.filter, " ", filter, ", got ", output);
}

Shape input_shape(const Names& names, const Attributes& attributes,
                  at::OptionalSymIntArrayRef sizes, c10::SymIntArrayRef filter,
                  c10::SymIntArrayRef output) {
  attributes.check_image(names.op, names.output, output);
  check_filter(names, attributes, filter);
  const DataFormat format = attributes.format;
  const bool whole = sizes && sizes->size() == format.dims();
  TORCH_CHECK_VALUE(!sizes || whole || std::ssize(*sizes) == format.rank, names.op, ": ",
                    names.input, " must be ",
                    by_rank(format.rank, {"the width or all three", "(height, width) or all four",
                                          "(depth, height, width) or all five"}),
                    " sizes (", format.name(), "), got ", *sizes);
  Shape input(whole ? *sizes : output);
  if (!whole) {
    const Axes axes = attributes.filter_axes();
    input[format.channels] = filter[axes[1]];
    for (int side = 0; side < format.rank; ++side) {
      const int dim = format.first_side + side;
      input[dim] = sizes ? (*sizes)[side]
                         : attributes.keras_inputs(side, output[dim], filter[axes[2 + side]]);
    }
  }
  check_shapes(names, attributes, input, filter, output);
  return input;
}

void check_bias(std::string_view op, const at::Tensor& bias, const c10::SymInt& channels) {
  TORCH_CHECK_VALUE(!bias.defined() || may_equal(bias.sym_sizes(), channels), op,
                    ": bias must have shape [", channels, "], one per channel of the result, got ",
                    bias.sym_sizes());
}

}  // namespace torch_gradops::conv
