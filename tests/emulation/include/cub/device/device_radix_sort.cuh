#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub::DeviceRadixSort {

inline cudaError_t SortPairs(void* scratch, size_t&, const int* keys, int* sorted_keys,
                             const int* values, int* sorted_values, int count, int begin_bit,
                             int end_bit, cudaStream_t) {
  if (scratch == nullptr) return cudaSuccess;
  std::vector<int> places(count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {},
                           [&](int i) { return keys[i] % (int64_t{1} << end_bit) >> begin_bit; });
  for (int i = 0; i < count; ++i)
    sorted_keys[i] = keys[places[i]], sorted_values[i] = values[places[i]];
  return cudaSuccess;
}

}  // namespace cub::DeviceRadixSort
