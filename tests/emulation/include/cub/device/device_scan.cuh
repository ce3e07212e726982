#pragma once

#include <cuda_runtime.h>

#include <numeric>

namespace cub::DeviceScan {

inline cudaError_t InclusiveSum(void* scratch, size_t&, const int* in, int* out, int count,
                                cudaStream_t) {
  if (scratch != nullptr) std::inclusive_scan(in, in + count, out);
  return cudaSuccess;
}

}  // namespace cub::DeviceScan
