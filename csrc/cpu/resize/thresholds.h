// Where the resizes' CPU kernels change method. Each figure is the time under another value, as a
// multiple of that under this one. core/common/cache.h has the method.
#pragma once

#include "core/common/cache.h"

namespace torch_gradops::resizing {

// A tile has this many elements along a row, so that its lines stay in L1. Doubling 1x3x128x8192:
// 1.04 at 512, 0.99 at 32768.
inline constexpr int64_t kTileElements = 4096;

// And this many rows, which repay planning its columns. The same call: 1.48 at 16, 1.06 at 4096.
inline constexpr int64_t kTileRows = 256;

// A nearest resize plans shuffles for at least this many rows. Rows of 4096: 2.5 for two with a
// plan, 1.07 for 32 without.
inline constexpr int64_t kFewestPlannedRows = 8;

// And for rows whose plan fits the cache. 16 rows of 400 kB are too few for it: 0.72 without.
inline constexpr int64_t kLongestPlannedRowBytes = kCoreCacheBytes;

// A thin plane of at most this many pixels is copied through one table. Doubling 16x256x7x7: 2.0
// without.
inline constexpr int64_t kLargestTabledPlane = 1 << 16;

}  // namespace torch_gradops::resizing
