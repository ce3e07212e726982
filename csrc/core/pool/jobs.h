// Max pooling's jobs. The average is a separable resize.
//
// Tensors are dense [outer, z, y, x, inner], as for a resize, and nothing is empty. An index is a
// pixel's number in its volume, or kNoPixel.
#pragma once

#include "core/common/backend.h"
#include "core/window/axis.h"

namespace torch_gradops::pool {

// The index of a window whose dilated taps all miss the image. Its maximum is minus infinity.
inline constexpr int64_t kNoPixel = -1;

struct Windows : window::Geometry {
  Dtype dtype;
  int64_t outer;
  int64_t inner;
};

// Finds each window's largest value and its index. As in ATen, the last NaN wins, or else the first
// of the largest.
struct Maximum : Windows {
  const void* input;
  void* output;
  int64_t* indices;
};
GRADOPS_DECLARE_KERNEL(Maximum);

// The same in time that does not grow with the window. The CPU's Maximum passes long ones on.
struct LongMaximum : Maximum {};
GRADOPS_DECLARE_CPU_KERNEL(LongMaximum);

// Writes each input pixel the sum of `grad` over the windows whose index names it, in their order.
struct MaximumGrad : Windows {
  void* input;
  const void* grad;
  const int64_t* indices;
  bool* in_range;  // the CPU clears this if an index names no pixel of the volume
};
GRADOPS_DECLARE_KERNEL(MaximumGrad);

}  // namespace torch_gradops::pool
