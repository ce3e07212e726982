// Puts our kernels beneath ATen's own resizes, convolutions and pools, for the whole process.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "torch_gradops/export.h"

namespace torch_gradops {

// Turns the switch on or off. Only speed and rounding change. The first call registers kernels with
// PyTorch's dispatcher, so make it before other threads run operators. Later calls are always safe.
//
//   torch_gradops::accelerate();
//   at::Tensor large = at::upsample_bilinear2d(images, {60, 80}, false);
TORCH_GRADOPS_API void accelerate(bool enabled = true);

struct CallCounts {
  int64_t ours;     // calls that ran on our kernels, wholly or in part
  int64_t pytorch;  // calls that were left to PyTorch's
};

// Counts the calls of each ATen operator, such as "convolution_backward", while the switch was on.
// With `reset`, the counts then start over.
TORCH_GRADOPS_API std::map<std::string, CallCounts> accelerated_calls(bool reset = false);

}  // namespace torch_gradops
