// The lattice's blur on the CPU: from one buffer to another, or in place along traced chains. Both
// give the same bits.
#include "cpu/common/parallel.h"
#include "cpu/common/target.h"
#include "cpu/lattice/thresholds.h"
#include "cpu/lattice/tiles.h"

namespace torch_gradops::lattice {
namespace {

using namespace cpu;

// How many rows to ask for in advance: enough to cover a trip to memory.
int64_t rows_ahead(int64_t pitch) { return std::max<int64_t>(1024 / (pitch + 8), 4); }

template <typename Piece, typename Real = typename Piece::Real>
GRADOPS_INLINE inline Piece blurred(const Piece& back, const Piece& here, const Piece& on,
                                    const Real* gains) {
  return (here + (back + on) * Real{0.5}) * Piece::load(gains);
}

template <typename Piece, typename Real = typename Piece::Real>
void blur_vertices(const Blur& job, const Real* gains, int64_t begin, int64_t end) {
  const Graph graph = job.graph;
  const int64_t pitch = Piece::pitch(job.shape.pitch());
  const int64_t ahead = rows_ahead(pitch);
  const int* neighbors = graph.neighbors + job.axis * graph.axis_stride;
  const Real* in = static_cast<const Real*>(job.input);
  Real* out = static_cast<Real*>(job.output);
  const auto neighbor = [=](int64_t vertex, int side) {
    return in + graph.row_of(neighbors[2 * vertex + side]) * pitch;
  };
  // The processor itself looks far enough ahead for the shortest rows, and for those in cache.
  const bool looks_ahead = pitch > 4 && graph.count * pitch * sizeof(Real) > kPrefetchedBlurBytes;
  const auto make = [=](int64_t vertex) GRADOPS_INLINE {
    if (looks_ahead) {
      prefetch_row(neighbor(std::min(vertex + ahead, end - 1), 0), pitch);
      prefetch_row(neighbor(std::min(vertex + ahead, end - 1), 1), pitch);
    }
    const Real *back = neighbor(vertex, 0), *on = neighbor(vertex, 1);
    for (int64_t c = 0, at = vertex * pitch; c < pitch; c += Piece::kWidth) {
      blurred(Piece::load(back + c), Piece::load(in + at + c), Piece::load(on + c), gains + c)
          .store(out + at + c);
    }
  };
  constexpr int kPerLine = Piece::kWidth * sizeof(Real) <= 16 ? 16 / Piece::kWidth : 1;
  int64_t vertex = begin;
  for (; vertex + kPerLine <= end; vertex += kPerLine) {
    prefetch_after(neighbors + 2 * vertex);
    prefetch_after(in + vertex * pitch);
    prefetch_after(out + vertex * pitch);
    GRADOPS_UNROLL
    for (int i = 0; i < kPerLine; ++i) make(vertex + i);
  }
  for (; kPerLine > 1 && vertex < end; ++vertex) make(vertex);
}

// Takes the chains that start in [begin, end) of the list.
template <typename Piece, typename Real = typename Piece::Real>
void blur_chains(const Blur& job, const Real* gains, int64_t begin, int64_t end) {
  const int64_t pitch = Piece::pitch(job.shape.pitch()), zero_row = job.graph.count;
  const int* list = job.chains + job.axis * chain_room(zero_row) + 1;
  const int64_t length = list[-1], ahead = rows_ahead(pitch);
  while (list[begin] != zero_row) ++begin;
  while (list[end] != zero_row) ++end;
  Real* rows = static_cast<Real*>(job.output);
  // The last row as it was before its blur, and a place for what the separators would write.
  const Buffer<Real> spare(2 * pitch);
  Real *back = spare.data(), *discarded = back + pitch;
  std::fill_n(back, pitch, Real{0});
  for (int64_t at = begin + 1; at < end; ++at) {
    prefetch_row(rows + list[std::min(at + ahead, length - 1)] * pitch, pitch);
    const Real *here = rows + list[at] * pitch, *on = rows + list[at + 1] * pitch;
    Real* const targets[] = {rows + list[at] * pitch, discarded};
    Real* out = targets[list[at] == zero_row];
    for (int64_t c = 0; c < pitch; c += Piece::kWidth) {
      const Piece old = Piece::load(here + c);
      blurred(Piece::load(back + c), old, Piece::load(on + c), gains + c).store(out + c);
      old.store(back + c);
    }
  }
}

template <typename Piece>
void blur(const Blur& job) {
  using Real = typename Piece::Real;
  const int64_t count = job.graph.count, pitch = job.shape.pitch();
  const Buffer<Real> gains(pitch);
  const auto* factors = static_cast<const Real*>(job.channel_gains);
  for (int64_t c = 0; c < pitch; ++c) gains[c] = job.gain * (factors ? factors[c] : 1);
  std::fill_n(static_cast<Real*>(job.output) + count * pitch, pitch, Real{0});
  const int64_t items = job.chains ? job.chains[job.axis * chain_room(count)] - 1 : count;
  parallel_for(items, threads_for(count * (pitch + 8)), [&](int64_t begin, int64_t end) {
    (job.chains ? blur_chains<Piece> : blur_vertices<Piece>)(job, gains.data(), begin, end);
  });
}

}  // namespace

void run(cpu::Target, const Blur& job) {
  with_row_piece(job.shape, [&]<typename Piece>(std::type_identity<Piece>) { blur<Piece>(job); });
}

void run(cpu::Target, const TraceChains& job) {
  const Graph graph = job.graph;
  const int zero_row = graph.count;
  parallel_for(
      graph.corners, threads_for(64 * int64_t{graph.count}), [&](int64_t begin, int64_t end) {
        for (int64_t axis = begin; axis < end; ++axis) {
          const int* neighbors = graph.neighbors + axis * graph.axis_stride;
          int* const list = job.chains + axis * chain_room(zero_row) + 1;
          // A blur scales every vertex on its last axis.
          const bool lone_too = axis == (job.reverse ? 0 : graph.corners - 1);
          int length = 0, listed = 0;
          list[length++] = zero_row;
          for (int64_t head = 0; head < zero_row && listed < zero_row; ++head) {
            if ((neighbors[2 * head] >= 0) | (neighbors[2 * head + 1] < 0 && !lone_too)) continue;
            for (int64_t vertex = head; vertex != zero_row && listed < zero_row; ++listed) {
              list[length++] = static_cast<int>(vertex);
              vertex = graph.row_of(neighbors[2 * vertex + 1]);
            }
            list[length++] = zero_row;
          }
          list[-1] = length;
        }
      });
}

}  // namespace torch_gradops::lattice
