// Enough of CUDA to run cuda/ on the host, with a fibre for each thread of a block. This checks
// indexing, barriers and alignment. It says nothing about speed or the GPU's memory model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ thread_local

struct dim3 {
  unsigned x = 1;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline constinit thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();

// Fibres switch only at barriers, so these need not be atomic.
[[gnu::no_sanitize_thread]] inline unsigned atomicCAS(unsigned* at, unsigned expected,
                                                      unsigned value) {
  const unsigned old = *at;
  if (old == expected) *at = value;
  return old;
}
[[gnu::no_sanitize_thread]] inline unsigned atomicMin(unsigned* at, unsigned value) {
  const unsigned old = *at;
  if (value < old) *at = value;
  return old;
}

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum cudaMemcpyKind { cudaMemcpyDeviceToHost };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }
inline cudaError_t cudaGetDevice(int*) { return cudaSuccess; }

inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) {
  std::memset(to, byte, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                                   cudaStream_t) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

// So few that small tensors take the paths that large ones take on a GPU.
inline cudaError_t cudaDeviceGetAttribute(int* multiprocessors, cudaDeviceAttr, int) {
  *multiprocessors = 1;
  return cudaSuccess;
}

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

template <typename Kernel, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel,
                               const Arguments&... arguments) {
  return run_grid(*config, [&] { kernel(arguments...); });
}
