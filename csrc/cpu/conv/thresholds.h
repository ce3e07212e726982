// Where convolution's CPU kernels change method. `make bench FAMILY=conv` and
// `python -m benchmarks.sweep conv` time both sides of each. ops/conv/route.cpp chooses the kernel.
#pragma once

#include "core/common/cache.h"

namespace torch_gradops::conv {

// A strip spans about this many columns, so that its rows of one vector of channels fit L1.
inline constexpr int kStripColumns = 256;

// A thread holds at most this much of the source. Past it, loading a row again is quicker.
inline constexpr int64_t kMostHeldBytes = 2 * kCoreCacheBytes;

// A planar image of fewer pixels is transposed whole. At 1024, the planes that are transposed
// together all share a set of L1, and 32x32 layers ran at 0.86 to 0.94 of oneDNN's speed.
inline constexpr int64_t kSmallPlanePixels = 1024;

// How many vectors of channels a depthwise chunk has: interleaved pixels are read in long
// stretches, a transposed copy must fit the cache, and planes are read a few at a time.
inline constexpr int kInterleavedVectors = 16, kCopiedVectors = 3, kPlanarVectors = 1;

// A depthwise filter that reads each pixel of a row at most this often is bound by memory, and does
// not repay a copy of the rows.
inline constexpr int kMostReadsInPlace = 3;

}  // namespace torch_gradops::conv
