// The resize methods, and the curves that they weigh pixels by.
#pragma once

#include "core/common/portable.h"

namespace torch_gradops::resizing {

enum class Filter : uint8_t {
  kNearest,
  kLinear,
  kCubic,   // PyTorch's: a = -0.75, repeating the edge pixels
  kBins,    // PyTorch's area: the mean of every pixel that the target touches
  kWindow,  // pooling: the mean of the pixels under a sliding window
  // The rest drop taps outside the image, and are divided by the sum of those that are left.
  kCoverage,    // TensorFlow's area: each pixel by the share of it that the target covers
  kTabledKeys,  // TensorFlow's bicubic: kKeys, at positions rounded to 1/1024 of a pixel
  kTriangle,
  kKeys,  // cubic with a = -0.5
  kMitchell,
  kGaussian,
  kLanczos3,
  kLanczos5,
};

GRADOPS_HOST_DEVICE bool is_normalized(Filter filter) { return filter >= Filter::kCoverage; }

// Whether all of a target's taps weigh the same.
GRADOPS_HOST_DEVICE bool is_flat(Filter filter) {
  return filter == Filter::kNearest || filter == Filter::kBins || filter == Filter::kWindow;
}

// Where the curve ends, in pixels. The two area filters add half of a target's width to this.
GRADOPS_HOST_DEVICE float curve_radius(Filter filter) {
  switch (filter) {
    case Filter::kNearest:
    case Filter::kBins:
    case Filter::kCoverage:
      return 0.5f;
    case Filter::kLinear:
    case Filter::kTriangle:
      return 1;
    case Filter::kGaussian:
      return 1.5f;
    case Filter::kLanczos3:
      return 3;
    case Filter::kLanczos5:
      return 5;
    default:
      return 2;
  }
}

// Keys' cubic convolution, for x from 0 to 2.
template <typename Real>
GRADOPS_HOST_DEVICE Real keys_cubic(Real a, Real x) {
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((x - 5) * x + 8) * x * a - 4 * a;
}

// A normalised filter's weight at a distance x.
template <typename Real>
GRADOPS_HOST_DEVICE Real curve(Filter filter, Real x) {
  const Real radius = curve_radius(filter);
  if (x >= radius) return 0;
  switch (filter) {
    case Filter::kTriangle:
      return 1 - x;
    case Filter::kMitchell:
      return (x < 1 ? (21 * x - 36) * x * x + 16 : ((36 - 7 * x) * x - 60) * x + 32) / 18;
    case Filter::kGaussian:
      return std::exp(-2 * x * x);
    case Filter::kLanczos3:
    case Filter::kLanczos5: {
      if (x >= 1 && x == std::floor(x)) return 0;  // which the sine of a rounded angle misses
      const Real angle = Real(3.14159265358979323846) * x;
      return x < Real(1e-8) ? 1
                            : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
    }
    default:
      return keys_cubic(Real{-0.5}, x);
  }
}

}  // namespace torch_gradops::resizing
