// Where max pooling's CPU kernels change method. `python -m benchmarks.sweep pool` and
// `make bench FAMILY=windows` time both sides of each.
#pragma once

namespace torch_gradops::pool {

// From this many channels on, a pixel fills enough of a vector to be scanned on its own.
inline constexpr int kFewestChannels = 6;

// A row with fewer outputs than this is made one number at a time.
inline constexpr int kFewestLanes = 10;

// Narrow pixels go through a row in pieces of about this many, whose columns stay in L1.
inline constexpr int kPieceElements = 512;

// Past this many taps, a vector of windows reads too much padding at the ends of a row.
inline constexpr int kMostSlidingTaps = 64;

// What a row costs before its pixels do, for `repays_turning`.
inline constexpr int kThinRowCost = 3;

// LongMaximum takes as long for each input element as this many comparisons of whole vectors.
inline constexpr double kComparisonsPerLongElement = 3;

}  // namespace torch_gradops::pool
