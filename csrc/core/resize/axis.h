// Which source pixels each target pixel of one axis reads, and with what weights.
//
// Coordinates are float32 for every element type, as in TensorFlow, unless an axis says otherwise.
// Exact arithmetic picks other pixels for some sizes, so no expression here may be rearranged.
#pragma once

#include <algorithm>

#include "core/common/portable.h"
#include "core/resize/filters.h"
#include "core/window/axis.h"

namespace torch_gradops::resizing {

// Float32 counts pixels exactly only below this.
inline constexpr int64_t kSideLimit = int64_t{1} << 24;

enum class Coordinates : uint8_t { kAsymmetric, kAlignCorners, kHalfPixel };

struct Axis {
  int sources = 1;
  int targets = 1;
  Filter filter = Filter::kNearest;
  Coordinates coordinates = Coordinates::kAsymmetric;  // normalised filters are always half-pixel
  bool antialias = false;          // stretches the curve over a target that is wider than a source
  float scale = 1;                 // source pixels per target pixel
  double precise_scale = 0;        // if positive, coordinates are float64 and use this
  const double* totals = nullptr;  // of each target's weights, for a normalised filter

  bool fused = false;  // kNearest: rounds a fused `position`, as some of ATen's kernels do

  window::Axis windows{};       // for kWindow
  bool counts_padding = false;  // as PyTorch's mean may, up to windows.before pixels at each end

  // TensorFlow's scale.
  static Axis between(int sources, int targets, Filter filter, Coordinates coordinates) {
    const int inset = coordinates == Coordinates::kAlignCorners && sources > 1 && targets > 1;
    const float scale = static_cast<float>(sources - inset) / static_cast<float>(targets - inset);
    return {sources, targets, filter, coordinates, false, scale};
  }

  // The mean under each window.
  static Axis means(const window::Axis& windows, bool counts_padding = false) {
    return {.sources = windows.inputs,
            .targets = windows.outputs,
            .filter = Filter::kWindow,
            .scale = static_cast<float>(windows.stride),
            .windows = windows,
            .counts_padding = counts_padding && windows.before > 0};
  }

  GRADOPS_HOST_DEVICE int nearest(int target) const {
    float at = (static_cast<float>(target) + offset<float>()) * scale;
    if (fused) at = position(target, scale) + offset<float>();
    if (precise_scale > 0) at = static_cast<float>((target + offset<double>()) * precise_scale);
    const int below = static_cast<int>(at);
    const float rounds_up_from = coordinates == Coordinates::kAlignCorners ? 0.5f : 1;
    return std::min(below + (at - static_cast<float>(below) >= rounds_up_from), sources - 1);
  }

  // The sources that a target reads. Neither end of the span ever moves back as targets advance.
  // They are adjacent, except under a dilated window, which only a LongBand takes.
  GRADOPS_HOST_DEVICE Span taps(int target) const {
    if (filter == Filter::kNearest) return {nearest(target), 1};
    if (filter == Filter::kWindow) return windows.read_by(target);
    return precise_scale > 0 ? taps_at(target, precise_scale) : taps_at(target, scale);
  }

  // For a flat filter: what a target's sum is divided by.
  GRADOPS_HOST_DEVICE int terms(int target, Span span) const {
    if (!counts_padding) return std::max(span.count, 1);
    return std::min(windows.taps, sources + 2 * windows.before - target * windows.stride);
  }

  // Before normalising, for a filter that is not flat. `source` must be one of taps(target).
  template <typename Real>
  GRADOPS_HOST_DEVICE Real raw_weight(int target, int source) const {
    return precise_scale > 0 ? weight_at<Real>(target, source, precise_scale)
                             : weight_at<Real>(target, source, scale);
  }

  template <typename Real>
  GRADOPS_HOST_DEVICE double total_weight(int target) const {
    if (is_flat(filter)) return 1;
    const Span span = taps(target);
    double total = 0;
    for (int source = span.first; source < span.end(); ++source)
      total += raw_weight<Real>(target, source);
    return total;
  }

  template <typename Real>
  GRADOPS_HOST_DEVICE Real weight(int target, int source) const {
    if (is_flat(filter)) return Real{1} / terms(target, taps(target));
    const Real raw = raw_weight<Real>(target, source);
    return totals != nullptr ? raw / static_cast<Real>(totals[target]) : raw;
  }

  // How far from its centre a target reads, in source pixels.
  GRADOPS_HOST_DEVICE float radius() const {
    if (filter == Filter::kBins || filter == Filter::kCoverage) return 0.5f + scale / 2;
    return curve_radius(filter) * stretch(scale) + (filter == Filter::kTabledKeys ? 0.001f : 0);
  }

  // Roughly the target that is centred on a source position. Only ever a first guess.
  GRADOPS_HOST_DEVICE int target_near(float at) const {
    const bool half_pixel = coordinates == Coordinates::kHalfPixel;
    const bool floors = filter == Filter::kNearest && coordinates == Coordinates::kAsymmetric;
    const float target = (half_pixel || floors ? at + 0.5f : at) / scale + (half_pixel ? 0.5f : 1);
    return static_cast<int>(std::min(std::max(0.0f, target), static_cast<float>(targets)));
  }

 private:
  template <typename C>
  GRADOPS_HOST_DEVICE C offset() const {
    return coordinates == Coordinates::kHalfPixel ? C{0.5} : C{0};
  }

  template <typename C>
  GRADOPS_HOST_DEVICE C stretch(C s) const {
    return antialias ? std::max(s, C{1}) : 1;
  }

  // Where a target lies, with source j at j.
  template <typename C>
  GRADOPS_HOST_DEVICE C position(int target, C s) const {
    const C at = std::fma(static_cast<C>(target) + offset<C>(), s, -offset<C>());
    // max(at, 0), without the branch that would keep a loop over targets from becoming vector code
    const C positive = (at + std::fabs(at)) / 2;
    return filter == Filter::kLinear ? std::min(positive, static_cast<C>(sources - 1)) : at;
  }

  // For a normalised filter: where a target lies, with source j at j + 0.5.
  template <typename C>
  GRADOPS_HOST_DEVICE C centre(int target, C s) const {
    if (filter != Filter::kTabledKeys) return (static_cast<C>(target) + C{0.5}) * s;
    return std::rint(position(target, s) * 1024) / 1024 + C{0.5};
  }

  template <typename C>
  GRADOPS_HOST_DEVICE Span between_sources(C first, C last) const {
    const int low = std::min(std::max(static_cast<int>(first), 0), sources - 1);
    return {low, std::min(std::max(static_cast<int>(last), low), sources - 1) - low + 1};
  }

  template <typename C>
  GRADOPS_HOST_DEVICE Span taps_at(int target, C s) const {
    if (filter == Filter::kLinear) {
      const C at = position(target, s);
      const int first = static_cast<int>(at);
      return {first, 1 + (at != static_cast<C>(first))};
    }
    if (filter == Filter::kCubic) {
      const int below = static_cast<int>(std::floor(position(target, s)));
      return between_sources(below - 1, below + 2);
    }
    if (filter == Filter::kBins) {
      // Exact, as the products stay below 2^48, and far quicker than dividing integers.
      const double start = static_cast<double>(target) * sources;
      return between_sources(start / targets, (start + sources - 1) / targets);
    }
    if (filter == Filter::kCoverage) {
      return between_sources(std::floor(target * s), std::ceil((target + 1) * s) - 1);
    }
    const C at = centre(target, s), reach = curve_radius(filter) * stretch(s);
    return between_sources(std::ceil(at - reach - C{0.5}), std::floor(at + reach - C{0.5}));
  }

  template <typename Real, typename C>
  GRADOPS_HOST_DEVICE Real weight_at(int target, int source, C s) const {
    if (filter == Filter::kLinear || filter == Filter::kCubic) {
      const C at = position(target, s), fraction = at - std::floor(at);
      const int below = static_cast<int>(std::floor(at));
      if (filter == Filter::kLinear) return source == below ? Real{1} - fraction : fraction;
      C sum = 0;
      for (int offset = -1; offset <= 2; ++offset) {
        if (std::min(std::max(below + offset, 0), sources - 1) == source)
          sum += keys_cubic(C{-0.75}, std::fabs(fraction - offset));
      }
      return sum;
    }
    if (filter == Filter::kCoverage) {
      // Rounding can leave a narrow target with no width.
      const C covered = std::min<C>((target + 1) * s, source + 1) - std::max<C>(target * s, source);
      return std::max(covered, C(1e-30));
    }
    return curve<Real>(filter, std::fabs((static_cast<C>(source) + C{0.5} - centre(target, s)) *
                                         (1 / stretch(s))));
  }
};

}  // namespace torch_gradops::resizing
