// Slicing and its gradient on CUDA. Each thread gathers 16 consecutive bytes of the dense output,
// values or zeros, and stores them at once.
#include <algorithm>

#include "../common/elements.cuh"
#include "../common/launch.cuh"
#include "core/common/divider.h"
#include "core/slice/jobs.h"

namespace torch_gradops::slice {
namespace {

using namespace cuda;

// Divider's interface, for outputs of 2^31 units or more.
struct WideDivider {
  struct Result {
    int64_t quotient, remainder;
  };
  __host__ __device__ int64_t divisor() const { return value; }
  __device__ Result split(int64_t dividend) const { return {dividend / value, dividend % value}; }

  int64_t value = 1;
};

template <typename Divide>
struct Walk {
  using Index = decltype(Divide().divisor());

  struct Step {
    Divide size, step;
    Index start, count;
    int64_t stride;

    // Moves `source` to this index's, and says whether the index has one.
    __device__ bool follow(Index index, const char*& source) const {
      const auto [taken, gap] = step.split(index >= start ? index - start : 0);
      source += taken * stride;
      return index >= start && gap == 0 && taken < count;
    }
  };

  // Finds the source of a whole plane of the two innermost axes.
  __device__ bool find_plane(Index plane, const char*& source) const {
    bool taken = true;
    source = input;
    for (int axis = 2; axis < rank; ++axis) {
      const auto [rest, index] = axes[axis].size.split(plane);
      taken &= axes[axis].follow(index, source);
      plane = rest;
    }
    return taken;
  }

  const char* input;
  Index units;
  int rank;
  Step axes[kMostAxes];  // innermost first, and at least two
};

template <typename Unit, typename Divide>
__global__ void __launch_bounds__(kThreads)
    place(const __grid_constant__ Walk<Divide> walk, Unit* output) {
  constexpr int kPack = 16 / sizeof(Unit);
  const int64_t first = global_thread() * kPack;
  if (first >= walk.units) return;
  const auto &columns = walk.axes[0], &rows = walk.axes[1];
  auto [line, column] = columns.size.split(first);
  auto [plane, row] = rows.size.split(line);
  const char *plane_source = nullptr, *row_source = nullptr;
  bool plane_taken = walk.find_plane(plane, plane_source);
  bool row_taken = rows.follow(row, row_source = plane_source) && plane_taken;

  Pack<Unit, kPack> values{};
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    const char* source = row_source;
    if (columns.follow(column, source) && row_taken)
      values[i] = *reinterpret_cast<const Unit*>(source);
    if (i + 1 == kPack || ++column < columns.size.divisor()) continue;
    column = 0;
    if (++row == rows.size.divisor()) {
      row = 0;
      plane_taken = walk.find_plane(++plane, plane_source);
    }
    row_taken = rows.follow(row, row_source = plane_source) && plane_taken;
  }
  if (first + kPack <= walk.units) return store(output + first, values);
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    if (first + i < walk.units) output[first + i] = values[i];
  }
}

template <typename Unit, typename Divide>
void run_as(const backend::Cuda& gpu, const Axis* innermost_first, int rank, int64_t units,
            const Place& job) {
  using Index = typename Walk<Divide>::Index;
  Walk<Divide> walk{
      static_cast<const char*>(job.input), static_cast<Index>(units), std::max(rank, 2), {}};
  for (int i = 0; i < walk.rank; ++i) {
    const Axis axis = i < rank ? innermost_first[i] : Axis{1, 0, 1, 1, 0};
    walk.axes[i] = {Divide{static_cast<Index>(axis.size)}, Divide{static_cast<Index>(axis.step)},
                    static_cast<Index>(axis.start), static_cast<Index>(axis.count), axis.stride};
  }
  launch(gpu, Grid::covering(ceil_div<int64_t>(units * sizeof(Unit), 16)), place<Unit, Divide>,
         walk, static_cast<Unit*>(job.output));
}

}  // namespace

void run(const backend::Cuda& gpu, const Place& job) {
  Axis axes[kMostAxes];
  std::reverse_copy(job.axes, job.axes + job.rank, axes);
  // Along a contiguous axis, units are as wide as every offset allows.
  Axis& inner = axes[0];
  const int64_t element = job.element_bytes;
  uint64_t offsets = element;
  if (inner.step == 1 && inner.stride == element) {
    offsets =
        address(job.input) | inner.size * element | inner.start * element | inner.count * element;
    for (int i = 1; i < job.rank; ++i) offsets |= axes[i].stride;
  }
  with_widest_unit(offsets, [&]<typename Unit>(std::type_identity<Unit>) {
    const int64_t group = sizeof(Unit) / element;
    inner = {inner.size / group, inner.start / group, inner.step, inner.count / group,
             inner.stride * group};
    int64_t units = 1;
    for (int i = 0; i < job.rank; ++i) units *= axes[i].size;
    (units < INT32_MAX - 16 ? run_as<Unit, Divider>
                            : run_as<Unit, WideDivider>)(gpu, axes, job.rank, units, job);
  });
}

}  // namespace torch_gradops::slice
