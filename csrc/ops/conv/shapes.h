// Checks a convolution's attributes and shapes, for every device and for symbolic sizes.
#pragma once

#include <vector>

#include "core/conv/jobs.h"
#include "ops/window/sliding.h"

namespace torch_gradops::conv {

// What an operator calls itself and the three tensors, for error messages.
struct Names {
  const char* op;
  const char* input;
  const char* filter;
  const char* output;
};

// The attributes that all convolution operators end with.
struct Attributes : Sliding {
  bool hwio;
  bool use_vendor;

  static Attributes parse(std::string_view op, at::IntArrayRef strides, std::string_view padding,
                          at::OptionalIntArrayRef explicit_paddings, at::IntArrayRef dilations,
                          std::string_view data_format, std::string_view filter_format,
                          bool use_cudnn_on_gpu);

  // Autograd stores one list far faster than seven values.
  std::vector<int64_t> pack() const;
  static Attributes unpack(at::IntArrayRef packed);

  // Calls body(the arguments of parse after `op`).
  template <typename Body>
  auto spread(const Body& body) const {
    std::array<int64_t, 8> amounts{};
    for (const int axis : {0, 1}) {
      amounts[2 * (format.height + axis)] = before[axis];
      amounts[2 * (format.height + axis) + 1] = after[axis];
    }
    return body(at::IntArrayRef(strides), padding_name(),
                at::IntArrayRef(amounts.data(), padding == Padding::kExplicit ? 8 : 0),
                at::IntArrayRef(dilations), format_name(), hwio ? "HWIO" : "OIHW", use_vendor);
  }

  // Where a filter has its O, I, H and W axes.
  Axes filter_axes() const { return hwio ? Axes{3, 2, 0, 1} : Axes{0, 1, 2, 3}; }
};

// A shape in the order of the data format or the filter format.
using Shape = std::array<c10::SymInt, 4>;

void check_filter(const Names& names, const Attributes& attributes, c10::SymIntArrayRef filter);

// Throws unless the input and the filter go together.
Shape output_shape(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                   c10::SymIntArrayRef filter);

// Throws unless the three shapes go together.
void check_shapes(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                  c10::SymIntArrayRef filter, c10::SymIntArrayRef output);

// The input's whole shape, given that or its height and width. With no sizes, Keras's default.
Shape input_shape(const Names& names, const Attributes& attributes,
                  at::OptionalSymIntArrayRef sizes, c10::SymIntArrayRef filter,
                  c10::SymIntArrayRef output);

void check_bias(std::string_view op, const at::Tensor& bias, const c10::SymInt& channels);

}  // namespace torch_gradops::conv
