// Where convolution's CPU kernels change method. Each figure is the time under another value, as a
// multiple of that under this one. core/common/cache.h has the method.
#pragma once

#include "core/common/cache.h"

namespace torch_gradops::conv {

// A strip spans about this many columns, so that its rows of one vector of channels fit L1.
// Depthwise 7x7 on 1x32x64x2048: 1.05 at 64, 1.01 at 1024.
inline constexpr int kStripColumns = 256;

// A thread holds at most this much of the source, and past it loads rows again. Depthwise 5x5x5 on
// 1x16x24x96x96: 1.00 at a quarter, 0.90 at four times the scratch.
inline constexpr int64_t kMostHeldBytes = 2 * kCoreCacheBytes;

// A planar image of fewer pixels is transposed whole. At 1024 its planes all share a set of L1.
// Depthwise 3x3: 1.51 on 14x14 if it is not, 1.17 on 32x32 if it is.
inline constexpr int64_t kSmallPlanePixels = 1024;

// The vectors of channels in a depthwise chunk. Interleaved pixels are read in long stretches: 1.14
// at 4 and 0.93 at 32, on 4x512x28x28.
inline constexpr int kInterleavedVectors = 16;

// A transposed copy must fit the cache up to kSmallPlanePixels: 1.22 at 1 and 0.84 at 12, on
// 8x256x14x14.
inline constexpr int kCopiedVectors = 3;

// Planes are read a few at a time: 1.18 at 3, on 4x144x56x56.
inline constexpr int kPlanarVectors = 1;

// A depthwise filter that reads each pixel of a row at most this often does not repay a copy of the
// rows. On 56x56: 1.40 for 3x3 with a copy, 1.17 for 7x7 without.
inline constexpr int kMostReadsInPlace = 3;

}  // namespace torch_gradops::conv
