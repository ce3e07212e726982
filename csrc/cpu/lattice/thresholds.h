// Where the lattice's CPU kernels change method.
#pragma once

#include "core/common/cache.h"

namespace torch_gradops::lattice {

// Splat and slice ask for the vertices' rows this many points ahead.
inline constexpr int kPointsAhead = 6;

// Building asks for a table's slots this many vertices ahead.
inline constexpr int kVerticesAhead = 12;

// A thread splats this much of the values while they are still in its cache.
inline constexpr int64_t kChunkBytesPerThread = kCoreCacheBytes / 4;

// The blur prefetches if the vertices' rows take more than this.
inline constexpr size_t kPrefetchedBlurBytes = kCoreCacheBytes / 2;

// Past this, repeated blurs first trace the chains of neighbours, and then follow them in place.
inline constexpr size_t kChainedBlurBytes = kSharedCacheBytes / 2;

}  // namespace torch_gradops::lattice
