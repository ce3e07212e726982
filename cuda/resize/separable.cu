// The separable resize on CUDA
// ----------------------------
// Every output gathers its taps, so the gradient needs no atomics. A block owns a tile of output
// rows and columns, and makes it in one group of planes after another, in two steps:
//
//   input rows                lines, in shared memory          output rows
//   [ . . . . . . ]  \  z, y   [ . . . . . . ]        x       [ . . . . . . . . . ]
//   [ . . . . . . ]  /  ---->  [ . . . . . . ]      ---->     [ . . . . . . . . . ]
//                   blend_rows                  resample_lines
//
// It evaluates its own bands, which makes a call one launch with no scratch and no host tables.
#include "../common/elements.cuh"
#include "../common/launch.cuh"
#include "core/resize/jobs.h"
#include "tiling.cuh"

namespace torch_gradops::resizing {
namespace {

using namespace cuda;

// These two hold every filter, so all kernels share one copy.
template <typename Real>
__device__ __attribute__((noinline)) Real weight_of(const Band& band, int output, int input) {
  return band.weight<Real>(output, input);
}

__device__ __attribute__((noinline)) Span span_of(const Band& band, int output) {
  return band.span(output);
}

// For a band that interpolates.
template <typename Real>
__device__ __forceinline__ Real between(Real a, Real b, Real a_weight, Real b_weight) {
  return a == b ? a : std::fma(b_weight, b, a_weight * a);
}

// A run of a band's outputs, in shared memory. Outputs past the image have no taps.
template <typename Real>
struct SharedBand {
  Span* spans;
  Real* weights;  // [taps, size], so that neighbouring threads read neighbouring weights
  int size;

  // Entry i describes output first + i. With `wraps`, the outputs start over after the last, and
  // their inputs follow on.
  __device__ void fill(const Band& band, int first, bool wraps) const {
    for (int i = threadIdx.x; i < size; i += kThreads) {
      const int lap = wraps ? (first + i) / band.outputs() : 0,
                output = first + i - lap * band.outputs();
      const Span span = output < band.outputs() ? span_of(band, output) : Span{0, 0};
      spans[i] = {span.first + lap * band.inputs(), span.count};
      for (int k = 0; k < span.count; ++k)
        weights[k * size + i] = weight_of<Real>(band, output, span.first + k);
    }
  }
};

// What a block knows of its tile, whatever the plane.
template <typename Real>
struct BlockTile {
  const Separable& job;
  const Tiling& tiles;
  Real* lines;  // [planes, rows, pitch]
  SharedBand<Real> z, y, x;
  int rows, channels;
  int live_rows, live_columns, live_channels;  // those inside the image
  int first_input;                             // the first column that it reads
  int lead;                                    // elements ahead of that, up to an aligned address
  bool flat;                                   // whether the data has no depth

  // Blends input rows along z and y into lines. `volume` is at the first element of a line.
  template <int kInputPack, typename In>
  __device__ __forceinline__ void blend_rows(const In* __restrict__ volume, int planes) const {
    const int input_width = (x.spans[live_columns - 1].end() - first_input) * channels + lead;
    const int64_t in_pitch = job.x.inputs() * job.inner, in_plane = job.y.inputs() * in_pitch;
    const int loads = planes * rows * tiles.input_packs.divisor();
    for (int item = threadIdx.x; item < loads; item += kThreads) {
      const auto [line, pack] = tiles.input_packs.split(item);
      const auto [plane, row] = tiles.rows.split(line);
      const auto [column, channel] = tiles.channels.split(pack * kInputPack);
      if (pack * kInputPack >= input_width || channel >= live_channels) continue;
      const Span depth = z.spans[plane], span = y.spans[row];
      const In* from =
          volume + depth.first * in_plane + span.first * in_pitch + column * job.inner + channel;
      Pack<Real, kInputPack> sum{};
      if (flat && job.y.interpolates() && span.count == 2) {
        const auto a = load<kInputPack>(from), b = load<kInputPack>(from + in_pitch);
#pragma unroll
        for (int i = 0; i < kInputPack; ++i) {
          sum[i] = between(static_cast<Real>(a[i]), static_cast<Real>(b[i]), y.weights[row],
                           y.weights[rows + row]);
        }
      } else {
#pragma unroll 1
        for (int d = 0; d < depth.count; ++d, from += in_plane) {
          const Real outer_weight = z.weights[d * z.size + plane];
#pragma unroll 4
          for (int k = 0; k < span.count; ++k) {
            const Real weight = outer_weight * y.weights[k * rows + row];
            const auto values = load<kInputPack>(from + k * in_pitch);
#pragma unroll
            for (int i = 0; i < kInputPack; ++i)
              sum[i] = add_tap(sum[i], weight, static_cast<Real>(values[i]));
          }
        }
      }
      store(lines + item * kInputPack, sum);
    }
  }

  // Resamples the lines along x. A thread makes kRows rows of its columns, which share weights.
  template <int kOutputPack, int kRows, typename Out>
  __device__ __forceinline__ void resample_lines(Out* __restrict__ out, int planes) const {
    const int64_t out_pitch = job.x.outputs() * job.inner, out_plane = job.y.outputs() * out_pitch;
    const int stores = planes * rows / kRows * tiles.output_packs.divisor();
    for (int item = threadIdx.x; item < stores; item += kThreads) {
      const auto [group, pack] = tiles.output_packs.split(item);
      const auto [plane, row] = tiles.rows.split(group * kRows);
      const auto start = tiles.channels.split(pack * kOutputPack);
      if (start.quotient >= live_columns || start.remainder >= live_channels) continue;
      Pack<Real, kOutputPack> sums[kRows] = {};
#pragma unroll
      for (int i = 0; i < kOutputPack; ++i) {
        const auto [column, channel] = tiles.channels.split(pack * kOutputPack + i);
        const Span span = x.spans[column];
        const Real* from = lines + group * kRows * tiles.pitch + lead +
                           (span.first - first_input) * channels + channel;
        if (job.x.interpolates() && span.count == 2) {
#pragma unroll
          for (int r = 0; r < kRows; ++r, from += tiles.pitch)
            sums[r][i] =
                between(*from, from[channels], x.weights[column], x.weights[x.size + column]);
          continue;
        }
#pragma unroll 2
        for (int k = 0; k < span.count; ++k, from += channels) {
          const Real weight = x.weights[k * x.size + column];
#pragma unroll
          for (int r = 0; r < kRows; ++r) {
            sums[r][i] = add_tap(sums[r][i], weight, from[r * tiles.pitch]);
          }
        }
      }
      Out* to =
          out + plane * out_plane + row * out_pitch + start.quotient * job.inner + start.remainder;
#pragma unroll
      for (int r = 0; r < kRows; ++r, to += out_pitch) {
        if (row + r < live_rows) store(to, convert<Out>(sums[r]));
      }
    }
  }
};

template <typename In, typename Out, int kInputPack, int kOutputPack, int kRows>
__global__ void __launch_bounds__(kThreads)
    resize_tiles(const __grid_constant__ Separable job, const __grid_constant__ Tiling tiles) {
  using Real = Accumulator<Out>;
  const int rows = tiles.rows.divisor(), channels = tiles.channels.divisor();
  Real* const lines = reinterpret_cast<Real*>(shared_memory);
  Real* const z_weights = lines + tiles.planes * rows * tiles.pitch;
  Real* const y_weights = z_weights + tiles.planes * tiles.plane_taps;
  Real* const x_weights = y_weights + rows * tiles.row_taps;
  Span* const spans = reinterpret_cast<Span*>(x_weights + tiles.columns * tiles.column_taps);
  const SharedBand<Real> y{spans, y_weights, rows}, x{spans + rows, x_weights, tiles.columns};
  const SharedBand<Real> z{x.spans + tiles.columns, z_weights, tiles.planes};
  const bool flat = job.z.inputs() == 1 && job.z.outputs() == 1;

  unsigned block = blockIdx.x;
  const int64_t first_channel = int64_t{block % tiles.tiles_c} * channels;
  block /= tiles.tiles_c;
  const int first_column = block % tiles.tiles_x * tiles.columns;
  block /= tiles.tiles_x;
  const int first_row = block % tiles.tiles_y * rows;
  block /= tiles.tiles_y;

  int64_t first_plane = int64_t{block} * tiles.planes;
  z.fill(job.z, first_plane % job.z.outputs(), true);
  y.fill(job.y, first_row, false);
  x.fill(job.x, first_column, false);
  __syncthreads();

  const int first_input = x.spans[0].first;
  const BlockTile<Real> tile{
      job,
      tiles,
      lines,
      z,
      y,
      x,
      rows,
      channels,
      std::min(rows, job.y.outputs() - first_row),
      std::min(tiles.columns, job.x.outputs() - first_column),
      static_cast<int>(std::min<int64_t>(channels, job.inner - first_channel)),
      first_input,
      tiles.tiles_c == 1 ? static_cast<int>(int64_t{first_input} * channels % kInputPack) : 0,
      flat};
  const int64_t out_pitch = job.x.outputs() * job.inner, out_plane = job.y.outputs() * out_pitch;
  const int64_t in_plane = job.y.inputs() * (job.x.inputs() * job.inner);
  const In* const in =
      static_cast<const In*>(job.input) + first_input * job.inner + first_channel - tile.lead;
  Out* const out = static_cast<Out*>(job.output) + first_row * out_pitch +
                   first_column * job.inner + first_channel;

  for (; first_plane < job.planes(); first_plane += tiles.plane_stride) {
    const int64_t input_plane = flat ? first_plane : first_plane / job.z.outputs() * job.z.inputs();
    const int planes =
        static_cast<int>(std::min<int64_t>(tiles.planes, job.planes() - first_plane));
    tile.template blend_rows<kInputPack>(in + input_plane * in_plane, planes);
    __syncthreads();
    if (!flat) z.fill(job.z, (first_plane + tiles.plane_stride) % job.z.outputs(), true);
    tile.template resample_lines<kOutputPack, kRows>(out + first_plane * out_plane, planes);
    __syncthreads();
  }
}

__global__ void total_weights(const __grid_constant__ TotalWeights job) {
  if (global_thread() < job.count()) job.compute(global_thread());
}

template <typename In, typename Out, int kInputPack, int kOutputPack, int kRows>
bool try_tiles(const backend::Cuda& gpu, const Separable& job) {
  const auto fits = [&](const void* data, int64_t width, int pack, size_t bytes) {
    // A tile holds whole pixels, or a slice of each one's channels if they are many.
    const int64_t unit = job.inner % pack == 0 || job.inner > 32 ? job.inner : width * job.inner;
    return address(data) % (pack * bytes) == 0 && unit % pack == 0;
  };
  if (!fits(job.input, job.x.inputs(), kInputPack, sizeof(In)) ||
      !fits(job.output, job.x.outputs(), kOutputPack, sizeof(Out))) {
    return false;
  }
  const auto tiles = choose_tiling(job, {kInputPack, kOutputPack, kRows, sizeof(Accumulator<Out>)});
  if (tiles)
    launch(gpu, tiles->grid, resize_tiles<In, Out, kInputPack, kOutputPack, kRows>, job, *tiles);
  return tiles.has_value();
}

// Stores dominate an enlargement: a thread makes many rows, which share its column's weights.
// Loads dominate a reduction: they are wide, and shared memory goes to long lines instead.
template <typename In, typename Out>
void run_typed(const backend::Cuda& gpu, const Separable& job) {
  constexpr int kLoad = std::min<int>(16 / sizeof(In), 8), kStore = sizeof(Out) == 2 ? 2 : 1;
  const bool grows =
      2 * int64_t{job.y.outputs()} * job.x.outputs() > int64_t{job.y.inputs()} * job.x.inputs();
  if (grows &&
      (try_tiles<In, Out, kLoad, kStore, 8>(gpu, job) ||
       try_tiles<In, Out, 1, kStore, 8>(gpu, job) || try_tiles<In, Out, 1, 1, 8>(gpu, job))) {
    return;
  }
  const bool launched = try_tiles<In, Out, kLoad, 1, 2>(gpu, job) ||
                        try_tiles<In, Out, 2, 1, 2>(gpu, job) ||
                        try_tiles<In, Out, 1, 1, 2>(gpu, job);
  if (!launched) check(cudaErrorInvalidConfiguration);  // the last fits Separable's limits
}

}  // namespace

void run(const backend::Cuda& gpu, const TotalWeights& job) {
  launch(gpu, Grid::covering(job.count()), total_weights, job);
}

void run(const backend::Cuda& gpu, const Separable& job) {
  if (job.dtype == Dtype::kUInt8) return run_typed<uint8_t, float>(gpu, job);
  with_floating_type(job.dtype,
                     [&]<typename T>(std::type_identity<T>) { run_typed<T, T>(gpu, job); });
}

}  // namespace torch_gradops::resizing
