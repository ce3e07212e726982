// TensorFlow's rules for sliding a window over an image of one, two or three sides, which
// convolution and pooling share.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/window/axis.h"
#include "ops/framework/tensors.h"

namespace torch_gradops::window {

enum class Padding : uint8_t { kValid, kSame, kExplicit, kCausal };

// One number for each side of an image, the width last.
using PerSide = c10::SmallVector<int64_t, 3>;

// In the order of a data format, or of a filter format.
using Shape = c10::SymDimVector;

// Picks among the names that an operator has at each rank.
constexpr const char* by_rank(int rank, const std::array<const char*, 3>& names) {
  return names[rank - 1];
}

// Calls body(the rank as a constant).
template <typename Body>
auto with_rank(int rank, const Body& body) {
  if (rank == 1) return body(std::integral_constant<int, 1>{});
  if (rank == 2) return body(std::integral_constant<int, 2>{});
  return body(std::integral_constant<int, 3>{});
}

// Takes one number, one per side, or TensorFlow's one per axis of the data format.
PerSide parse_per_side(std::string_view op, std::string_view name, at::IntArrayRef values,
                       DataFormat format);

// Throws unless `shape` has `rank` sides, and then names the function that does take it. Operators
// start with this, since a mistaken rank spoils their other arguments too.
void check_rank(std::string_view op, std::string_view name, c10::SymIntArrayRef shape, int rank,
                std::string_view data_format);

// Whether `name` is `capitals` in any letter case.
bool spells(std::string_view name, std::string_view capitals);

// False if the shapes are known to differ. Symbolic sizes pass, as with known_below.
bool may_equal(c10::SymIntArrayRef one, c10::SymIntArrayRef other);

// Checked attributes. Sizes may be symbolic: nothing here branches on one.
struct Sliding {
  DataFormat format;
  Padding padding;
  PerSide strides;
  PerSide dilations;
  PerSide before;  // zero unless the padding is explicit, as is the next
  PerSide after;

  static Sliding parse(std::string_view op, int rank, at::IntArrayRef strides,
                       std::string_view padding, at::OptionalIntArrayRef explicit_paddings,
                       at::IntArrayRef dilations, std::string_view data_format);

  // Autograd stores one list far faster than many values. unpack drops what it read from `packed`.
  std::vector<int64_t> pack() const;
  static Sliding unpack(at::IntArrayRef& packed);

  const char* padding_name() const;
  c10::SmallVector<int64_t, 10> explicit_paddings() const;

  // Throws unless `shape` has the format's axes and is within the limits.
  void check_image(std::string_view op, std::string_view name, c10::SymIntArrayRef shape) const;

  c10::SymInt span(int side, const c10::SymInt& taps) const;
  c10::SymInt outputs(std::string_view op, int side, const c10::SymInt& inputs,
                      const c10::SymInt& taps) const;

  // The inverse of `outputs` that Keras chooses for a transposed convolution.
  c10::SymInt keras_inputs(int side, const c10::SymInt& outputs, const c10::SymInt& taps) const;

  // From the whole shapes of both images.
  Geometry geometry(at::IntArrayRef input, at::IntArrayRef output, at::IntArrayRef taps) const;
};

}  // namespace torch_gradops::window
