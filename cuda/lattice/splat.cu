// Splat and blur on CUDA, with a thread for every four channels of a row.
//
// Splat gathers over the entries sorted by vertex. One vertex can own a whole flat background, so
// the sorted entries are first summed in aligned pieces of 32, 32^2 and so on, wherever a piece has
// one owner. A vertex then adds at most 62 terms per level, and no table of long rows is needed.
#include "../common/elements.cuh"
#include "../common/launch.cuh"
#include "core/common/divider.h"
#include "core/lattice/jobs.h"
#include "tile.cuh"

namespace torch_gradops::lattice {
namespace {

using namespace cuda;

constexpr int kPieceBits = 5, kPiece = 1 << kPieceBits;
constexpr int kMostLevels = 6;  // 32^7 is past the limit on entries

template <typename Real>
__global__ void __launch_bounds__(kThreads)
    copy_to_rows(const __grid_constant__ Tiling tiling, const Field from, const Field to) {
  const PointTile<Real> tile(tiling);
  tile.for_each_value(from, [](Real& held, const Real& memory) { held = memory; });
  __syncthreads();
  tile.store(to);
}

template <typename Real>
struct Gather {
  Term term;
  const Real* values;  // [batch * points, pitch]
  int64_t pitch;
  int entries, parts;
  Divider points, corners;
  int levels;
  Real* sums[kMostLevels + 1];  // level l, from 1, is [entries / 32^l, pitch]

  __device__ int entry_at(int place) const {
    return std::min<unsigned>(term.graph.order[place], entries - 1);
  }

  // Adds items [begin, end) of a level, where level 0 is the sorted entries.
  __device__ void add(Quad<Real>& sum, int level, int begin, int end, int64_t channel) const {
    if (level > 0) {
#pragma unroll 4
      for (int i = begin; i < end; ++i)
        add_scaled(sum, Real{1}, load<4>(sums[level] + i * pitch + channel));
      return;
    }
#pragma unroll 4
    for (int place = begin; place < end; ++place) {
      const int entry = entry_at(place);
      const auto [part, point] = points.split(entry);
      const int64_t row = corners.split(part).quotient * points.divisor() + point;
      add_scaled(sum, static_cast<const Real*>(term.weights)[entry],
                 load<4>(values + row * pitch + channel));
    }
  }

  // Every remainder reads all of the values. Dealing the blocks out to the remainders in turn makes
  // them read the same region at about the same time, while it is in L2.
  __device__ int64_t dealt_thread() const {
    const int64_t block = blockIdx.x % parts * (gridDim.x / parts) + blockIdx.x / parts;
    return block * kThreads + threadIdx.x;
  }
  Grid dealt_grid(int64_t rows) const {
    return {round_up<int64_t>(ceil_div<int64_t>(rows * pitch / 4, kThreads), parts)};
  }
};

template <typename Real>
__global__ void sum_pieces(const __grid_constant__ Gather<Real> gather, int level) {
  const int64_t at = 4 * gather.dealt_thread(), piece = at / gather.pitch;
  const int bits = level * kPieceBits;
  if (piece >= gather.entries >> bits) return;
  const int* vertices = gather.term.graph.vertices;
  if (vertices[gather.entry_at(piece << bits)] !=
      vertices[gather.entry_at(((piece + 1) << bits) - 1)])
    return;
  Quad<Real> sum{};
  gather.add(sum, level - 1, piece * kPiece, (piece + 1) * kPiece, at % gather.pitch);
  store(gather.sums[level] + at, sum);
}

template <typename Real>
__global__ void sum_vertices(const __grid_constant__ Gather<Real> gather) {
  const Graph& graph = gather.term.graph;
  const int64_t at = 4 * gather.dealt_thread(), vertex = at / gather.pitch,
                channel = at % gather.pitch;
  if (vertex > graph.count) return;
  Quad<Real> sum{};
  if (vertex < graph.count) {
    int64_t begin = std::min<unsigned>(graph.starts[vertex], gather.entries);
    int64_t end = std::min<unsigned>(graph.starts[vertex + 1], gather.entries);
    for (int level = 0;; ++level) {
      const int64_t first_piece = ceil_div<int64_t>(begin, kPiece), end_piece = end / kPiece;
      const bool last = level == gather.levels || first_piece >= end_piece;
      gather.add(sum, level, begin, last ? end : first_piece * kPiece, channel);
      if (last) break;
      gather.add(sum, level, end_piece * kPiece, end, channel);
      begin = first_piece;
      end = end_piece;
    }
  }
  store(static_cast<Real*>(gather.term.rows) + at, sum);
}

template <typename Real>
__global__ void blur(const __grid_constant__ Blur job) {
  const int64_t pitch = job.shape.pitch(), at = 4 * global_thread();
  const int64_t vertex = at / pitch, channel = at % pitch;
  if (vertex > job.graph.count) return;
  const Real* __restrict__ in = static_cast<const Real*>(job.input);
  Quad<Real> sum{};
  if (vertex < job.graph.count) {
    const int* neighbors = job.graph.neighbors + job.axis * job.graph.axis_stride + 2 * vertex;
    sum = load<4>(in + at);
    add_scaled(sum, Real{0.5}, load<4>(in + job.graph.row_of(neighbors[0]) * pitch + channel));
    add_scaled(sum, Real{0.5}, load<4>(in + job.graph.row_of(neighbors[1]) * pitch + channel));
    const Real* gains = static_cast<const Real*>(job.channel_gains);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      sum[i] *= static_cast<Real>(job.gain) * (gains ? gains[channel + i] : 1);
  }
  store(static_cast<Real*>(job.output) + at, sum);
}

template <typename Real>
void splat(const backend::Cuda& gpu, const Splat& job) {
  const Shape& shape = job.shape;
  const int64_t pitch = shape.pitch();
  Field rows = job.values;
  if (rows.point_stride != pitch || address(rows.data) % 16 != 0) {
    rows = {job.scratch->take<Real>(pitch * shape.batch * shape.points), pitch * shape.points, 1,
            pitch};
    const Tiling tiling(shape, sizeof(Real), false);
    launch(gpu, tiling.grid, copy_to_rows<Real>, tiling, job.values, rows);
  }
  for (int i = 0; i < job.terms.count; ++i) {
    const Term& term = job.terms.of[i];
    const int parts = shape.batch * term.graph.corners;
    Gather<Real> gather{term,
                        static_cast<const Real*>(rows.data),
                        pitch,
                        parts * shape.points,
                        parts,
                        Divider(shape.points),
                        Divider(term.graph.corners),
                        0,
                        {}};
    // No vertex has more entries than there are points, and a last level of 256 is cheaper than a
    // launch.
    for (int most = shape.points; most > (gather.levels == 0 ? 2 : 8) * kPiece; most /= kPiece) {
      const int level = ++gather.levels;
      const int64_t pieces = gather.entries >> (level * kPieceBits);
      gather.sums[level] = job.scratch->take<Real>(pieces * pitch);
      launch(gpu, gather.dealt_grid(pieces), sum_pieces<Real>, gather, level);
    }
    launch(gpu, gather.dealt_grid(term.graph.count + int64_t{1}), sum_vertices<Real>, gather);
  }
}

}  // namespace

void run(const backend::Cuda& gpu, const Splat& job) {
  with_real(job.shape.dtype,
            [&]<typename Real>(std::type_identity<Real>) { splat<Real>(gpu, job); });
}

void run(const backend::Cuda& gpu, const Blur& job) {
  const Grid grid = Grid::covering((job.graph.count + int64_t{1}) * job.shape.pitch() / 4);
  with_real(job.shape.dtype,
            [&]<typename Real>(std::type_identity<Real>) { launch(gpu, grid, blur<Real>, job); });
}

}  // namespace torch_gradops::lattice
