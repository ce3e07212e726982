// Element types on the device, alone and in packs that move in one access.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "core/common/portable.h"

namespace torch_gradops::cuda {

// Calls body(std::type_identity<T>) for a floating type.
template <typename Body>
void with_floating_type(Dtype dtype, const Body& body) {
  if (dtype == Dtype::kFloat32) return body(std::type_identity<float>{});
  if (dtype == Dtype::kFloat64) return body(std::type_identity<double>{});
  if (dtype == Dtype::kFloat16) return body(std::type_identity<__half>{});
  return body(std::type_identity<__nv_bfloat16>{});
}

// Calls body(std::type_identity<T>) for the widest type whose size divides `bytes`.
template <typename Body>
void with_widest_unit(uint64_t bytes, const Body& body) {
  if (bytes % 16 == 0) return body(std::type_identity<uint4>{});
  if (bytes % 8 == 0) return body(std::type_identity<uint64_t>{});
  if (bytes % 4 == 0) return body(std::type_identity<uint32_t>{});
  if (bytes % 2 == 0) return body(std::type_identity<uint16_t>{});
  return body(std::type_identity<uint8_t>{});
}

template <typename T, int kCount>
struct alignas(sizeof(T) * kCount > 16 ? 16 : sizeof(T) * kCount) Pack {
  T values[kCount];

  __device__ __forceinline__ T& operator[](int index) { return values[index]; }
  __device__ __forceinline__ const T& operator[](int index) const { return values[index]; }
};

template <int kCount, typename T>
__device__ __forceinline__ Pack<T, kCount> load(const T* from) {
  return *reinterpret_cast<const Pack<T, kCount>*>(from);
}

template <int kCount, typename T>
__device__ __forceinline__ void store(T* to, const Pack<T, kCount>& pack) {
  *reinterpret_cast<Pack<T, kCount>*>(to) = pack;
}

template <typename To, typename From, int kCount>
__device__ __forceinline__ Pack<To, kCount> convert(const Pack<From, kCount>& from) {
  Pack<To, kCount> to;
#pragma unroll
  for (int i = 0; i < kCount; ++i) to[i] = static_cast<To>(from[i]);
  return to;
}

// sum += weight * values
template <typename Real, typename T, int kCount>
__device__ __forceinline__ void add_scaled(Pack<Real, kCount>& sum, Real weight,
                                           const Pack<T, kCount>& values) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) sum[i] = std::fma(weight, static_cast<Real>(values[i]), sum[i]);
}

// Returns sum + weight * value, where a weight of zero does not turn an infinity into NaN.
template <typename Real>
__device__ __forceinline__ Real add_tap(Real sum, Real weight, Real value) {
  return weight != 0 ? std::fma(weight, value, sum) : sum;
}

inline uint64_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace torch_gradops::cuda
