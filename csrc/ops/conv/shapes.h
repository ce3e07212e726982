// Checks a convolution's attributes and shapes, for every device and for symbolic sizes.
#pragma once

#include <vector>

#include "core/conv/jobs.h"
#include "ops/window/layout.h"

namespace torch_gradops::conv {

using window::Axes;
using window::PerSide;
using window::Shape;

// What an operator calls itself and the three tensors, for error messages.
struct Names {
  const char* op;
  const char* input;
  const char* filter;
  const char* output;
};

constexpr const char* filter_format_name(int rank, bool hwio) {
  return hwio ? window::by_rank(rank, {"WIO", "HWIO", "DHWIO"})
              : window::by_rank(rank, {"OIW", "OIHW", "OIDHW"});
}

// The attributes that all convolution operators end with.
struct Attributes : window::Sliding {
  bool hwio;  // whether the filter has TensorFlow's order of axes
  bool use_vendor;

  static Attributes parse(std::string_view op, int rank, at::IntArrayRef strides,
                          std::string_view padding, at::OptionalIntArrayRef explicit_paddings,
                          at::IntArrayRef dilations, std::string_view data_format,
                          std::string_view filter_format, bool use_cudnn_on_gpu);

  std::vector<int64_t> as_list() const;
  static Attributes from_list(at::IntArrayRef packed);

  // Calls body(the arguments of parse after `rank`).
  template <typename Body>
  auto spread(const Body& body) const {
    return body(at::IntArrayRef(strides), padding_name(), at::IntArrayRef(explicit_paddings()),
                at::IntArrayRef(dilations), format.name(), filter_format_name(format.rank, hwio),
                use_vendor);
  }

  // Where a filter has its output channels, its input channels and each side.
  Axes filter_axes() const;
};

void check_filter(const Names& names, const Attributes& attributes, c10::SymIntArrayRef filter);

// Throws unless the input and the filter go together.
Shape output_shape(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                   c10::SymIntArrayRef filter);

// Throws unless the three shapes go together.
void check_shapes(const Names& names, const Attributes& attributes, c10::SymIntArrayRef input,
                  c10::SymIntArrayRef filter, c10::SymIntArrayRef output);

// The input's whole shape, given that or its sides. With no sizes, Keras's default.
Shape input_shape(const Names& names, const Attributes& attributes,
                  at::OptionalSymIntArrayRef sizes, c10::SymIntArrayRef filter,
                  c10::SymIntArrayRef output);

void check_bias(std::string_view op, const at::Tensor& bias, const c10::SymInt& channels);

}  // namespace torch_gradops::conv
