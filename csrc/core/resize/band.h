// One axis of a resize as a banded matrix, or as the transpose of that matrix.
#pragma once

#include <algorithm>

#include "core/resize/axis.h"

namespace torch_gradops::resizing {

// Output pixel i is the sum over j in span(i) of weight(i, j) times input pixel j.
struct Band {
  Axis axis;
  bool transposed;  // true for the gradient

  GRADOPS_HOST_DEVICE int inputs() const { return transposed ? axis.targets : axis.sources; }
  GRADOPS_HOST_DEVICE int outputs() const { return transposed ? axis.sources : axis.targets; }

  // Whether outputs lie between two inputs. Two equal inputs must then give just their value, which
  // a sum of rounded products can miss.
  GRADOPS_HOST_DEVICE bool interpolates() const {
    return axis.filter == Filter::kLinear && !transposed;
  }

  // May be empty. Neither end ever moves back as outputs advance.
  GRADOPS_HOST_DEVICE Span span(int output) const {
    if (!transposed) return axis.taps(output);
    if (axis.filter == Filter::kWindow) return axis.windows.readers_of(output);
    const auto centre = static_cast<float>(output);
    const int first =
        first_target(centre - axis.radius(), [=](Span taps) { return taps.end() > output; });
    const int end =
        first_target(centre + axis.radius(), [=](Span taps) { return taps.first > output; });
    return {first, end - first};
  }

  template <typename Real>
  GRADOPS_HOST_DEVICE Real weight(int output, int input) const {
    return transposed ? axis.weight<Real>(input, output) : axis.weight<Real>(output, input);
  }

  // How far apart an output's inputs lie, and how far apart outputs that share inputs do.
  GRADOPS_HOST_DEVICE int input_step() const {
    return transposed ? axis.windows.reader_spacing() : axis.windows.dilation;
  }
  int output_step() const { return Band{axis, !transposed}.input_step(); }

  // No `count` consecutive outputs read more inputs than this.
  int reach(int count) const {
    // A coordinate takes at most four float32 roundings, and both ends of the run have one.
    const double rounding = (axis.sources + 2.0 * axis.radius()) * 0x1p-21;
    // A window's ends are whole pixels, and exact.
    const double support =
        axis.filter == Filter::kWindow ? axis.windows.span() - 1 : 2 * axis.radius() + rounding;
    const double length =
        transposed ? (count - 1 + support) / axis.scale : (count - 1.0) * axis.scale + support;
    return static_cast<int>(std::min<double>(std::floor(length) + 1, inputs()));
  }

 private:
  // The forward map has the last word, so the transpose is exact whatever the rounding.
  template <typename Predicate>
  GRADOPS_HOST_DEVICE int first_target(float guess, Predicate holds) const {
    // Brackets the answer in [low, high] by doubling steps from the guess, then halves that.
    int low = axis.target_near(guess), high = low;
    for (int step = 1; low > 0 && holds(axis.taps(low - 1)); step *= 2) {
      high = low - 1;
      low = std::max(low - step, 0);
    }
    for (int step = 1; high < axis.targets && !holds(axis.taps(high)); step *= 2) {
      low = high + 1;
      high = std::min(high + step, axis.targets);
    }
    while (low < high) {
      const int middle = (low + high) / 2;
      holds(axis.taps(middle)) ? high = middle : low = middle + 1;
    }
    return low;
  }
};

}  // namespace torch_gradops::resizing
