// Where the resizes' CPU kernels change method.
#pragma once

#include "core/common/cache.h"

namespace torch_gradops::resizing {

// A tile has this many elements along a row, so that its lines stay in L1.
inline constexpr int64_t kTileElements = 4096;

// And this many rows, which repay planning its columns.
inline constexpr int64_t kTileRows = 256;

// A nearest resize plans shuffles for at least this many rows.
inline constexpr int64_t kFewestPlannedRows = 8;

// And for rows whose plan fits the cache.
inline constexpr int64_t kLongestPlannedRowBytes = kCoreCacheBytes;

// A thin plane of at most this many pixels is copied through one table.
inline constexpr int64_t kLargestTabledPlane = 1 << 16;

}  // namespace torch_gradops::resizing
