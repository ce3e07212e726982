// Weighted sums of whole vectors: the arithmetic of every resize on the CPU.
//
// A tap of weight zero is not read, since it would turn an infinity into NaN.
#pragma once

#include "cpu/common/simd.h"
#include "cpu/resize/table.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

template <typename T, int kCount>
using Vectors = std::array<Vec<T>, kCount>;

// Returns make(0), make(1) and so on.
template <typename T, int kCount, typename Make>
GRADOPS_INLINE inline Vectors<T, kCount> make_vectors(const Make& make) {
  Vectors<T, kCount> vectors;
  GRADOPS_UNROLL
  for (int i = 0; i < kCount; ++i) vectors[i] = make(i);
  return vectors;
}

// Returns the sum over k < taps of weights[k] * read(k), in the order of k. `read` gives Vectors.
template <int kCount, typename Real, typename Read>
GRADOPS_INLINE inline Vectors<Real, kCount> sum_taps(const Weights<Real>& weights, int64_t taps,
                                                     const Read& read) {
  using V = Vec<Real>;
  if (weights.interpolates && taps == 2) {
    const Vectors<Real, kCount> a = read(0), b = read(1);
    return make_vectors<Real, kCount>([&](int i) GRADOPS_INLINE {
      return unless_equal(at::vec::fmadd(V(weights[1]), b[i], V(weights[0]) * a[i]), a[i], b[i]);
    });
  }
  auto sums = make_vectors<Real, kCount>([](int) GRADOPS_INLINE { return V(0); });
  for (int64_t k = 0; k < taps; ++k) {
    if (weights[k] == 0) [[unlikely]]
      continue;
    const Vectors<Real, kCount> values = read(k);
    GRADOPS_UNROLL
    for (int i = 0; i < kCount; ++i) sums[i] = at::vec::fmadd(V(weights[k]), values[i], sums[i]);
  }
  return sums;
}

template <typename Out, size_t kCount, typename... Lanes>
GRADOPS_INLINE inline void store_vectors(Out* out, const std::array<Vec<Out>, kCount>& vectors,
                                         Lanes... lanes) {
  GRADOPS_UNROLL
  for (size_t i = 0; i < kCount; ++i) {
    prefetch_after(out + i * kLanes<Out>);
    store_vec(out + i * kLanes<Out>, vectors[i], lanes...);
  }
}

// out[0:count] = the sum over k < taps of weights[k] * source(k)[0:count].
// Sources that are not in cache name how many bytes ahead to prefetch.
template <typename Source, typename Out, typename... Bytes>
GRADOPS_INLINE inline void blend(const Source& source, Weights<Accumulator<Out>> weights,
                                 int64_t taps, int64_t count, Out* out, Bytes... ahead) {
  using V = Vec<Out>;
  const auto read = [=](const auto* from, auto lanes) GRADOPS_INLINE {
    (prefetch_after(from, ahead), ...);
    return load_vec(from, lanes);
  };
  if (taps == 2 && weights[0] != 0 && weights[1] != 0) {
    const auto *first = source(0), *second = source(1);
    const V first_weight(weights[0]), second_weight(weights[1]);
    return for_each_vector<Out>(0, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
      prefetch_after(out + at);
      const V a = read(first + at, lanes), b = read(second + at, lanes);
      const V sum = at::vec::fmadd(second_weight, b, first_weight * a);
      store_vec(out + at, weights.interpolates ? unless_equal(sum, a, b) : sum, lanes);
    });
  }
  weights.interpolates = false;  // which spares the code for two taps
  const auto make = [&]<int kCount>(int64_t at, auto lanes) GRADOPS_INLINE {
    const auto tap = [&](int64_t k) GRADOPS_INLINE {
      return make_vectors<Out, kCount>(
          [&](int i) GRADOPS_INLINE { return read(source(k) + at + i * kLanes<Out>, lanes); });
    };
    store_vectors(out + at, sum_taps<kCount>(weights, taps, tap), lanes);
  };
  int64_t done = 0;
  for (; done + 4 * kLanes<Out> <= count; done += 4 * kLanes<Out>)
    make.template operator()<4>(done, Full{});
  for_each_vector<Out>(done, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
    make.template operator()<1>(at, lanes);
  });
}

// A pixel's taps along one axis, `step` elements apart.
template <typename Real>
struct PixelTaps {
  Weights<Real> weights;
  int count;
  int64_t step;
};

// Both passes at once for one pixel of `count` channels, with the sums of first, then second.
template <typename In, typename Out, typename Real = Accumulator<Out>>
GRADOPS_INLINE inline void blend_twice(const In* in, const PixelTaps<Real>& first,
                                       const PixelTaps<Real>& second, int64_t count, Out* out) {
  const auto make = [&]<int kCount>(int64_t at) GRADOPS_INLINE {
    const auto line = [&](int64_t j) GRADOPS_INLINE {
      return sum_taps<kCount>(first.weights, first.count, [&](int64_t k) GRADOPS_INLINE {
        const In* from = in + at + j * second.step + k * first.step;
        return make_vectors<Out, kCount>([=](int i) GRADOPS_INLINE {
          prefetch_after(from + i * kLanes<Out>);
          return load_vec(from + i * kLanes<Out>);
        });
      });
    };
    store_vectors(out + at, sum_taps<kCount>(second.weights, second.count, line));
  };
  int64_t at = 0;
  for (; at + 4 * kLanes<Out> <= count; at += 4 * kLanes<Out>) make.template operator()<4>(at);
  for (; at < count; at += kLanes<Out>)
    make.template operator()<1>(std::min(at, count - kLanes<Out>));
}

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY
