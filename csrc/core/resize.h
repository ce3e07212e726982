// The resize kernels' jobs. Both see dense memory as [outer, height, width, inner]: planar images
// have outer = N * C and inner = 1, interleaved ones outer = N and inner = C. Nothing is empty.
#pragma once

#include "core/backend.h"
#include "core/resize_band.h"

namespace torch_gradops::resize {

// output = y * input * transpose(x). Serves every filter, and every gradient.
struct Separable {
  const void* input;
  void* output;
  Dtype dtype;  // of both, except that uint8 input gives float32 output
  int64_t outer;
  int64_t inner;
  Band y;
  Band x;
};
GRADOPS_DECLARE_KERNEL(Separable);

// Copies each output pixel from its nearest input pixel, whatever the bytes mean.
struct Nearest {
  const void* input;
  void* output;
  int64_t outer;
  int64_t pixel_bytes;  // inner times the element size
  Axis y;
  Axis x;
};
GRADOPS_DECLARE_KERNEL(Nearest);

}  // namespace torch_gradops::resize
