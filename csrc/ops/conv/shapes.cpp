#include "ops/conv/shapes.h"

#include <algorithm>

namespace torch_gradops::conv {
namespace {

void check_channels(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                    c10::SymIntArrayRef filter) {
  const auto [o, i, h, w] = attributes.filter_axes();
  const auto channels = input[attributes.format.channels].maybe_as_int();
  const auto per_group = filter[i].maybe_as_int(), outputs = filter[o].maybe_as_int();
  if (!channels || !per_group || !outputs) return;
  TORCH_CHECK_VALUE(*channels > 0 && *channels % *per_group == 0, names.op, ": the channels of ",
                    names.input, " must be a positive multiple of the ", *per_group,
                    " input channels of ", names.filter, ", got shapes ", input, " and ", filter);
  const int64_t groups = *channels / *per_group;
  TORCH_CHECK_VALUE(*outputs % groups == 0, names.op, ": the output channels of ", names.filter,
                    " must be a multiple of the ", groups, " groups, got ", *outputs, " in shape ",
                    filter);
}

c10::SymInt keras_side(const Attributes& attributes, int axis, const c10::SymInt& side,
                       const c10::SymInt& taps) {
  const int64_t stride = attributes.strides[axis];
  if (attributes.padding == Padding::kSame) return side * stride;
  const c10::SymInt excess = attributes.span(axis, taps) - stride;
  if (attributes.padding == Padding::kValid) return side * stride + excess.max(0);
  return side * stride + excess - (attributes.before[axis] + attributes.after[axis]);
}

}  // namespace

Attributes Attributes::parse(std::string_view op, at::IntArrayRef strides, std::string_view padding,
                             at::OptionalIntArrayRef explicit_paddings, at::IntArrayRef dilations,
                             std::string_view data_format, std::string_view filter_format,
                             bool use_cudnn_on_gpu) {
  TORCH_CHECK_VALUE(filter_format == "OIHW" || filter_format == "HWIO", op,
                    ": filter_format must be \"OIHW\" or \"HWIO\", got \"", filter_format, "\"");
  return {Sliding::parse(op, strides, padding, explicit_paddings.value_or(at::IntArrayRef()),
                         dilations, data_format),
          filter_format == "HWIO", use_cudnn_on_gpu};
}

std::vector<int64_t> Attributes::pack() const {
  return {format.channels, format.height, static_cast<int64_t>(padding),
          strides[0],      strides[1],    dilations[0],
          dilations[1],    before[0],     before[1],
          after[0],        after[1],      hwio,
          use_vendor};
}

Attributes Attributes::unpack(at::IntArrayRef packed) {
  const auto pair = [&](int first) { return Pair{packed[first], packed[first + 1]}; };
  const DataFormat format{static_cast<int>(packed[0]), static_cast<int>(packed[1])};
  return {{format, static_cast<Padding>(packed[2]), pair(3), pair(5), pair(7), pair(9)},
          packed[11] != 0,
          packed[12] != 0};
}

void check_filter(const Names& names, const Attributes& attributes, c10::SymIntArrayRef filter) {
  TORCH_CHECK_VALUE(filter.size() == 4, names.op, ": ", names.filter, " must be 4-D (",
                    attributes.hwio ? "HWIO" : "OIHW", "), got shape ", filter);
  const auto [o, i, h, w] = attributes.filter_axes();
  TORCH_CHECK_VALUE(!known_below(filter[o], 0) && !known_below(filter[i], 1) &&
                        !known_below(filter[h], 1) && !known_below(filter[w], 1),
                    names.op, ": ", names.filter,
                    " must have a positive height, width and input channels, got shape ", filter);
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
  Shape output{input[0]};
  output[attributes.format.channels] = filter[axes[0]];
  for (const int axis : {0, 1}) {
    const int dim = attributes.format.height + axis;
    output[dim] = attributes.outputs(names.op, axis, input[dim], filter[axes[2 + axis]]);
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
  TORCH_CHECK_VALUE(!sizes || sizes->size() == 2 || sizes->size() == 4, names.op, ": ", names.input,
                    " must be (height, width) or all four sizes (", attributes.format_name(),
                    "), got ", *sizes);
  Shape input{output[0]};
  if (sizes && sizes->size() == 4) {
    std::ranges::copy(*sizes, input.begin());
  } else {
    const auto axes = attributes.filter_axes();
    input[attributes.format.channels] = filter[axes[1]];
    for (const int axis : {0, 1}) {
      const int dim = attributes.format.height + axis;
      input[dim] = sizes ? (*sizes)[axis]
                         : keras_side(attributes, axis, output[dim], filter[axes[2 + axis]]);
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
