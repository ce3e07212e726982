// Places a point in the permutohedral lattice (Adams, Baek and Davis, 2010).
//
// A corner of weight zero still makes its vertex, and pixel grids hit such ties exactly. So the
// simplex is always decided in float32, with nothing fused or rearranged, and by this code alone.
#pragma once

#include "core/common/portable.h"

namespace torch_gradops::lattice {

inline constexpr int kMostDimensions = 32;
// Keeps lattice coordinates below 2^22, which both the rounding and the cell format rely on.
inline constexpr float kLargestFeature = 1 << 20;

// The factors that make the lattice's blur a Gaussian of unit width.
struct Scales {
  float of[kMostDimensions];

  static Scales for_dimensions(int dimensions) {
    Scales scales{};
    const auto width = static_cast<float>((dimensions + 1) * std::sqrt(2.0 / 3.0));
    for (int j = 1; j <= dimensions; ++j) {
      scales.of[j - 1] = static_cast<float>(width / std::sqrt(j * (j + 1.0)));
    }
    return scales;
  }
};

// A simplex is stored as one cell per dimension, from which each corner's key follows by a shift.
// Corner k of any simplex is a vertex of remainder k, so the remainders never share a vertex.
inline constexpr int kCellShift = 6;

GRADOPS_HOST_DEVICE int key_coordinate(int cell, int corner) {
  return (cell - corner) >> kCellShift;
}

// One step along `axis` leads from remainder `corner` to the next, and adds this to a coordinate.
GRADOPS_HOST_DEVICE int key_step(int dimensions, int corner, int axis, int coordinate) {
  return (corner == dimensions) - (coordinate == axis);
}

// Spreads a code's bits into the high ones, which index a hash table.
GRADOPS_HOST_DEVICE uint64_t scramble(uint64_t code) {
  return (code ^ code >> 29) * 0x9e3779b97f4a7c15;
}

// The lanes that Simplex works on: one point here, and a vector of points on the CPU.
struct OneLane {
  template <typename T>
  using Of = T;

  template <typename T, typename From>
  static GRADOPS_HOST_DEVICE T cast(From value) {
    return static_cast<T>(value);
  }
};

// kFixed is the number of dimensions, or 0 if that is known only at run time. The methods take and
// give values through read(index) and write(index, value).
template <typename Lanes, int kFixed>
class Simplex {
  template <typename T>
  using Of = typename Lanes::template Of<T>;
  static constexpr int kRoom = (kFixed > 0 ? kFixed : kMostDimensions) + 1;

 public:
  template <typename Read>
  GRADOPS_HOST_DEVICE Simplex(int dimensions, const Scales& scales, const Read& feature)
      : dimensions_(dimensions), scales_(scales) {
    constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23: adding it rounds half to even
    const int corners = d() + 1;
    Of<float> residual[kRoom];
    const auto bounded = [&](int j) {
      const Of<float> value = cast<float>(feature(j));
      const Of<int> inside = (value >= -kLargestFeature) & (value <= kLargestFeature);
      out_of_range_ |= inside == 0;
      return inside != 0 ? value : Of<float>{};
    };
    lift<float>(bounded, residual);
    Of<int> excess{};
    GRADOPS_DEVICE_UNROLL
    for (int i = 0; i < corners; ++i) {
      const Of<float> nearest = residual[i] * (1.0f / corners) + kRounder - kRounder;
      residual[i] -= nearest * static_cast<float>(corners);
      origin_[i] = cast<int>(nearest);
      excess += origin_[i];
    }
    GRADOPS_DEVICE_UNROLL
    for (int i = 0; i < corners; ++i) {
      Of<int> rank = excess;
      GRADOPS_DEVICE_UNROLL
      for (int j = 0; j < i; ++j) rank = residual[j] >= residual[i] ? rank + 1 : rank;
      GRADOPS_DEVICE_UNROLL
      for (int j = i + 1; j < corners; ++j) rank = residual[j] > residual[i] ? rank + 1 : rank;
      const Of<int> none{}, wrap = rank < 0 ? none + 1 : rank >= corners ? none - 1 : none;
      rank_[i] = rank + wrap * corners;
      origin_[i] += wrap;
    }
  }

  // Not zero where a feature is NaN or past kLargestFeature. The simplex is then arbitrary.
  GRADOPS_HOST_DEVICE Of<int> out_of_range() const { return out_of_range_; }

  template <typename Write>
  GRADOPS_HOST_DEVICE void cells(const Write& write) const {
    GRADOPS_DEVICE_UNROLL
    for (int i = 0; i < d(); ++i) write(i, origin_[i] * (1 << kCellShift) + (d() - rank_[i]));
  }

  // The corners' weights for these features or, with `linear`, their change for this change.
  template <typename Real, typename Read, typename Write>
  GRADOPS_HOST_DEVICE void weights(bool linear, const Read& feature, const Write& write) const {
    const int corners = d() + 1;
    Of<Real> offset[kRoom];
    lift<Real>(feature, offset);
    GRADOPS_DEVICE_UNROLL
    for (int i = 0; i < corners; ++i) {
      if (!linear) offset[i] -= cast<Real>(origin_[i]) * static_cast<Real>(corners);
      offset[i] *= Real{1} / corners;
    }
    const auto ranked = [&](int rank) {
      Of<Real> found{};
      GRADOPS_DEVICE_UNROLL
      for (int i = 0; i < corners; ++i)
        found = cast<Real>(rank_[i]) == static_cast<Real>(rank) ? offset[i] : found;
      return found;
    };
    Of<Real> previous = ranked(0) - static_cast<Real>(!linear);
    GRADOPS_DEVICE_UNROLL
    for (int corner = 0; corner < corners; ++corner) {
      const Of<Real> current = ranked(d() - corner);
      write(corner, current - previous);
      previous = current;
    }
  }

  // The adjoint of the linear weights(): from the corners' gradients to the features'.
  template <typename Real, typename Read, typename Write>
  GRADOPS_HOST_DEVICE void feature_gradient(const Read& corner_gradient, const Write& write) const {
    const int corners = d() + 1;
    Of<Real> lifted[kRoom];
    GRADOPS_DEVICE_UNROLL
    for (int i = 0; i < corners; ++i) lifted[i] = Of<Real>{};
    GRADOPS_DEVICE_UNROLL
    for (int corner = 0; corner < corners; ++corner) {
      const Of<Real> change =
          corner_gradient(corner) - corner_gradient(corner < d() ? corner + 1 : 0);
      GRADOPS_DEVICE_UNROLL
      for (int i = 0; i < corners; ++i) {
        lifted[i] = cast<Real>(rank_[i]) == static_cast<Real>(d() - corner) ? change : lifted[i];
      }
    }
    Of<Real> before = lifted[0];
    GRADOPS_DEVICE_UNROLL
    for (int j = 1; j < corners; ++j) {
      write(j - 1,
            (before - lifted[j] * static_cast<Real>(j)) * (Real{scales_.of[j - 1]} / corners));
      before += lifted[j];
    }
  }

 private:
  GRADOPS_HOST_DEVICE int d() const { return kFixed > 0 ? kFixed : dimensions_; }

  template <typename T, typename From>
  static GRADOPS_HOST_DEVICE Of<T> cast(const From& value) {
    return Lanes::template cast<T>(value);
  }

  // Maps d features onto the plane where d + 1 coordinates sum to zero.
  template <typename Real, typename Read>
  GRADOPS_HOST_DEVICE void lift(const Read& feature, Of<Real>* lifted) const {
    Of<Real> tail{};
    GRADOPS_DEVICE_UNROLL
    for (int j = d(); j > 0; --j) {
      const Of<Real> scaled = feature(j - 1) * Real{scales_.of[j - 1]};
      lifted[j] = tail - scaled * static_cast<Real>(j);
      tail += scaled;
    }
    lifted[0] = tail;
  }

  int dimensions_;
  const Scales& scales_;
  Of<int> origin_[kRoom];  // of the remainder-0 corner, in units of d + 1
  Of<int> rank_[kRoom];
  Of<int> out_of_range_{};
};

}  // namespace torch_gradops::lattice
