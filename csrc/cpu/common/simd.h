// Vectors of accumulators, loaded from and stored to any element type.
#pragma once

#include <ATen/cpu/vec/vec.h>

#include <array>
#include <cmath>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "core/common/portable.h"

#define GRADOPS_INLINE __attribute__((always_inline))
#define GRADOPS_UNROLL _Pragma("GCC unroll 32")

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// Holds accumulators for elements of type T.
template <typename T>
using Vec = at::vec::Vectorized<Accumulator<T>>;

template <typename T>
inline constexpr int kLanes = Vec<T>::size();

// Calls body(std::type_identity<T>) for a floating type.
template <typename Body>
void with_floating_type(Dtype dtype, const Body& body) {
  if (dtype == Dtype::kFloat32) return body(std::type_identity<float>{});
  if (dtype == Dtype::kFloat64) return body(std::type_identity<double>{});
  if (dtype == Dtype::kFloat16) return body(std::type_identity<c10::Half>{});
  return body(std::type_identity<c10::BFloat16>{});
}

// Rounds as at::vec::fmadd does, so that scalar and vector paths give the same bits.
template <typename Real>
GRADOPS_INLINE inline Real multiply_add(Real a, Real b, Real c) {
#if defined(__FMA__) || defined(__aarch64__)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

// Returns `otherwise`, except in the lanes where a equals b, which keep that value.
template <typename V>
GRADOPS_INLINE inline V unless_equal(const V& otherwise, const V& a, const V& b) {
#if defined(CPU_CAPABILITY_AVX512)
  // at::vec turns the mask into a vector and back.
  if constexpr (std::is_same_v<typename V::value_type, float>)
    return _mm512_mask_mov_ps(otherwise, _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ), a);
#endif
  return V::blendv(otherwise, a, a == b);
}

// Stands for "every lane" where a lane count is expected.
struct Full {};

template <typename T>
GRADOPS_INLINE inline Vec<T> load_vec(const T* from, Full = {}) {
  if constexpr (std::is_floating_point_v<T>) {
    return Vec<T>::loadu(from);
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    std::array<float, kLanes<T>> values;
    for (int lane = 0; lane < kLanes<T>; ++lane) values[lane] = from[lane];
    return Vec<T>::loadu(values.data());
  } else {
    Vec<T> values;
    if constexpr (std::is_same_v<T, c10::Half>) {
      at::vec::load_fp32_from_fp16(from, values);
    } else {
      at::vec::load_fp32_from_bf16(from, values);
    }
    return values;
  }
}

#if defined(CPU_CAPABILITY_AVX2)
// at::vec takes partial AVX2 vectors through memory, which stalls the load that follows.
GRADOPS_INLINE inline __m256i first_lanes(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// Reads `count` elements and leaves the other lanes zero.
template <typename T>
GRADOPS_INLINE inline Vec<T> load_vec(const T* from, int count) {
#if defined(CPU_CAPABILITY_AVX512)
  if constexpr (std::is_floating_point_v<T>) return Vec<T>::loadu(from, count);
  if constexpr (sizeof(T) == 2) {
    const __m256i bits = _mm256_maskz_loadu_epi16((1u << count) - 1, from);
    return load_vec(reinterpret_cast<const T*>(&bits));
  }
#elif defined(CPU_CAPABILITY_AVX2)
  if constexpr (std::is_same_v<T, float>) return _mm256_maskload_ps(from, first_lanes(count));
#endif
  std::array<T, kLanes<T>> padded{};
  std::memcpy(padded.data(), from, count * sizeof(T));
  return load_vec(padded.data());
}

template <typename T>
GRADOPS_INLINE inline void store_vec(T* to, const Vec<T>& values, int count) {
#if defined(CPU_CAPABILITY_AVX2)
  if constexpr (std::is_same_v<T, float>)
    return _mm256_maskstore_ps(to, first_lanes(count), values);
#endif
  if constexpr (std::is_floating_point_v<T>) {
    values.store(to, count);
  } else {
    at::vec::convert<T>(values).store(to, count);
  }
}

template <typename T>
GRADOPS_INLINE inline void store_vec(T* to, const Vec<T>& values, Full = {}) {
  if constexpr (std::is_floating_point_v<T>) {
    values.store(to);
  } else {
    store_vec(to, values, kLanes<T>);
  }
}

// Covers [begin, count) with calls of body(offset, lanes), where lanes is Full or an int. The last
// vector steps back over its neighbour rather than run short, so the body must be idempotent.
template <typename T, typename Body>
GRADOPS_INLINE inline void for_each_vector(int64_t begin, int64_t count, const Body& body) {
  if (count < kLanes<T>) return body(int64_t{0}, static_cast<int>(count));
  const int64_t last = count - kLanes<T>;
  for (int64_t offset = begin; offset < count; offset += kLanes<T>) {
    body(std::min(offset, last), Full{});
  }
}

// Asks for the memory `bytes` past `at`, so that it arrives while other work goes on.
template <typename T>
GRADOPS_INLINE inline void prefetch_after(const T* at, uintptr_t bytes = 2048) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + bytes));
}

// Zips the vectors: afterwards they hold every lane 0, then every lane 1, and so on.
template <typename V, size_t kCount>
GRADOPS_INLINE inline void interleave(std::array<V, kCount>& vectors) {
  GRADOPS_UNROLL
  for (size_t round = 1; round < kCount; round *= 2) {
    const std::array<V, kCount> before = vectors;
    GRADOPS_UNROLL
    for (size_t i = 0; i < kCount / 2; ++i) {
      std::tie(vectors[2 * i], vectors[2 * i + 1]) =
          at::vec::interleave2(before[i], before[i + kCount / 2]);
    }
  }
}

template <typename V, size_t kCount>
GRADOPS_INLINE inline void deinterleave(std::array<V, kCount>& vectors) {
  GRADOPS_UNROLL
  for (size_t round = 1; round < kCount; round *= 2) {
    const std::array<V, kCount> before = vectors;
    GRADOPS_UNROLL
    for (size_t i = 0; i < kCount / 2; ++i) {
      std::tie(vectors[i], vectors[i + kCount / 2]) =
          at::vec::deinterleave2(before[2 * i], before[2 * i + 1]);
    }
  }
}

// A square of lanes.
template <typename T>
using Block = std::array<Vec<T>, kLanes<T>>;

template <typename T>
GRADOPS_INLINE inline void transpose(Block<T>& block) {
  interleave(block);
}

// Lane i of the result is the sum of the lanes of vector i.
template <typename T>
GRADOPS_INLINE inline Vec<T> sum_each(Block<T>& block) {
  GRADOPS_UNROLL
  for (int count = kLanes<T> / 2; count > 0; count /= 2) {
    GRADOPS_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto [even, odd] = at::vec::deinterleave2(block[2 * i], block[2 * i + 1]);
      block[i] = even + odd;
    }
  }
  return block[0];
}

template <typename T, int kCount>
struct NativeVector {
  typedef T type __attribute__((vector_size(kCount * sizeof(T))));
};

// The compiler's own vector, for widths and operators that at::vec lacks.
template <typename T, int kCount>
using Native = typename NativeVector<T, kCount>::type;

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY
