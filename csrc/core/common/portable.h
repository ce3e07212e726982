// Helpers for code that compiles for both the host and the device.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define GRADOPS_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define GRADOPS_HOST_DEVICE inline
#endif

// An array stays in a GPU's registers only if every loop over it is unrolled.
#ifdef __CUDA_ARCH__
#define GRADOPS_DEVICE_UNROLL _Pragma("unroll")
#else
#define GRADOPS_DEVICE_UNROLL
#endif

namespace torch_gradops {

// The element types that kernels compute on. The 16-bit ones accumulate in float32.
enum class Dtype : uint8_t { kFloat32, kFloat64, kFloat16, kBFloat16, kUInt8 };

constexpr int element_bytes(Dtype dtype) {
  if (dtype == Dtype::kUInt8) return 1;
  return dtype == Dtype::kFloat64 ? 8 : dtype == Dtype::kFloat32 ? 4 : 2;
}

template <typename T>
using Accumulator = std::conditional_t<std::is_same_v<T, double>, double, float>;

// A run of pixels along an axis.
struct Span {
  int first;
  int count;

  GRADOPS_HOST_DEVICE int end() const { return first + count; }
};

template <typename T>
GRADOPS_HOST_DEVICE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
GRADOPS_HOST_DEVICE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace torch_gradops
