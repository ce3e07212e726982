// Starting kernels, and the host-side facts needed to size them.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/common/backend.h"
#include "core/common/portable.h"

namespace torch_gradops::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kThreads = 256;
// What a block may use on every architecture without opting in.
inline constexpr int kSharedBytesLimit = 48 * 1024;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // a refused launch must not fail the next one
  throw std::runtime_error(std::string("torch_gradops: CUDA error: ") + cudaGetErrorString(status));
}

inline int multiprocessors() {
  int device = 0, count = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

// Grids have one dimension: the others stop at 65,535.
struct Grid {
  int64_t blocks;
  int threads = kThreads;
  int64_t shared_bytes = 0;

  static Grid covering(int64_t items) { return {ceil_div<int64_t>(items, kThreads)}; }
};

template <typename... Parameters, typename... Arguments>
void launch(const backend::Cuda& gpu, const Grid& grid, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) check(cudaErrorInvalidConfiguration);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(gpu.stream);
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// The block's Grid::shared_bytes.
extern __shared__ __align__(16) unsigned char shared_memory[];

__device__ __forceinline__ int64_t global_thread() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

}  // namespace torch_gradops::cuda
