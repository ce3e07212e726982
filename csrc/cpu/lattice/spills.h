// Keeps splat's float32 sums short, although one vertex can own millions of points.
//
// After each run of points, one of them is drawn, and its vertices' sums are set aside and start
// over. A vertex is drawn in proportion to its points, so it gathers about a run's worth of terms
// in between, however crowded it is, and nothing has to count them. At the end, what was set aside
// is added back in float64. The draws depend on the runs alone, so the bits repeat.
#pragma once

#include "cpu/common/parallel.h"
#include "cpu/lattice/tiles.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

template <typename Real>
class Spills {
 public:
  Spills(const lattice::Shape& shape, const lattice::Terms& terms)
      : terms_(terms),
        pitch_(shape.pitch()),
        runs_(runs_per_image(shape) > 2 ? shape.batch * runs_per_image(shape) : 0),
        rows_(terms.corners() * runs_ * pitch_),
        origins_(terms.corners() * runs_) {}

  // Which of a run's points is drawn. The bits are mixed so that no pattern in an image keeps step.
  static int drawn_point(const Tiles<Real>& run) {
    uint64_t bits = (run.first() + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
    return static_cast<int>((bits >> 32) * run.count() >> 32);
  }

  // Must be called for every run and corner. Corners are numbered through all terms.
  void set_aside(int corner, int64_t run, Real* row) const {
    if (runs_ == 0) return;
    const int64_t spill = corner * runs_ + run;
    origins_[spill] = row;
    std::copy_n(row, pitch_, &rows_[spill * pitch_]);
    std::fill_n(row, pitch_, Real{0});
  }

  void add_back() const {
    for (int64_t index = 0, first = 0; index < terms_.count && runs_ > 0; ++index) {
      const int64_t count = terms_.of[index].graph.corners * runs_;
      add_back(terms_.of[index], &origins_[first], &rows_[first * pitch_], count);
      first += count;
    }
  }

 private:
  void add_back(const lattice::Term& term, Real* const* origins, const Real* rows,
                int64_t count) const {
    // Each vertex gets a list of its spills. Only the vertices that have one are touched.
    const Buffer<int> heads(term.graph.count + int64_t{1}), next(count);
    const auto head = [&](int64_t spill) -> int& {
      return heads[(origins[spill] - static_cast<Real*>(term.rows)) / pitch_];
    };
    for (int spill = 0; spill < count; ++spill) head(spill) = -1;
    for (int spill = 0; spill < count; ++spill) next[spill] = std::exchange(head(spill), spill);
    parallel_for(count, threads_for(count * pitch_), [&](int64_t begin, int64_t end) {
      const Buffer<double> sums(pitch_);
      for (int64_t first = begin; first < end; ++first) {
        if (head(first) != first) continue;
        std::copy_n(origins[first], pitch_, sums.data());
        for (int64_t spill = first; spill >= 0; spill = next[spill]) {
          for (int64_t c = 0; c < pitch_; ++c) sums[c] += rows[spill * pitch_ + c];
        }
        std::copy_n(sums.data(), pitch_, origins[first]);
      }
    });
  }

  const lattice::Terms& terms_;
  int64_t pitch_;
  int64_t runs_;           // zero if the images are too small for a long sum
  Buffer<Real> rows_;      // [corners, runs, pitch]
  Buffer<Real*> origins_;  // [corners, runs]: the vertex's row that each came from
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY
