// The one model of a processor's caches that every threshold rests on. It is a little below what
// current server cores have: the AMD EPYC that the thresholds were timed on has 1 MiB and 32 MiB.
//
// Each family's thresholds.h gives figures from two of its cores, with AVX-512 and in float32. One
// constant was changed at a time, and the values took turns in one process. Differences of under a
// tenth are within the noise.
#pragma once

#include <cstdint>

namespace torch_gradops {

// L2, which a core has to itself.
inline constexpr int64_t kCoreCacheBytes = int64_t{1} << 20;

// What a call can count on of L3, which it shares. Data past this comes from memory.
inline constexpr int64_t kSharedCacheBytes = int64_t{8} << 20;

}  // namespace torch_gradops
