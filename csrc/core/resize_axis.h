// Which source pixels each target pixel of one axis reads, and with what weights.
//
// Coordinates are float32 for every element type, as in TensorFlow. Exact arithmetic picks other
// pixels for some sizes, so no expression here may be rearranged.
#pragma once

#include <algorithm>

#include "core/portable.h"

namespace torch_gradops::resize {

// Float32 counts pixels exactly only below this.
inline constexpr int64_t kSideLimit = int64_t{1} << 24;

enum class Filter : uint8_t { kNearest, kLinear };
enum class Coordinates : uint8_t { kAsymmetric, kAlignCorners, kHalfPixel };

struct Span {
  int first;
  int count;

  GRADOPS_HOST_DEVICE int end() const { return first + count; }
};

struct Axis {
  int sources;
  int targets;
  float scale;  // source pixels per target pixel
  Filter filter;
  Coordinates coordinates;

  static Axis between(int sources, int targets, Filter filter, Coordinates coordinates) {
    const int inset = coordinates == Coordinates::kAlignCorners && sources > 1 && targets > 1;
    const float scale = static_cast<float>(sources - inset) / static_cast<float>(targets - inset);
    return {sources, targets, scale, filter, coordinates};
  }

  GRADOPS_HOST_DEVICE int nearest(int target) const {
    const auto i = static_cast<float>(target);
    const float position = coordinates == Coordinates::kHalfPixel      ? (i + 0.5f) * scale
                           : coordinates == Coordinates::kAlignCorners ? roundf(i * scale)
                                                                       : i * scale;
    return std::min(static_cast<int>(position), sources - 1);
  }

  // Where a target lies among the sources, kept inside the image.
  GRADOPS_HOST_DEVICE float position(int target) const {
    const auto i = static_cast<float>(target);
    const float free =
        coordinates == Coordinates::kHalfPixel ? fmaf(i + 0.5f, scale, -0.5f) : i * scale;
    return std::min(std::max(free, 0.0f), static_cast<float>(sources - 1));
  }

  // The sources that a target reads. Neither end of the span ever moves back as targets advance.
  GRADOPS_HOST_DEVICE Span taps(int target) const {
    if (filter == Filter::kNearest) return {nearest(target), 1};
    const float at = position(target);
    const int first = static_cast<int>(at);
    return {first, at == static_cast<float>(first) ? 1 : 2};
  }

  // `source` must be one of taps(target).
  template <typename Real>
  GRADOPS_HOST_DEVICE Real weight(int target, int source) const {
    if (filter == Filter::kNearest) return 1;
    const float at = position(target);
    const int first = static_cast<int>(at);
    const Real fraction = at - static_cast<float>(first);
    return source == first ? 1 - fraction : fraction;
  }

  // How far from its centre a target reads, in source pixels.
  GRADOPS_HOST_DEVICE float radius() const { return filter == Filter::kNearest ? 0.5f : 1.0f; }

  // Roughly the target that is centred on a source position. Only ever a first guess.
  GRADOPS_HOST_DEVICE int target_near(float at) const {
    const bool half_pixel = coordinates == Coordinates::kHalfPixel;
    const bool floors = filter == Filter::kNearest && coordinates == Coordinates::kAsymmetric;
    const float target = (half_pixel || floors ? at + 0.5f : at) / scale + (half_pixel ? 0.5f : 1);
    return static_cast<int>(std::min(std::max(0.0f, target), static_cast<float>(targets)));
  }
};

}  // namespace torch_gradops::resize
