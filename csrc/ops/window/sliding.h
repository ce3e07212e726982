// TensorFlow's rules for sliding a window over an image, which convolution and pooling share.
#pragma once

#include <array>
#include <string_view>

#include "core/conv/jobs.h"
#include "ops/framework/tensors.h"

namespace torch_gradops::conv {

enum class Padding : uint8_t { kValid, kSame, kExplicit };

// For the height, then the width.
using Pair = std::array<int64_t, 2>;

// Takes one number, two, or TensorFlow's four in the order of the data format.
Pair parse_pair(std::string_view op, std::string_view name, at::IntArrayRef values,
                DataFormat format);

// Whether `name` is `capitals` in any letter case.
bool spells(std::string_view name, std::string_view capitals);

// False if the shapes are known to differ. Symbolic sizes pass, as with known_below.
bool may_equal(c10::SymIntArrayRef one, c10::SymIntArrayRef other);

// Checked attributes. Sizes may be symbolic: nothing here branches on one.
struct Sliding {
  DataFormat format;
  Padding padding;
  Pair strides;
  Pair dilations;
  Pair before;  // zero unless the padding is explicit, as is the next
  Pair after;

  static Sliding parse(std::string_view op, at::IntArrayRef strides, std::string_view padding,
                       at::IntArrayRef explicit_paddings, at::IntArrayRef dilations,
                       std::string_view data_format);

  const char* format_name() const { return format.channels_first() ? "NCHW" : "NHWC"; }
  const char* padding_name() const;

  // Throws unless `shape` is 4-D and within the limits.
  void check_image(std::string_view op, std::string_view name, c10::SymIntArrayRef shape) const;

  c10::SymInt span(int axis, const c10::SymInt& taps) const;
  c10::SymInt outputs(std::string_view op, int axis, const c10::SymInt& inputs,
                      const c10::SymInt& taps) const;

  Axis axis(int axis, int64_t inputs, int64_t outputs, int64_t taps) const;

  // The layout in which ATen should see an image with NCHW axes.
  at::MemoryFormat working_layout(bool channels_last) const {
    return channels_last || !format.channels_first() ? at::MemoryFormat::ChannelsLast
                                                     : at::MemoryFormat::Contiguous;
  }

  // Views of an image with NCHW axes, and back.
  at::Tensor as_nchw(const at::Tensor& image) const;
  at::Tensor from_nchw(const at::Tensor& image) const;
};

// Copies an NCHW image into a dense one of the given sides, with `before` rows and columns of zeros
// ahead of it. Negative amounts crop.
at::Tensor reframe(const at::Tensor& image, Pair before, Pair sides, at::MemoryFormat layout);

// A tensor's memory, given where it has its four axes.
using Axes = std::array<int64_t, 4>;
Strided strided(const at::Tensor& tensor, bool written, const Axes& axes = {0, 1, 2, 3});

// Finishes a result. Compiled code trusts the Meta kernel's strides, even on axes of size one.
at::Tensor with_exact_strides(const at::Tensor& tensor, at::MemoryFormat format);

}  // namespace torch_gradops::conv
