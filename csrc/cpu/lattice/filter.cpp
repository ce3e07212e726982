// Splat and slice on the CPU.
//
// Splat scatters, which needs no sorted entries. Threads take different remainders, which share no
// vertex, so each vertex is summed in the order of its points whatever the thread count.
#include <deque>
#include <span>

#include "cpu/common/parallel.h"
#include "cpu/common/target.h"
#include "cpu/lattice/softmax.h"
#include "cpu/lattice/spills.h"
#include "cpu/lattice/thresholds.h"
#include "cpu/lattice/tiles.h"

namespace torch_gradops::lattice {
namespace {

using namespace cpu;

// From one part of a point's row to the next, in a tile.
template <typename Piece>
constexpr int kSpacing = Piece::kPartLanes * kLanes<typename Piece::Real>;

int64_t threads_for(const Shape& shape, int corners) {
  return cpu::threads_for((shape.pitch() + 8) * shape.batch * shape.points * (corners + 2) / 4);
}

// The rows and weights of one corner of a run of points.
template <typename Real>
struct Corner {
  // The processor itself looks far enough ahead along the shortest rows.
  template <typename Piece>
  GRADOPS_INLINE void prefetch(int64_t point, int64_t c) const {
    if (Piece::kWidth > 4) prefetch_row(rows[point + kPointsAhead] + c, Piece::kWidth);
  }

  std::array<Real*, kRunPoints + kPointsAhead> rows;
  std::array<Real, kRunPoints> weights;  // a copy, since the planes may all share a cache set
  int number;                            // among the corners of all terms
};
template <typename Real>
using Corners = std::span<const Corner<Real>>;

// Looks up some of the terms' corners.
template <typename Piece, bool kWithWeights = true>
class CornerLookup {
  using Real = typename Piece::Real;

 public:
  CornerLookup(const Shape& shape, const Terms& terms)
      : shape_(shape), terms_(terms), corners_(terms.corners()) {}

  // share(corners) picks a range of each term's corners.
  template <typename Share>
  Corners<Real> load(const Tiles<Real>& run, Streams& streams, const Share& share) {
    const int64_t pitch = Piece::pitch(shape_.pitch());
    const int count = run.count();
    size_t loaded = 0;
    for (int index = 0, earlier = 0; index < terms_.count; ++index) {
      const Term term = terms_.of[index];
      const auto [begin, end] = share(term.graph.corners);
      for (int corner = begin; corner < end; ++corner) {
        const int64_t entry =
            (run.image() * term.graph.corners + corner) * shape_.points + run.first();
        Corner<Real>& to = corners_[loaded++];
        to.number = earlier + corner;
        for (int i = 0; i < count; ++i) {
          to.rows[i] = static_cast<Real*>(term.rows) +
                       term.graph.row_of(term.graph.vertices[entry + i]) * pitch;
        }
        std::fill_n(&to.rows[count], kPointsAhead, to.rows[0]);
        const Real* weights = static_cast<const Real*>(term.weights) + entry;
        if (kWithWeights)
          for_each_vector<Real>(0, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
            store_vec(&to.weights[at], load_vec(weights + at, lanes), lanes);
          });
        streams.add(term.graph.vertices + entry);
        streams.add(weights);
      }
      earlier += term.graph.corners;
    }
    return {corners_.data(), loaded};
  }

  Corners<Real> load(const Tiles<Real>& run, Streams& streams) {
    return load(run, streams, [](int corners) { return std::pair(0, corners); });
  }

 private:
  const Shape& shape_;
  const Terms& terms_;
  Buffer<Corner<Real>> corners_;
};

int64_t total_runs(const Shape& shape) { return shape.batch * runs_per_image(shape); }

// Calls visit(tiles) for every run of points, in parallel. Each thread has its own visitor.
template <typename Visitor, typename Job>
void for_each_run(const Job& job, int corners) {
  parallel_for(total_runs(job.shape), threads_for(job.shape, corners),
               [&](int64_t begin, int64_t end) {
                 Tiles<typename Visitor::Real> tiles(job.shape);
                 Visitor visit(job);
                 for (int64_t run = begin; run < end; ++run) {
                   tiles.move_to(run);
                   visit(tiles);
                 }
               });
}

template <typename Piece, int kCount, typename Real = typename Piece::Real>
GRADOPS_INLINE inline void add_to_vertices(Corners<Real> corners, int64_t point, const Real* row,
                                           int64_t pitch, uintptr_t to_next_run) {
  for (int64_t c = 0; c < Piece::pitch(pitch); c += Piece::kWidth) {
    const Real* from = row + c * kLanes<Real>;
    std::array<Piece, kCount> values;
    GRADOPS_UNROLL
    for (int i = 0; i < kCount; ++i)
      values[i] = Piece::load(from + i * Piece::kPartLanes, kSpacing<Piece>);
    for (int part = 0; part < Piece::kParts; ++part) {
      for (int at = 0; at < kCount * Piece::kPartLanes; at += 16)
        prefetch_after(from + part * kSpacing<Piece> + at, to_next_run);
    }
    for (const auto& corner : corners) {
      GRADOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        corner.template prefetch<Piece>(point + i, c);
        Real* vertex = corner.rows[point + i] + c;
        (Piece::load(vertex) + values[i] * corner.weights[point + i]).store(vertex);
      }
    }
  }
}

template <typename Piece, int kCount, typename Real = typename Piece::Real>
GRADOPS_INLINE inline void gather_from_vertices(Corners<Real> corners, int64_t point, Real* row,
                                                int64_t pitch) {
  for (int64_t c = 0; c < Piece::pitch(pitch); c += Piece::kWidth) {
    std::array<Piece, kCount> sums{};
    for (const auto& corner : corners) {
      GRADOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        corner.template prefetch<Piece>(point + i, c);
        sums[i] = sums[i] + Piece::load(corner.rows[point + i] + c) * corner.weights[point + i];
      }
    }
    GRADOPS_UNROLL
    for (int i = 0; i < kCount; ++i)
      sums[i].store(row + c * kLanes<Real> + i * Piece::kPartLanes, kSpacing<Piece>);
  }
}

template <typename Piece, int kCount, typename Real = typename Piece::Real>
GRADOPS_INLINE inline Native<Real, 4> dot_with_vertices(const Corner<Real>& corner, int64_t point,
                                                        const Real* row, int64_t pitch) {
  std::array<Piece, 4> products{};
  for (int64_t c = 0; c < Piece::pitch(pitch); c += Piece::kWidth) {
    GRADOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      corner.template prefetch<Piece>(point + i, c);
      const Piece values =
          Piece::load(row + c * kLanes<Real> + i * Piece::kPartLanes, kSpacing<Piece>);
      products[i] = products[i] + Piece::load(corner.rows[point + i] + c) * values;
    }
  }
  return Piece::sums(products);
}

// Adds runs, held as rows, to the vertices of this thread's share of their images' remainders.
template <typename Piece, typename Real = typename Piece::Real>
void scatter(const Shape& shape, const Terms& terms, const std::deque<Tiles<Real>>& held,
             const Spills<Real>& spills, int64_t begin, int64_t end, int64_t thread,
             int64_t threads) {
  const auto run = [&](int64_t index) -> const Tiles<Real>& { return held[index % held.size()]; };
  const int64_t pitch = shape.pitch(), first_image = run(begin).image();
  const int64_t images = run(end - 1).image() - first_image + 1;
  CornerLookup<Piece> lookup(shape, terms);
  for (int64_t index = begin; index < end; ++index) {
    const Tiles<Real>& tiles = run(index);
    Streams streams;
    const auto mine = lookup.load(tiles, streams, [&](int corners) {
      const auto bound = [&](int64_t share) {
        const int64_t part =
            images * corners * share / threads - (tiles.image() - first_image) * corners;
        return static_cast<int>(std::clamp<int64_t>(part, 0, corners));
      };
      return std::pair(bound(thread), bound(thread + 1));
    });
    if (mine.empty()) continue;
    const uintptr_t to_next_run =
        reinterpret_cast<uintptr_t>(run(std::min(index + 1, end - 1)).tile(0)) -
        reinterpret_cast<uintptr_t>(tiles.tile(0));
    // Neighbours mostly share their vertices, so in a larger group each sum waits for the last.
    tiles.template for_each_row<Piece, 2>(
        streams, [=](int64_t point, const Real* row, auto count) GRADOPS_INLINE {
          add_to_vertices<Piece, count()>(mine, point, row, pitch, to_next_run);
        });
    const int drawn = spills.drawn_point(tiles);
    for (const auto& corner : mine) spills.set_aside(corner.number, index, corner.rows[drawn]);
  }
}

// Splats what a Producer leaves in each run's tiles, as rows. In each round the threads share out
// the points of one chunk to produce, and the remainders of the chunk before to scatter.
template <typename Piece, typename Producer, typename Job>
void splat(const Job& job, const Terms& terms) {
  using Real = typename Piece::Real;
  const Shape& shape = job.shape;
  const int64_t pitch = shape.pitch(), runs = total_runs(shape);
  for (int i = 0; i < terms.count; ++i) {
    const int64_t size = (terms.of[i].graph.count + int64_t{1}) * pitch;
    Real* rows = static_cast<Real*>(terms.of[i].rows);
    parallel_for(size, cpu::threads_for(size / 4),
                 [=](int64_t begin, int64_t end) { std::fill(rows + begin, rows + end, Real{0}); });
  }
  const int corners = terms.corners();
  const int64_t threads = threads_for(shape, corners);
  const int64_t run_bytes = std::min(kRunPoints, shape.points) * (pitch + corners) * sizeof(Real);
  const int64_t chunk = threads * std::clamp<int64_t>(kChunkBytesPerThread / run_bytes, 1, 64);
  const Spills<Real> spills(shape, terms);
  std::deque<Tiles<Real>> held;
  for (int64_t i = 0; i < std::min(2 * chunk, runs); ++i) held.emplace_back(shape);
  for (int64_t first = 0; first < runs + chunk; first += chunk) {
    SharedRange to_produce(first, std::clamp(runs, first, first + chunk), threads);
    parallel_for(threads, threads, [&](int64_t begin, int64_t end) {
      Producer produce{job};
      for (int64_t thread = begin; thread < end; ++thread) {
        if (first > 0)
          scatter<Piece>(shape, terms, held, spills, first - chunk, std::min(first, runs), thread,
                         threads);
        to_produce.work_as(thread, [&](int64_t run) {
          Tiles<Real>& tiles = held[run % held.size()];
          tiles.move_to(run);
          produce(tiles);
        });
      }
    });
  }
  spills.add_back();
}

template <typename Piece>
struct RowLoader {
  const Splat& job;

  void operator()(const Tiles<typename Piece::Real>& tiles) const {
    tiles.template load_rows<Piece>(job.values);
  }
};

// Everything that follows the gather, on planes.
template <typename Real>
void finish_slice(const Slice& job, const Tiles<Real>& tiles) {
  if (job.addend.data != nullptr) {
    tiles.for_each_plane(job.addend, [](Real* held, const Real* memory, auto lanes) {
      store_vec(held, load_vec(held) + load_vec(memory, lanes));
    });
  }
  if (job.finish == Slice::Finish::kSoftmax) softmax(tiles);
  if (job.finish == Slice::Finish::kSoftmaxGradient) softmax_gradient(tiles, job.probabilities);
  if (job.total.data != nullptr) {
    tiles.for_each_plane(job.total, [](const Real* held, Real* memory, auto lanes) {
      store_vec(memory, load_vec(held) + load_vec(memory, lanes), lanes);
    });
  }
  if (job.output.data != nullptr) {
    tiles.for_each_plane(job.output, [](const Real* held, Real* memory, auto lanes) {
      store_vec(memory, load_vec(held), lanes);
    });
  }
}

template <typename Piece>
struct Slicer {
  using Real = typename Piece::Real;

  explicit Slicer(const Slice& job) : job(job), lookup(job.shape, job.terms) {}

  void operator()(const Tiles<Real>& tiles) {
    const int64_t pitch = job.shape.pitch();
    Streams streams;
    const auto corners = lookup.load(tiles, streams);
    if (tiles.count() % kLanes<Real> != 0) tiles.clear();  // spare lanes must not slow the softmax
    tiles.template for_each_row<Piece, Piece::kGroup>(
        streams, [=](int64_t point, Real* row, auto count) GRADOPS_INLINE {
          gather_from_vertices<Piece, count()>(corners, point, row, pitch);
        });
    if (job.output.data != nullptr && !job.output.planar())
      return tiles.template store_rows<Piece>(job.output);
    tiles.template rearrange<Piece::kPartLanes, false>();
    finish_slice(job, tiles);
  }

  const Slice& job;
  CornerLookup<Piece> lookup;
};

template <typename Piece>
struct RowSlicer : Slicer<Piece> {
  using Slicer<Piece>::Slicer;

  void operator()(const Tiles<typename Piece::Real>& tiles) {
    Slicer<Piece>::operator()(tiles);
    tiles.template rearrange<Piece::kPartLanes, true>();
  }
};

template <typename Piece>
struct Correlator {
  using Real = typename Piece::Real;

  explicit Correlator(const Correlate& job)
      : job(job), terms{1, {job.term}}, lookup(job.shape, terms) {}

  void operator()(const Tiles<Real>& tiles) {
    const int64_t pitch = job.shape.pitch(), points = job.shape.points;
    const bool accumulate = job.accumulate;
    Streams streams;
    const auto corners = lookup.load(tiles, streams);
    tiles.template load_rows<Piece>(job.values);
    Real* const run = static_cast<Real*>(job.term.weights) +
                      tiles.image() * job.term.graph.corners * points + tiles.first();
    tiles.template for_each_row<Piece, std::min(4, kLanes<Real>)>(
        streams, [=](int64_t point, const Real* row, auto count) GRADOPS_INLINE {
          Real* out = run + point;
          for (const auto& corner : corners) {
            Native<Real, 4> dots = dot_with_vertices<Piece, count()>(corner, point, row, pitch),
                            before{};
            if (accumulate) std::memcpy(&before, out, count * sizeof(Real));
            dots += before;
            std::memcpy(out, &dots, count * sizeof(Real));
            out += points;
          }
        });
  }

  const Correlate& job;
  Terms terms;
  CornerLookup<Piece, false> lookup;
};

}  // namespace

void run(cpu::Target, const Splat& job) {
  with_row_piece(job.shape, [&]<typename Piece>(std::type_identity<Piece>) {
    splat<Piece, RowLoader<Piece>>(job, job.terms);
  });
}

void run(cpu::Target, const Slice& job) {
  with_row_piece(job.shape, [&]<typename Piece>(std::type_identity<Piece>) {
    for_each_run<Slicer<Piece>>(job, job.terms.corners());
  });
}

void run(cpu::Target, const SliceAndSplat& job) {
  with_row_piece(job.slice.shape, [&]<typename Piece>(std::type_identity<Piece>) {
    splat<Piece, RowSlicer<Piece>>(job.slice, job.onto);
  });
}

void run(cpu::Target, const Correlate& job) {
  with_row_piece(job.shape, [&]<typename Piece>(std::type_identity<Piece>) {
    for_each_run<Correlator<Piece>>(job, job.term.graph.corners);
  });
}

}  // namespace torch_gradops::lattice
