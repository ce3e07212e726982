// The slice kernels' job. Slicing and its gradient are both this one pass over a dense output.
#pragma once

#include "core/common/backend.h"
#include "core/common/portable.h"

namespace torch_gradops::slice {

// Axes of one element are dropped first, so only a tensor of over 2^32 elements can have more.
inline constexpr int kMostAxes = 32;

// Output index start + j * step, for j below `count`, reads the input at j * stride bytes. Every
// other index gets zeros.
struct Axis {
  int64_t size;
  int64_t start;
  int64_t step;
  int64_t count;
  int64_t stride;

  bool full() const { return count == size; }
};

// Moves elements by their size alone. There is at least one axis, and no count is zero.
struct Place {
  const void* input;
  void* output;
  int element_bytes;
  int rank = 0;
  Axis axes[kMostAxes]{};

  // Adds the next inner axis, merged with the last one where that means the same. False if there is
  // no room.
  bool append(Axis inner) {
    if (inner.size == 1) return true;
    if (inner.count == 1) inner.step = 1;
    if (rank > 0) {
      Axis& outer = axes[rank - 1];
      const bool continues =
          outer.step == 1 && inner.full() && outer.stride == inner.stride * inner.size;
      if (continues || outer.count == 1) {
        outer = {outer.size * inner.size, outer.start * inner.size + inner.start, inner.step,
                 outer.count * inner.count, inner.stride};
        return true;
      }
    }
    if (rank == kMostAxes) return false;
    axes[rank++] = inner;
    return true;
  }
};
GRADOPS_DECLARE_KERNEL(Place);

}  // namespace torch_gradops::slice
