// Builds a lattice on the CPU. Each remainder of each image has its own set of vertices, so they
// are filled in parallel, without locks, and number their vertices the same way at any thread
// count.
#include <array>
#include <mutex>
#include <numeric>
#include <vector>

#include "cpu/common/target.h"
#include "cpu/lattice/embed.h"
#include "cpu/lattice/thresholds.h"
#include "cpu/lattice/vertex_sets.h"

namespace torch_gradops::lattice {
namespace {

using namespace cpu;

struct CellRange {
  int low = INT32_MAX, high = INT32_MIN;
};
using CellRanges = std::array<CellRange, kMostDimensions>;

// Fills `cells`, [batch, dimensions, points]. False if a feature is out of range.
template <typename Real, int kFixed>
bool embed(const Features& features, int* cells, CellRanges& ranges) {
  using Ints = PointLanes::Of<int>;
  const int d = kFixed > 0 ? kFixed : features.dimensions;
  bool valid = true;
  std::mutex merging;
  share_points(features, [&](const auto& for_each_run) {
    std::array<Ints, kMostDimensions> low, high;
    low.fill(Ints{} + INT32_MAX);
    high.fill(Ints{} + INT32_MIN);
    Ints invalid{};
    for_each_run([&](const PointRun& run) {
      const Simplex<PointLanes, kFixed> simplex(d, features.scales, [&](int j) {
        return run.read(static_cast<const Real*>(features.data), d, j);
      });
      invalid |= simplex.out_of_range();
      simplex.cells([&](int j, const Ints& cell) {
        run.write(cells, d, j, cell);
        low[j] = cell < low[j] ? cell : low[j];
        high[j] = cell > high[j] ? cell : high[j];
      });
    });
    const std::scoped_lock lock(merging);
    for (int lane = 0; lane < PointLanes::kCount; ++lane) {
      valid &= invalid[lane] == 0;
      for (int j = 0; j < d; ++j) {
        ranges[j] = {std::min<int>(ranges[j].low, low[j][lane]),
                     std::max<int>(ranges[j].high, high[j][lane])};
      }
    }
  });
  return valid;
}

// A key's code is a weighted sum of its coordinates, so that a step adds a constant. It is the key
// itself in mixed radix where that fits in 64 bits, and otherwise a hash, which must be confirmed.
struct KeyCode : CodeRange {
  KeyCode(const CellRanges& ranges, int dimensions) {
    for (int j = 0; j < dimensions; ++j) {
      factors[j] = span;
      // Corners reach one below a cell, and steps one further each way.
      const uint64_t extent = (ranges[j].high >> kCellShift) - (ranges[j].low >> kCellShift) + 4;
      exact &= !__builtin_mul_overflow(span, extent, &span);
    }
    for (int j = 0; !exact && j < dimensions; ++j) factors[j] = scramble(scramble(j + 1));
  }

  std::array<uint64_t, kMostDimensions> factors{};
};

// Works on parts: part = image * corners + remainder.
template <typename Set>
class Builder {
  using Code = typename Set::Code;

 public:
  Builder(const Build& job, const int* cells, const KeyCode& code)
      : job_(job),
        cells_(cells),
        d_(job.features.dimensions),
        points_(job.features.points),
        code_(code),
        sets_(int64_t{job.features.batch} * (d_ + 1)),
        firsts_(sets_.size() + 1) {}

  void run() {
    for_each_part([&](int64_t part) { collect(part); });
    for (size_t part = 0; part < sets_.size(); ++part) {
      firsts_[part + 1] = firsts_[part] + sets_[part].size();
    }
    const VertexTables tables = job_.allocate(firsts_.back());
    for_each_part([&](int64_t part) {
      if (job_.order != nullptr) sort(part, tables.starts);
      int* vertices = job_.vertices + part * points_;
      const int first = firsts_[part];
      for (int64_t point = 0, end = points_; point < end; ++point) vertices[point] += first;
      link(part, tables.neighbors);
    });
    // PyTorch's profiler wants memory freed by the thread that took it.
    for_each_part([&](int64_t part) { sets_[part] = {}; });
    if (job_.order != nullptr) tables.starts[firsts_.back()] = sets_.size() * points_;
  }

 private:
  template <typename Body>
  void for_each_part(const Body& body) const {
    const auto parts = static_cast<int64_t>(sets_.size());
    parallel_for(parts, threads_for(16 * parts * points_), [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) body(part);
    });
  }

  int corner_of(int64_t part) const { return static_cast<int>(part % (d_ + 1)); }
  const int* cells_of(int64_t part) const { return cells_ + part / (d_ + 1) * d_ * points_; }

  // Whether `other`'s corner is `point`'s, or for an axis of 0 or more, one step on from it.
  bool same_key(const int* cells, int corner, int point, int other, int axis) const {
    const int next = axis < 0 ? corner : (corner + 1) % (d_ + 1);
    for (int j = 0; j < d_; ++j, cells += points_) {
      const int step = axis < 0 ? 0 : key_step(d_, corner, axis, j);
      if (key_coordinate(cells[point], corner) + step != key_coordinate(cells[other], next))
        return false;
    }
    return true;
  }

  void collect(int64_t part) {
    const int corner = corner_of(part);
    const int* cells = cells_of(part);
    int* vertices = job_.vertices + part * points_;
    Set set;
    set.expect(static_cast<int>(points_), code_);
    for (int64_t first = 0; first < points_; first += kCodeBatch) {
      const int count = static_cast<int>(std::min<int64_t>(kCodeBatch, points_ - first));
      std::array<Code, kCodeBatch> codes{};
      for (int j = 0; j < d_; ++j) {
        const int* plane = cells + j * points_ + first;
        const auto factor = static_cast<Code>(code_.factors[j]);
        for (int i = 0; i < kCodeBatch; i += 16)
          prefetch_after(plane + i, kCodeBatch * sizeof(int));
        for (int i = 0; i < count; ++i) codes[i] += factor * key_coordinate(plane[i], corner);
      }
      set.insert(codes.data(), static_cast<int>(first), count, vertices + first,
                 [&](int point, int other) { return same_key(cells, corner, point, other, -1); });
    }
    sets_[part] = std::move(set);
  }

  // Writes this part's steps on, and the next remainder's steps back.
  void link(int64_t part, int* neighbors) const {
    const int corner = corner_of(part);
    const int* cells = cells_of(part);
    const int64_t next = corner < d_ ? part + 1 : part - d_;
    const Set &from = sets_[part], &to = sets_[next];
    const int from_first = firsts_[part], to_first = firsts_[next];
    int discarded = 0;  // takes the steps that lead nowhere, without a branch
    for (int axis = 0; axis <= d_; ++axis, neighbors += 2 * int64_t{firsts_.back()}) {
      Code step = 0;
      for (int j = 0; j < d_; ++j) step += code_.factors[j] * key_step(d_, corner, axis, j);
      int* on = neighbors + 2 * int64_t{from_first} + 1;
      int* back = neighbors + 2 * int64_t{to_first};
      for (int64_t vertex = 0; vertex < to.size(); ++vertex) back[2 * vertex] = -1;
      for (int vertex = 0, count = from.size(); vertex < count; ++vertex) {
        to.prefetch(from[std::min(vertex + kVerticesAhead, count - 1)].code + step);
        const int found = to.find(from[vertex].code + step, [&](int other) {
          return same_key(cells, corner, from[vertex].point, other, axis);
        });
        on[2 * int64_t{vertex}] = (to_first + found) | -int{found < 0};
        int* const targets[] = {back + 2 * int64_t{std::max(found, 0)}, &discarded};
        *targets[found < 0] = from_first + vertex;
      }
    }
  }

  // A counting sort of the part's entries, while their vertices still count from zero.
  void sort(int64_t part, int* starts) const {
    const auto base = static_cast<int>(part * points_);
    const int* vertices = job_.vertices + base;
    List<int> next(sets_[part].size());
    for (int64_t point = 0; point < points_; ++point) ++next[vertices[point]];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), base);
    std::ranges::copy(next, starts + firsts_[part]);
    for (int point = 0; point < points_; ++point)
      job_.order[next[vertices[point]]++] = base + point;
  }

  const Build& job_;
  const int* cells_;
  int d_;
  int64_t points_;
  KeyCode code_;
  std::vector<Set> sets_;
  std::vector<int> firsts_;  // each part's first vertex
};

}  // namespace

void run(cpu::Target, const Build& job) {
  const Features& features = job.features;
  int* cells =
      job.scratch->take<int>(int64_t{features.batch} * features.dimensions * features.points);
  CellRanges ranges;
  bool valid = false;
  with_features(features, [&]<typename Real, int kFixed> {
    valid = embed<Real, kFixed>(features, cells, ranges);
  });
  if (!valid) return;
  const KeyCode code(ranges, features.dimensions);
  code.fits(features.points) ? Builder<DirectVertexSet>(job, cells, code).run()
                             : Builder<HashedVertexSet>(job, cells, code).run();
}

void run(cpu::Target, const Weigh& job) {
  with_features(job.features, [&]<typename Real, int kFixed> {
    share_points(job.features, [&](const auto& for_each_run) {
      for_each_run([&](const PointRun& run) {
        weigh_lanes<PointLanes, kFixed, Real>(
            job, [&](auto... where) { return run.read(where...); },
            [&](auto... what) { run.write(what...); });
      });
    });
  });
}

}  // namespace torch_gradops::lattice
