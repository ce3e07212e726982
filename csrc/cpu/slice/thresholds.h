// Where slicing's CPU kernels change method. Each figure is the time under another value, as a
// multiple of that under this one. core/common/cache.h has the method.
#pragma once

#include <cstdint>

namespace torch_gradops::slice {

// Copies ask for memory this far ahead. Cropping 16x64x128x128: 1.04 at 64, 1.00 at 16384.
inline constexpr int64_t kLeadBytes = 2048;

// A gradient's pattern that repeats within this many bytes becomes a planned shuffle. Every other
// column of 4x64x128x128: 1.21 without.
inline constexpr int64_t kLongestPeriod = 256;

// A smaller gradient does not repay the plan. One of 2 KiB: 1.01 with it.
inline constexpr int64_t kFewestPlannedBytes = 8192;

}  // namespace torch_gradops::slice
