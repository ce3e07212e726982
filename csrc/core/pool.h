// The one pooling job. ATen's CPU kernel for it writes wherever the indices point, and checking
// them in a pass of their own takes about as long as the work.
#pragma once

#include "core/conv.h"

namespace torch_gradops::pool {

// Zeroes `input`, which is dense, and adds each element of `grad` to the pixel that its index
// names.
struct Scatter {
  conv::Strided input;
  conv::Strided grad;
  conv::Strided indices;  // int64
  Dtype dtype;
  bool interleaved;  // in all three, channels are adjacent; otherwise columns are
  int64_t batch;
  int64_t channels;
  int64_t input_pixels;
  int64_t height;  // of grad, as is the next
  int64_t width;
};

// Returns whether every index was in range. The work is scalar, so there is one instruction set.
bool run(backend::Baseline, const Scatter& job);

}  // namespace torch_gradops::pool
