// Splat and slice on the CPU.
//
// Splat scatters, which needs no sorted entries. Threads take different remainders, which share no
// vertex, so each vertex is summed in the order of its points whatever the thread count.
#include <deque>
#include <span>

#include "cpu/lattice_softmax.h"
#include "cpu/lattice_tiles.h"
#include "cpu/parallel.h"
#include "cpu/target.h"

namespace torch_gradops::lattice {
namespace {

using namespace cpu;

int total_corners(const Terms& terms) {
  int total = 0;
  for (int i = 0; i < terms.count; ++i) total += terms.of[i].graph.corners;
  return total;
}

int64_t threads_for(const Shape& shape, int corners) {
  return cpu::threads_for((shape.pitch() + 8) * shape.batch * shape.points * (corners + 2) / 4);
}

// The rows and weights of a run of points, for some of the terms' corners.
template <typename Real>
class Taps {
 public:
  struct Corner {
    std::array<Real*, kRunPoints> rows;
    const Real* weights;
  };

  Taps(const Shape& shape, const Terms& terms)
      : shape_(shape), terms_(terms), corners_(total_corners(terms)) {}

  // Corners are numbered through all terms.
  std::span<const Corner> load(const Tiles<Real>& run, Streams& streams, int begin, int end) {
    const int64_t pitch = shape_.pitch();
    const int count = run.count();
    for (int index = begin; index < end; ++index) {
      const bool second = index >= terms_.of[0].graph.corners;
      const Term term = terms_.of[second];
      const int corner = second ? index - terms_.of[0].graph.corners : index;
      const int64_t entry =
          (run.image() * term.graph.corners + corner) * shape_.points + run.first();
      Corner& to = corners_[index - begin];
      for (int i = 0; i < count; ++i) {
        to.rows[i] = static_cast<Real*>(term.rows) +
                     term.graph.row_of(term.graph.vertices[entry + i]) * pitch;
      }
      to.weights = static_cast<const Real*>(term.weights) + entry;
      streams.add(term.graph.vertices + entry);
      streams.add(to.weights);
    }
    return {corners_.data(), static_cast<size_t>(end - begin)};
  }

  std::span<const Corner> load(const Tiles<Real>& run, Streams& streams) {
    return load(run, streams, 0, total_corners(terms_));
  }

 private:
  const Shape& shape_;
  const Terms& terms_;
  Buffer<Corner> corners_;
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

// Adds runs, held as rows, to the vertices of this thread's share of their images' remainders.
template <typename Piece, typename Real = typename Piece::Real>
void scatter(const Shape& shape, const Terms& terms, const std::deque<Tiles<Real>>& held,
             int64_t begin, int64_t end, int64_t thread, int64_t threads) {
  const auto run = [&](int64_t index) -> const Tiles<Real>& { return held[index % held.size()]; };
  const int64_t corners = total_corners(terms), pitch = shape.pitch();
  const int64_t first_image = run(begin).image(),
                parts = (run(end - 1).image() - first_image + 1) * corners;
  Taps<Real> taps(shape, terms);
  for (int64_t index = begin; index < end; ++index) {
    const Tiles<Real>& tiles = run(index);
    const auto bound = [&](int64_t share) {
      return static_cast<int>(std::clamp<int64_t>(
          parts * share / threads - (tiles.image() - first_image) * corners, 0, corners));
    };
    if (bound(thread) == bound(thread + 1)) continue;
    Streams streams;
    const auto mine = taps.load(tiles, streams, bound(thread), bound(thread + 1));
    const uintptr_t to_next_run =
        reinterpret_cast<uintptr_t>(run(std::min(index + 1, end - 1)).tile(0)) -
        reinterpret_cast<uintptr_t>(tiles.tile(0));
    tiles.template for_each_row<Piece>(streams, [=](int point, const Real* row) GRADOPS_INLINE {
      for (int64_t c = 0; c < Piece::pitch(pitch); c += Piece::kWidth) {
        const Real* from = row + c * kLanes<Real>;
        const Piece value = Piece::load(from, Piece::kPartLanes * kLanes<Real>);
        for (int i = 0; i < Piece::kParts; ++i)
          prefetch_after(from + i * Piece::kPartLanes * kLanes<Real>, to_next_run);
        for (const auto& corner : mine) {
          Real* vertex = corner.rows[point] + c;
          (Piece::load(vertex) + value * corner.weights[point]).store(vertex);
        }
      }
    });
  }
}

// Splats what a Producer leaves in each run's tiles, as rows. In each round the threads share out
// the points of one chunk to produce, and the remainders of the chunk before to scatter.
template <typename Piece, typename Producer, typename Job>
void splat(const Job& job, const Terms& terms) {
  using Real = typename Piece::Real;
  constexpr int64_t kChunkBytesPerThread = 256 * 1024;
  const Shape& shape = job.shape;
  const int64_t pitch = shape.pitch(), runs = total_runs(shape);
  for (int i = 0; i < terms.count; ++i) {
    const int64_t size = (terms.of[i].graph.count + int64_t{1}) * pitch;
    Real* rows = static_cast<Real*>(terms.of[i].rows);
    parallel_for(size, cpu::threads_for(size / 4),
                 [=](int64_t begin, int64_t end) { std::fill(rows + begin, rows + end, Real{0}); });
  }
  const int corners = total_corners(terms);
  const int64_t threads = threads_for(shape, corners);
  const int64_t run_bytes = std::min(kRunPoints, shape.points) * (pitch + corners) * sizeof(Real);
  const int64_t chunk = threads * std::clamp<int64_t>(kChunkBytesPerThread / run_bytes, 1, 64);
  std::deque<Tiles<Real>> held;
  for (int64_t i = 0; i < std::min(2 * chunk, runs); ++i) held.emplace_back(shape);
  for (int64_t first = 0; first < runs + chunk; first += chunk) {
    parallel_for(threads, threads, [&](int64_t begin, int64_t end) {
      Producer produce{job};
      for (int64_t thread = begin; thread < end; ++thread) {
        if (first > 0)
          scatter<Piece>(shape, terms, held, first - chunk, std::min(first, runs), thread, threads);
        const int64_t count = std::clamp<int64_t>(runs - first, 0, chunk);
        for (int64_t run = first + count * thread / threads;
             run < first + count * (thread + 1) / threads; ++run) {
          Tiles<Real>& tiles = held[run % held.size()];
          tiles.move_to(run);
          produce(tiles);
        }
      }
    });
  }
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

  explicit Slicer(const Slice& job) : job(job), taps(job.shape, job.terms) {}

  void operator()(const Tiles<Real>& tiles) {
    const int64_t pitch = job.shape.pitch();
    Streams streams;
    const auto corners = taps.load(tiles, streams);
    if (tiles.count() % kLanes<Real> != 0) tiles.clear();  // spare lanes must not slow the softmax
    tiles.template for_each_row<Piece>(streams, [=](int point, Real* row) GRADOPS_INLINE {
      for (int64_t c = 0; c < Piece::pitch(pitch); c += Piece::kWidth) {
        Piece sum{};
        for (const auto& corner : corners)
          sum = sum + Piece::load(corner.rows[point] + c) * corner.weights[point];
        sum.store(row + c * kLanes<Real>, Piece::kPartLanes * kLanes<Real>);
      }
    });
    if (job.output.data != nullptr && !job.output.planar())
      return tiles.template store_rows<Piece>(job.output);
    tiles.template turn<Piece::kPartLanes, false>();
    finish_slice(job, tiles);
  }

  const Slice& job;
  Taps<Real> taps;
};

template <typename Piece>
struct RowSlicer : Slicer<Piece> {
  using Slicer<Piece>::Slicer;

  void operator()(const Tiles<typename Piece::Real>& tiles) {
    Slicer<Piece>::operator()(tiles);
    tiles.template turn<Piece::kPartLanes, true>();
  }
};

template <typename Piece>
struct Correlator {
  using Real = typename Piece::Real;

  explicit Correlator(const Correlate& job)
      : job(job), terms{1, {job.term}}, taps(job.shape, terms) {}

  void operator()(const Tiles<Real>& tiles) {
    const int64_t pitch = job.shape.pitch(), points = job.shape.points;
    const bool accumulate = job.accumulate;
    Streams streams;
    const auto corners = taps.load(tiles, streams);
    tiles.template load_rows<Piece>(job.values);
    Real* const run = static_cast<Real*>(job.term.weights) +
                      tiles.image() * job.term.graph.corners * points + tiles.first();
    tiles.template for_each_row<Piece>(streams, [=](int point, const Real* row) GRADOPS_INLINE {
      Real* out = run + point;
      for (const auto& corner : corners) {
        Piece products{};
        for (int64_t c = 0; c < Piece::pitch(pitch); c += Piece::kWidth) {
          products =
              products + Piece::load(corner.rows[point] + c) *
                             Piece::load(row + c * kLanes<Real>, Piece::kPartLanes * kLanes<Real>);
        }
        *out = accumulate ? *out + products.sum() : products.sum();
        out += points;
      }
    });
  }

  const Correlate& job;
  Terms terms;
  Taps<Real> taps;
};

}  // namespace

void run(cpu::Target, const Splat& job) {
  with_row_piece(job.shape, [&]<typename Piece>(std::type_identity<Piece>) {
    splat<Piece, RowLoader<Piece>>(job, job.terms);
  });
}

void run(cpu::Target, const Slice& job) {
  with_row_piece(job.shape, [&]<typename Piece>(std::type_identity<Piece>) {
    for_each_run<Slicer<Piece>>(job, total_corners(job.terms));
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
