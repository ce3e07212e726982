// Where slicing's CPU kernels change method.
#pragma once

#include <cstdint>

namespace torch_gradops::slice {

// Copies ask for memory this far ahead.
inline constexpr int64_t kLeadBytes = 2048;

// A pattern that repeats within this many elements becomes a planned shuffle.
inline constexpr int64_t kLongestPeriod = 256;

// A smaller copy does not repay the plan.
inline constexpr int64_t kFewestPlannedBytes = 8192;

}  // namespace torch_gradops::slice
