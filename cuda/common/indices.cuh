// Takes a thread's index apart.
#pragma once

#include <cuda_runtime.h>

#include "core/common/divider.h"

namespace torch_gradops::cuda {

// Takes the lowest digit off a mixed-radix index.
__device__ __forceinline__ int peel(int64_t& index, const Divider& radix) {
  const int64_t whole = index;
  index =
      whole <= INT32_MAX ? radix.split(static_cast<int>(whole)).quotient : whole / radix.divisor();
  return static_cast<int>(whole - index * radix.divisor());
}

}  // namespace torch_gradops::cuda
