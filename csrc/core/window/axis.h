// Where a sliding window reads, along one axis of an image.
//
// Kernels see every image as a volume with the axes z, y and x. An axis that the image lacks has
// one pixel and one tap, so one implementation serves all ranks.
#pragma once

#include <algorithm>
#include <numeric>

#include "core/common/portable.h"

namespace torch_gradops::window {

// Under these limits a position fits an int, even some dozens of steps past the image.
inline constexpr int64_t kSideLimit = int64_t{1} << 30;  // of a padded side, and of channels
inline constexpr int64_t kStepLimit = int64_t{1} << 24;  // of a stride or a dilation

// Tap j of output i reads input i * stride + j * dilation - before.
struct Axis {
  int inputs = 1;
  int outputs = 1;
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;

  // For sizes that are known to be within the limits.
  static Axis of(int64_t inputs, int64_t outputs, int64_t taps, int64_t stride, int64_t dilation,
                 int64_t before) {
    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    return {narrow(inputs), narrow(outputs),  narrow(taps),
            narrow(stride), narrow(dilation), narrow(before)};
  }

  GRADOPS_HOST_DEVICE int span() const { return (taps - 1) * dilation + 1; }

  // How far the windows reach past the input's two ends together. Negative if they stop short.
  int64_t overhang() const { return int64_t{outputs - 1} * stride + span() - inputs; }
  int64_t after() const { return std::max<int64_t>(overhang() - before, 0); }

  // TensorFlow's SAME rule: the odd pixel of padding goes after the image.
  void centre() { before = static_cast<int>(std::max<int64_t>(overhang(), 0) / 2); }

  // The inputs that an output reads, which lie `dilation` apart. Its taps may all miss the image.
  GRADOPS_HOST_DEVICE Span read_by(int output) const {
    const int start = output * stride - before, end = std::min(start + span(), inputs);
    if (dilation == 1) return {std::max(start, 0), end - std::max(start, 0)};
    const int first = start >= 0 ? start : start + ceil_div(-start, dilation) * dilation;
    return {first, first < end ? ceil_div(end - first, dilation) : 0};
  }

  // The outputs whose windows span an input, whether or not a tap meets it.
  GRADOPS_HOST_DEVICE Span spanning(int input) const {
    const int padded = input + before, end = std::min(padded / stride + 1, outputs);
    const int first = padded < span() ? 0 : std::min((padded - span()) / stride + 1, end);
    return {first, end - first};
  }

  // Outputs this far apart read inputs in common.
  GRADOPS_HOST_DEVICE int reader_spacing() const {
    // Euclid's algorithm: nvcc accepts std::gcd in a kernel, but its machine code is wrong.
    int divisor = dilation;
    for (int rest = dilation == 1 ? 0 : stride; rest != 0;) {
      const int next = divisor % rest;
      divisor = rest, rest = next;
    }
    return dilation / divisor;
  }

  // The outputs that read an input, which lie reader_spacing() apart.
  GRADOPS_HOST_DEVICE Span readers_of(int input) const {
    const Span all = spanning(input);
    if (dilation == 1) return all;
    const int padded = input + before;
    for (int tap = (padded - all.first * stride) / dilation, tries = stride;
         all.count > 0 && tap >= 0 && tries > 0; --tap, --tries) {
      const int start = padded - tap * dilation;
      if (start % stride != 0) continue;
      const int first = start / stride;
      return {first, first < all.end() ? ceil_div(all.end() - first, reader_spacing()) : 0};
    }
    return {all.first, 0};
  }
};

// The windows along all three axes.
struct Geometry {
  Axis z;
  Axis y;
  Axis x;

  // An image's own axes are the last `rank`.
  Axis& axis(int index, int rank) { return index + 1 == rank ? x : index + 2 == rank ? y : z; }
  const Axis& axis(int index, int rank) const {
    return index + 1 == rank ? x : index + 2 == rank ? y : z;
  }

  template <typename Predicate>
  bool all_axes(const Predicate& holds) const {
    return holds(z) && holds(y) && holds(x);
  }

  // Of one channel of one image.
  GRADOPS_HOST_DEVICE int64_t input_volume() const {
    return int64_t{z.inputs} * y.inputs * x.inputs;
  }
  GRADOPS_HOST_DEVICE int64_t output_volume() const {
    return int64_t{z.outputs} * y.outputs * x.outputs;
  }
};

}  // namespace torch_gradops::window
