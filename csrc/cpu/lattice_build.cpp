// Builds a lattice on the CPU. Each remainder of each image has its own hash table, so they are
// filled in parallel, without locks, and number their vertices the same way at any thread count.
#include <array>
#include <bit>
#include <mutex>
#include <numeric>
#include <vector>

#include "cpu/lattice_embed.h"
#include "cpu/target.h"

namespace torch_gradops::lattice {
namespace {

using namespace cpu;

struct CellRange {
  int low = INT32_MAX, high = INT32_MIN;
};
using CellRanges = std::array<CellRange, kMostDimensions>;

// Fills `cells`, [batch, dimensions, points]. False if a feature is out of range.
template <typename Real>
bool embed(const Features& features, int* cells, CellRanges& ranges) {
  using Ints = PointLanes::Of<int>;
  const int d = features.dimensions;
  bool valid = true;
  std::mutex merging;
  share_points(features, [&](const auto& for_each_run) {
    std::array<Ints, kMostDimensions> low, high;
    low.fill(Ints{} + INT32_MAX);
    high.fill(Ints{} + INT32_MIN);
    Ints invalid{};
    for_each_run([&](const PointRun& run) {
      const Simplex<PointLanes, 0> simplex(d, features.scales, [&](int j) {
        const auto value =
            PointLanes::cast<float>(run.read(static_cast<const Real*>(features.data), d, j));
        const Ints inside = (value >= -kLargestFeature) & (value <= kLargestFeature);
        invalid |= ~inside;
        return inside ? value : PointLanes::Of<float>{};
      });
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
struct KeyCode {
  KeyCode(const CellRanges& ranges, int dimensions) {
    uint64_t radix = 1;
    for (int j = 0; j < dimensions; ++j) {
      factors[j] = radix;
      // Corners reach one below a cell, and steps one further each way.
      const uint64_t extent = (ranges[j].high >> kCellShift) - (ranges[j].low >> kCellShift) + 4;
      exact &= !__builtin_mul_overflow(radix, extent, &radix);
    }
    for (int j = 0; !exact && j < dimensions; ++j) factors[j] = scramble(scramble(j + 1));
  }

  std::array<uint64_t, kMostDimensions> factors{};
  bool exact = true;
};

// The vertices of one remainder of one image.
class VertexSet {
 public:
  struct Vertex {
    uint64_t code;
    int point;  // the first to touch it
  };

  void expect(int points) { resize(std::bit_ceil<size_t>(std::clamp(points / 8, 16, 1 << 14))); }

  // -1 if absent. same(point) confirms that the vertex first touched by `point` is the one meant.
  template <typename Same>
  int find(uint64_t code, const Same& same) const {
    return slots_[probe(code, same)].vertex;
  }

  template <typename Same>
  int insert(uint64_t code, int point, const Same& same) {
    Slot& slot = slots_[probe(code, same)];
    if (slot.vertex >= 0) [[likely]]
      return slot.vertex;
    slot = {code, size(), point};
    vertices_.push_back({code, point});
    if (3 * vertices_.size() > slots_.size()) resize(4 * slots_.size());
    return size() - 1;
  }

  void prefetch(uint64_t code) const { __builtin_prefetch(&slots_[home(code)]); }
  int size() const { return static_cast<int>(vertices_.size()); }
  const Vertex& operator[](int vertex) const { return vertices_[vertex]; }

 private:
  struct Slot {
    uint64_t code = 0;
    int vertex = -1;
    int point = 0;
  };

  size_t home(uint64_t code) const { return scramble(code) >> shift_; }

  template <typename Same>
  size_t probe(uint64_t code, const Same& same) const {
    for (size_t at = home(code);; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.vertex < 0 || (slot.code == code && same(slot.point))) return at;
    }
  }

  void resize(size_t slots) {
    slots_.assign(slots, Slot{});
    shift_ = 64 - std::countr_zero(slots);
    for (int vertex = 0; vertex < size(); ++vertex) {
      const auto [code, point] = vertices_[vertex];
      slots_[probe(code, [](int) { return false; })] = {code, vertex, point};
    }
  }

  std::vector<Slot> slots_;
  std::vector<Vertex> vertices_;
  int shift_ = 0;
};

// Works on parts: part = image * corners + remainder.
class Builder {
 public:
  Builder(const Build& job, const int* cells, const CellRanges& ranges)
      : job_(job),
        cells_(cells),
        d_(job.features.dimensions),
        points_(job.features.points),
        code_(ranges, d_),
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
    if (job_.order != nullptr) tables.starts[firsts_.back()] = sets_.size() * points_;
  }

 private:
  static constexpr int kBatch = 256, kAhead = 12;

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
    const bool exact = code_.exact;
    int* vertices = job_.vertices + part * points_;
    VertexSet set;
    set.expect(static_cast<int>(points_));
    for (int64_t first = 0; first < points_; first += kBatch) {
      const int count = static_cast<int>(std::min<int64_t>(kBatch, points_ - first));
      std::array<uint64_t, kBatch> codes{};
      for (int j = 0; j < d_; ++j) {
        const int* plane = cells + j * points_ + first;
        const uint64_t factor = code_.factors[j];
        for (int i = 0; i < kBatch; i += 16) prefetch_after(plane + i, kBatch * sizeof(int));
        for (int i = 0; i < count; ++i) codes[i] += factor * key_coordinate(plane[i], corner);
      }
      // Neighbouring points mostly share a vertex, so only the head of each run is looked up. No
      // branch decides that, as it would be mispredicted at every run's end.
      std::array<int, kBatch + 1> heads, run_of, found;
      heads[0] = run_of[0] = 0;
      int runs = 1;
      for (int i = 1; i < count; ++i) {
        heads[runs] = i;
        runs += (codes[i] != codes[i - 1]) | !exact;
        run_of[i] = runs - 1;
      }
      for (int run = 0; run < runs; ++run) set.prefetch(codes[heads[run]]);
      for (int run = 0; run < runs; ++run) {
        const int point = static_cast<int>(first) + heads[run];
        found[run] = set.insert(codes[heads[run]], point, [&](int other) {
          return exact || same_key(cells, corner, point, other, -1);
        });
      }
      for (int i = 0; i < count; ++i) vertices[first + i] = found[run_of[i]];
    }
    sets_[part] = std::move(set);
  }

  // Writes this part's steps on, and the next remainder's steps back.
  void link(int64_t part, int* neighbors) const {
    const int corner = corner_of(part);
    const int* cells = cells_of(part);
    const int64_t next = corner < d_ ? part + 1 : part - d_;
    const VertexSet &from = sets_[part], &to = sets_[next];
    const int from_first = firsts_[part], to_first = firsts_[next];
    const bool exact = code_.exact;
    for (int axis = 0; axis <= d_; ++axis, neighbors += 2 * int64_t{firsts_.back()}) {
      uint64_t step = 0;
      for (int j = 0; j < d_; ++j) step += code_.factors[j] * key_step(d_, corner, axis, j);
      int* on = neighbors + 2 * int64_t{from_first} + 1;
      int* back = neighbors + 2 * int64_t{to_first};
      for (int64_t vertex = 0; vertex < to.size(); ++vertex) back[2 * vertex] = -1;
      for (int vertex = 0, count = from.size(); vertex < count; ++vertex) {
        to.prefetch(from[std::min(vertex + kAhead, count - 1)].code + step);
        const int found = to.find(from[vertex].code + step, [&](int other) {
          return exact || same_key(cells, corner, from[vertex].point, other, axis);
        });
        on[2 * int64_t{vertex}] = found < 0 ? -1 : to_first + found;
        if (found >= 0) back[2 * int64_t{found}] = from_first + vertex;
      }
    }
  }

  // A counting sort of the part's entries, while their vertices still count from zero.
  void sort(int64_t part, int* starts) const {
    const auto base = static_cast<int>(part * points_);
    const int* vertices = job_.vertices + base;
    std::vector<int> next(sets_[part].size());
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
  std::vector<VertexSet> sets_;
  std::vector<int> firsts_;  // each part's first vertex
};

}  // namespace

void run(cpu::Target, const Build& job) {
  const Features& features = job.features;
  int* cells =
      job.scratch->take<int>(int64_t{features.batch} * features.dimensions * features.points);
  CellRanges ranges;
  with_real(features.dtype, [&]<typename Real>(std::type_identity<Real>) {
    if (embed<Real>(features, cells, ranges)) Builder(job, cells, ranges).run();
  });
}

void run(cpu::Target, const Weigh& job) {
  with_real(job.features.dtype, [&]<typename Real>(std::type_identity<Real>) {
    share_points(job.features, [&](const auto& for_each_run) {
      for_each_run([&](const PointRun& run) {
        weigh_lanes<PointLanes, 0, Real>(
            job, [&](auto... where) { return run.read(where...); },
            [&](auto... what) { run.write(what...); });
      });
    });
  });
}

}  // namespace torch_gradops::lattice
