// The nearest-neighbour resize on CUDA: a copy, so it moves bytes and knows no types.
#include "../common/elements.cuh"
#include "../common/launch.cuh"
#include "core/resize/jobs.h"

namespace torch_gradops::resizing {
namespace {

using namespace cuda;

constexpr int kRows = 8;

// A thread finds the sources of one pack of units, then makes that pack in kRows rows. Rows are
// numbered through all planes.
template <typename Unit, int kPack>
__global__ void __launch_bounds__(kThreads) copy_nearest(const Nearest job, int64_t packs) {
  const int64_t per_pixel = job.pixel_bytes / sizeof(Unit), rows = job.rows();
  const int64_t first_row = global_thread() / packs * kRows, pack = global_thread() % packs;
  if (first_row >= rows) return;

  int64_t sources[kPack];
  int column = pack * kPack / per_pixel;
  int64_t unit = pack * kPack - column * per_pixel;
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    sources[i] = job.x.nearest(column) * per_pixel + unit;
    if (++unit == per_pixel) unit = 0, ++column;
  }

  const int64_t in_pitch = job.x.sources * per_pixel;
  int y = first_row % job.y.targets;
  int64_t plane = first_row / job.y.targets, source_plane = job.source_plane(plane);
  const Unit* __restrict__ input = static_cast<const Unit*>(job.input);
  // All loads are in flight before the first store.
  Pack<Unit, kPack> values[kRows] = {};
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (first_row + r >= rows) break;
    const Unit* row = input + (source_plane * job.y.sources + job.y.nearest(y)) * in_pitch;
#pragma unroll
    for (int i = 0; i < kPack; ++i) values[r][i] = row[sources[i]];
    if (++y == job.y.targets) y = 0, source_plane = job.source_plane(++plane);
  }
  Unit* __restrict__ out = static_cast<Unit*>(job.output) + (first_row * packs + pack) * kPack;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (first_row + r < rows) store(out + r * packs * kPack, values[r]);
  }
}

template <typename Unit, int kPack>
bool try_pack(const backend::Cuda& gpu, const Nearest& job) {
  constexpr int64_t kBytes = sizeof(Unit) * kPack;
  const int64_t row_bytes = job.x.targets * job.pixel_bytes;
  if ((row_bytes | address(job.output)) % kBytes != 0) return false;
  const int64_t packs = row_bytes / kBytes;
  const int64_t threads = ceil_div<int64_t>(job.rows(), kRows) * packs;
  launch(gpu, Grid::covering(threads), copy_nearest<Unit, kPack>, job, packs);
  return true;
}

}  // namespace

void run(const backend::Cuda& gpu, const Nearest& job) {
  const uint64_t alignment = job.pixel_bytes | address(job.input) | address(job.output);
  with_widest_unit(alignment, [&]<typename Unit>(std::type_identity<Unit>) {
    if (!try_pack<Unit, std::min<int>(16 / sizeof(Unit), 4)>(gpu, job)) try_pack<Unit, 1>(gpu, job);
  });
}

}  // namespace torch_gradops::resizing
