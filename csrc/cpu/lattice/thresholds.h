// Where the lattice's CPU kernels change method. Each figure is the time under another value, as a
// multiple of that under this one. core/common/cache.h has the method.
#pragma once

#include "core/common/cache.h"

namespace torch_gradops::lattice {

// Splat and slice ask for the vertices' rows this many points ahead. `dense_crf` with 21 labels on
// 512x512, as below: 1.11 at 0, 0.89 at 24.
inline constexpr int kPointsAhead = 6;

// Building asks for a table's slots this many vertices ahead. The build alone: 1.15 at 0, 0.98 at
// 48.
inline constexpr int kVerticesAhead = 12;

// A thread splats this much of the values while they are still in its cache: 1.06 at 32 KiB, 1.01
// at 4 MiB.
inline constexpr int64_t kChunkBytesPerThread = kCoreCacheBytes / 4;

// The blur prefetches if the vertices' rows take more than this: 0.98 if it never does.
inline constexpr size_t kPrefetchedBlurBytes = kCoreCacheBytes / 2;

// Past this, repeated blurs trace the chains of neighbours once, and then follow them: 0.94 if they
// never do.
inline constexpr size_t kChainedBlurBytes = kSharedCacheBytes / 2;

}  // namespace torch_gradops::lattice
