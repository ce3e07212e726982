// How the separable CUDA kernel cuts an image into tiles.
#pragma once

#include <algorithm>
#include <optional>

#include "../common/launch.cuh"
#include "core/common/divider.h"
#include "core/resize/jobs.h"

namespace torch_gradops::resizing {

// A block owns one tile position and visits it in many planes, so that it evaluates its bands once.
// Each step covers `planes` planes; a line is one output row of one of them.
struct Tiling {
  Divider rows;      // output rows, a multiple of the rows that one thread makes
  int columns;       // output columns
  Divider channels;  // all of `inner`, or a slice of it
  int planes;
  int tiles_y, tiles_x, tiles_c;
  int plane_taps, row_taps, column_taps;  // room in the weight tables
  int pitch;                              // accumulators in a half-done line
  Divider input_packs;                    // loads along a line
  Divider output_packs;                   // stores along a line
  int64_t plane_stride;                   // planes between a block's steps
  cuda::Grid grid;
};

// The kernel's compile-time shape.
struct TileShape {
  int input_pack, output_pack;  // elements in one load, and in one store
  int thread_rows;
  int real_bytes;
};

namespace tiling {

constexpr int kLineBudget = 4096;     // accumulators for all lines: leaves room for 8 blocks and L1
constexpr int kOutputBudget = 16384;  // outputs in a step
constexpr int kMostColumns = 1024;
constexpr int kFewestColumns = 4;  // below this, neighbouring tiles share most of their input
constexpr int kBlocksPerMultiprocessor = 24;

// The most columns, up to `most`, whose input fits in `room` pixels; at least one.
inline int columns_within(const Band& x, int64_t room, int most) {
  int fits = 1;
  while (fits < most) {
    const int middle = most - (most - fits) / 2;
    x.reach(middle) <= room ? fits = middle : most = middle - 1;
  }
  return fits;
}

// The size of equal parts, each a multiple of `unit` and about `most` or less.
inline int even_part(int64_t total, int64_t most, int unit) {
  return static_cast<int>(round_up<int64_t>(ceil_div(total, ceil_div(total, most)), unit));
}

}  // namespace tiling

// Nothing if even the smallest tile overflows shared memory. No side of a tile much exceeds `most`.
inline std::optional<Tiling> choose_tiling(const Separable& job, const TileShape& shape,
                                           int most = tiling::kMostColumns) {
  using namespace tiling;
  const int64_t height = job.y.outputs(), width = job.x.outputs();
  const int multiprocessors = cuda::multiprocessors();
  const int64_t line_room = kLineBudget / shape.thread_rows;
  // Smaller steps on a small job keep every multiprocessor busy.
  const int64_t output_budget =
      std::clamp<int64_t>(job.planes() * height * width * job.inner / (8 * multiprocessors),
                          cuda::kThreads * shape.thread_rows, kOutputBudget);

  int64_t channels = job.inner;
  const int64_t narrowest = job.x.reach(static_cast<int>(std::min<int64_t>(width, kFewestColumns)));
  for (const int slice : {256, 128, 64, 32}) {
    if (channels > slice && channels * narrowest > line_room) channels = slice;
  }
  const int64_t most_columns = std::clamp<int64_t>(output_budget / shape.thread_rows / channels, 1,
                                                   std::min<int64_t>(width, most));
  const int columns =
      even_part(width, columns_within(job.x, line_room / channels, static_cast<int>(most_columns)),
                channels % shape.output_pack == 0 ? 1 : shape.output_pack);
  // The first load of a line starts early, at an aligned address.
  const int64_t pitch =
      round_up<int64_t>(job.x.reach(columns) * channels + shape.input_pack - 1, shape.input_pack);

  const int64_t lines =
      std::max<int64_t>(
          std::min(kLineBudget / pitch, output_budget / (columns * channels)) / shape.thread_rows,
          1) *
      shape.thread_rows;
  const int rows = even_part(height, std::min<int64_t>({lines, most, 256}), shape.thread_rows);
  // With sides below 2^24, 127 volumes keep a plane number within an int.
  const int64_t planes =
      std::clamp<int64_t>(lines / rows, 1, std::min<int64_t>({job.planes(), most, 127}));
  const int64_t plane_taps = job.z.reach(1), row_taps = job.y.reach(1),
                column_taps = job.x.reach(1);
  const int64_t shared_bytes =
      (planes * (rows * pitch + plane_taps) + rows * row_taps + columns * column_taps) *
          shape.real_bytes +
      (planes + rows + columns) * int64_t{sizeof(Span)};
  if (shared_bytes > cuda::kSharedBytesLimit)
    return most > 1 ? choose_tiling(job, shape, most / 2) : std::nullopt;

  Tiling tiles{.rows = Divider(rows),
               .columns = columns,
               .channels = Divider(static_cast<int>(channels)),
               .planes = static_cast<int>(planes),
               .tiles_y = static_cast<int>(ceil_div<int64_t>(height, rows)),
               .tiles_x = static_cast<int>(ceil_div<int64_t>(width, columns)),
               .tiles_c = static_cast<int>(ceil_div(job.inner, channels)),
               .plane_taps = static_cast<int>(plane_taps),
               .row_taps = static_cast<int>(row_taps),
               .column_taps = static_cast<int>(column_taps),
               .pitch = static_cast<int>(pitch),
               .input_packs = Divider(static_cast<int>(pitch / shape.input_pack)),
               .output_packs = Divider(static_cast<int>(columns * channels / shape.output_pack)),
               .plane_stride = 0,
               .grid = {}};
  const int64_t positions = int64_t{tiles.tiles_y} * tiles.tiles_x * tiles.tiles_c;
  const int64_t steps = ceil_div(job.planes(), planes);
  const int64_t wanted = ceil_div<int64_t>(kBlocksPerMultiprocessor * multiprocessors, positions);
  const int64_t blocks_per_position = ceil_div(steps, ceil_div(steps, wanted));
  tiles.plane_stride = blocks_per_position * planes;
  tiles.grid = {positions * blocks_per_position, cuda::kThreads, shared_bytes};
  return tiles;
}

}  // namespace torch_gradops::resizing
