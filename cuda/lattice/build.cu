// Builds a lattice on CUDA.
//
// Each remainder of each image has a hash table of point numbers. A slot's key is read from that
// point's cells, so keys of any range and dimension need no packing. Integer atomics leave the
// lowest point in each slot, which makes the numbering repeatable, and equal to the CPU's.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include <bit>

#include "../common/launch.cuh"
#include "core/common/divider.h"
#include "core/lattice/jobs.h"

namespace torch_gradops::lattice {
namespace {

using namespace cuda;

constexpr unsigned kEmpty = ~0u;

// Calls body(std::integral_constant): the dimensions of images and volumes get unrolled kernels.
template <typename Real, typename Body>
void with_dimensions(int dimensions, const Body& body) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dimensions == 2) return body(std::integral_constant<int, 2>{});
    if (dimensions == 3) return body(std::integral_constant<int, 3>{});
    if (dimensions == 4) return body(std::integral_constant<int, 4>{});
    if (dimensions == 5) return body(std::integral_constant<int, 5>{});
    if (dimensions == 6) return body(std::integral_constant<int, 6>{});
  }
  body(std::integral_constant<int, 0>{});
}

// This thread's point, in arrays of shape [batch, planes, points].
struct ThreadPoint {
  int64_t points;
  unsigned image, point;

  __device__ explicit ThreadPoint(const Features& features)
      : points(features.points),
        image(static_cast<unsigned>(global_thread()) / features.points),
        point(static_cast<unsigned>(global_thread()) % features.points) {}

  template <typename T>
  __device__ T& in(T* array, int planes, int plane) const {
    return array[(int64_t{image} * planes + plane) * points + point];
  }
};

template <typename Real, int kFixed>
__global__ void weigh(const __grid_constant__ Weigh job) {
  const ThreadPoint at(job.features);
  if (at.image >= static_cast<unsigned>(job.features.batch)) return;
  weigh_lanes<OneLane, kFixed, Real>(
      job, [&](const Real* array, int planes, int plane) { return at.in(array, planes, plane); },
      [&](Real* array, int planes, int plane, Real value) { at.in(array, planes, plane) = value; });
}

// `cells` is [batch * points, dimensions], so that a key is one short read.
template <typename Real, int kFixed>
__global__ void embed(const __grid_constant__ Features features, int* cells, int* invalid) {
  const ThreadPoint at(features);
  if (at.image >= static_cast<unsigned>(features.batch)) return;
  const int d = features.dimensions;
  const Simplex<OneLane, kFixed> simplex(d, features.scales, [&](int j) {
    return at.in(static_cast<const Real*>(features.data), d, j);
  });
  if (simplex.out_of_range()) *invalid = 1;
  simplex.cells([&](int j, int cell) { cells[global_thread() * d + j] = cell; });
}

struct Tables {
  const int* cells;
  unsigned* slots;  // [batch * corners, size]
  unsigned size;    // above the number of points, so that a probe always ends
  int entries;
  Divider points, corners;
};

// The key of an entry's corner or, for an axis of 0 or more, of the vertex one step on from it.
class Key {
 public:
  __device__ Key(const Tables& tables, int entry, int axis = -1) : tables_(tables), axis_(axis) {
    const auto [part, point] = tables.points.split(entry);
    const auto [image, corner] = tables.corners.split(part);
    d_ = tables.corners.divisor() - 1;
    point_ = point;
    corner_ = corner;
    remainder_ = axis < 0 ? corner : corner < d_ ? corner + 1 : 0;
    part_ = part - corner + remainder_;
    cells_ = tables.cells + int64_t{image} * tables.points.divisor() * d_;
  }

  __device__ unsigned point() const { return point_; }

  __device__ bool belongs_to(unsigned other) const {
    bool same = true;
    for (int j = 0; j < d_; ++j) {
      same &= coordinate(j) == key_coordinate(cells_[int64_t{other} * d_ + j], remainder_);
    }
    return same;
  }

  // Walks the table until stop(slot) holds.
  template <typename Stop>
  __device__ void probe(const Stop& stop) const {
    uint64_t code = 0;
    for (int j = 0; j < d_; ++j) code = scramble(code + static_cast<unsigned>(coordinate(j)));
    unsigned* table = tables_.slots + int64_t{part_} * tables_.size;
    auto at = static_cast<unsigned>((scramble(code) >> 32) * tables_.size >> 32);
    while (!stop(table + at)) at = at + 1 == tables_.size ? 0 : at + 1;
  }

  // The first entry with this key, or -1.
  __device__ int first_entry() const {
    unsigned owner = kEmpty;
    probe([&](const unsigned* slot) { return (owner = *slot) == kEmpty || belongs_to(owner); });
    return owner == kEmpty ? -1 : part_ * tables_.points.divisor() + static_cast<int>(owner);
  }

 private:
  __device__ int coordinate(int j) const {
    return key_coordinate(cells_[int64_t{point_} * d_ + j], corner_) +
           (axis_ < 0 ? 0 : key_step(d_, corner_, axis_, j));
  }

  const Tables& tables_;
  const int* cells_;
  int axis_, d_, point_, corner_, remainder_, part_;
};

__global__ void insert(const __grid_constant__ Tables tables) {
  if (global_thread() >= tables.entries) return;
  const Key key(tables, global_thread());
  // Only the head of a run can be first, which keeps flat regions away from the atomics.
  if (key.point() > 0 && key.belongs_to(key.point() - 1)) return;
  key.probe([&](unsigned* slot) {
    unsigned owner = *static_cast<volatile unsigned*>(slot);
    if (owner == kEmpty) owner = atomicCAS(slot, kEmpty, key.point());
    if (owner == kEmpty) return true;
    if (!key.belongs_to(owner)) return false;
    if (owner > key.point()) atomicMin(slot, key.point());
    return true;
  });
}

__global__ void find_firsts(const __grid_constant__ Tables tables, int* firsts, int* is_first) {
  const int64_t entry = global_thread();
  if (entry >= tables.entries) return;
  firsts[entry] = Key(tables, entry).first_entry();
  is_first[entry] = firsts[entry] == entry;
}

// Also turns `firsts` into the entry numbers that the sort carries along.
__global__ void number(int entries, const int* firsts_so_far, int* firsts, int* vertices,
                       int* founders) {
  const int64_t entry = global_thread();
  if (entry >= entries) return;
  const int vertex = firsts_so_far[firsts[entry]] - 1;
  vertices[entry] = vertex;
  if (firsts[entry] == entry) founders[vertex] = entry;
  firsts[entry] = entry;
}

__global__ void link(const __grid_constant__ Tables tables, const int* vertices,
                     const int* founders, int64_t count, int* neighbors) {
  const int64_t axis = global_thread() / count, vertex = global_thread() % count;
  if (axis >= tables.corners.divisor()) return;
  const int entry = Key(tables, founders[vertex], axis).first_entry();
  if (entry < 0) return;
  neighbors[2 * (axis * count + vertex) + 1] = vertices[entry];
  neighbors[2 * (axis * count + vertices[entry])] = vertex;
}

__global__ void mark_starts(int entries, const int* sorted, int* starts) {
  const int64_t at = global_thread();
  if (at >= entries) return;
  if (at == 0 || sorted[at - 1] != sorted[at]) starts[sorted[at]] = at;
  if (at == entries - 1) starts[sorted[at] + 1] = entries;
}

// CUB's calls first report the scratch that they need.
template <typename Call>
void call_cub(backend::Scratch& scratch, const Call& call) {
  size_t bytes = 0;
  check(call(nullptr, bytes));
  check(call(scratch.take<char>(std::max<size_t>(bytes, 1)), bytes));
}

}  // namespace

void run(const backend::Cuda& gpu, const Build& job) {
  const Features& features = job.features;
  backend::Scratch& scratch = *job.scratch;
  const auto stream = static_cast<cudaStream_t>(gpu.stream);
  const int corners = features.dimensions + 1, parts = features.batch * corners;
  const int entries = parts * features.points;
  const int64_t points = int64_t{features.batch} * features.points;
  const unsigned size = features.points + features.points / 2 + 1;
  int* cells = scratch.take<int>(points * features.dimensions);
  const Tables tables{cells,
                      scratch.take<unsigned>(int64_t{parts} * size),
                      size,
                      entries,
                      Divider(features.points),
                      Divider(corners)};
  int* firsts = scratch.take<int>(entries);
  // The last count and the flag after it reach the host in one copy.
  int* counts = scratch.take<int>(entries + int64_t{1});
  check(cudaMemsetAsync(counts + entries, 0, sizeof(int), stream));
  check(cudaMemsetAsync(tables.slots, 0xff, sizeof(unsigned) * parts * size, stream));

  with_real(features.dtype, [&]<typename Real>(std::type_identity<Real>) {
    with_dimensions<Real>(features.dimensions, [&]<int kFixed>(
                                                   std::integral_constant<int, kFixed>) {
      launch(gpu, Grid::covering(points), embed<Real, kFixed>, features, cells, counts + entries);
    });
  });
  const Grid grid = Grid::covering(entries);
  launch(gpu, grid, insert, tables);
  launch(gpu, grid, find_firsts, tables, firsts, counts);
  call_cub(scratch, [&](void* memory, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(memory, bytes, counts, counts, entries, stream);
  });
  struct {
    int vertices, invalid;
  } found{};
  check(
      cudaMemcpyAsync(&found, counts + entries - 1, sizeof(found), cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  if (found.invalid != 0) return;

  const VertexTables made = job.allocate(found.vertices);
  const int64_t links = int64_t{corners} * found.vertices;
  int* founders = scratch.take<int>(found.vertices);
  launch(gpu, grid, number, entries, counts, firsts, job.vertices, founders);
  check(cudaMemsetAsync(made.neighbors, 0xff, 2 * links * sizeof(int), stream));
  launch(gpu, Grid::covering(links), link, tables, job.vertices, founders, found.vertices,
         made.neighbors);
  int* sorted = counts;
  call_cub(scratch, [&](void* memory, size_t& bytes) {
    const int bits = std::bit_width(static_cast<unsigned>(found.vertices));
    return cub::DeviceRadixSort::SortPairs(memory, bytes, job.vertices, sorted, firsts, job.order,
                                           entries, 0, bits, stream);
  });
  launch(gpu, grid, mark_starts, entries, sorted, made.starts);
}

void run(const backend::Cuda& gpu, const Weigh& job) {
  const Grid grid = Grid::covering(int64_t{job.features.batch} * job.features.points);
  with_real(job.features.dtype, [&]<typename Real>(std::type_identity<Real>) {
    with_dimensions<Real>(job.features.dimensions,
                          [&]<int kFixed>(std::integral_constant<int, kFixed>) {
                            launch(gpu, grid, weigh<Real, kFixed>, job);
                          });
  });
}

}  // namespace torch_gradops::lattice
