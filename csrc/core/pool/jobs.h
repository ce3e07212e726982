// Max pooling's jobs, for the CPU. CUDA calls ATen, and the average is a separable resize.
#pragma once

#include "core/conv/jobs.h"

namespace torch_gradops::pool {

// Finds each window's largest value, and its place in the plane. All three tensors are dense
// [outer, height, width, inner], as for a resize.
struct Maximum {
  // Float32 must count the pixels from one corner of a window to the other.
  static bool takes(const conv::Axis& y, const conv::Axis& x) {
    return int64_t{y.taps} * x.inputs + x.taps < 1 << 24;
  }

  const void* input;
  void* output;
  int64_t* indices;
  Dtype dtype;
  int64_t outer;
  int64_t inner;
  conv::Axis y;
  conv::Axis x;
};
GRADOPS_DECLARE_CPU_KERNEL(Maximum);

// Zeroes `input`, and adds each element of `grad` to the pixel that its index names. All three are
// dense [outer, pixels, inner]. ATen's CPU kernel for this writes wherever the indices point.
struct Scatter {
  void* input;
  const void* grad;
  const int64_t* indices;
  Dtype dtype;
  int64_t outer;
  int64_t inner;
  int64_t input_pixels;
  int64_t grad_pixels;
  bool* in_range;  // tells whether every index was
};
GRADOPS_DECLARE_CPU_KERNEL(Scatter);

}  // namespace torch_gradops::pool
