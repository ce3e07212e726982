// Where max pooling's CPU kernels change method. Each figure is the time under another value, as a
// multiple of that under this one. core/common/cache.h has the method.
#pragma once

#include "core/common/cache.h"

namespace torch_gradops::pool {

// From this many channels on, a pixel is scanned on its own even where windows could slide. 3x3 at
// stride 2, which cannot: 4.8 for 4 channels and 8.9 for 8 if they are gathered.
inline constexpr int kFewestChannels = 6;

// A row with fewer outputs is made one number at a time. Rows of 4: 1.00 if they are not. Rows of
// 16: 6.0 if they are.
inline constexpr int kFewestLanes = 10;

// Narrow pixels go through a row in pieces of about this many, whose columns stay in L1. Rows of
// 8192: 1.10 at 128, 0.99 at 8192.
inline constexpr int kPieceElements = 512;

// Vectors of windows slide over at most this many taps, or a quarter as many at stride 2. There, 31
// taps take 1.8 if they slide.
inline constexpr int kMostSlidingTaps = 64;

// What a row costs before its pixels do, for `repays_turning`. 8x256x14x14: 11 at 0, 1.00 at 12.
inline constexpr int kThinRowCost = 3;

// LongMaximum takes as long for each input element as this many comparisons of whole vectors. On
// 1x8x512x512: 1.48 for 15x15 with it, 4.4 for 63x63 without.
inline constexpr double kComparisonsPerLongElement = 3;

}  // namespace torch_gradops::pool
