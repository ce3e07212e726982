// Depthwise convolution on CUDA
// -----------------------------
// A thread makes a bar: kRows targets of one column, plane and channel. For each column and plane
// of the filter it loads one stretch of the source's column, and slides the taps down that in
// registers, so a value is loaded once and used by every tap above it.
//
//   stretch    s0  s1  s2  s3  ..  s9      three taps, eight rows
//   target 0   w0  w1  w2
//   target 1       w0  w1  w2
//   target 7               ..  w1  w2
//
// Under a dilation the bar's rows are that far apart, like the teeth of a comb, and slide just the
// same. Neighbouring threads take whatever is adjacent in memory: columns, or interleaved channels.
// A thread then repeats its bar in further images, which spreads the cost of finding its place.
// For the filter's gradient, a thread holds a square of taps' sums and visits many bars.
#include <bit>

#include "walk.cuh"

namespace torch_gradops::conv {
namespace {

using namespace cuda;

constexpr int kRows = 8;
constexpr int kBlock = 128;

// Cuts the targets into bars: kRows rows of one phase, column and channel.
struct Bars : Walk {
  int comb;  // a bar's rows are this far apart, so that dilated taps slide too
  bool slides;
  int images = 1;  // of one thread
  Divider channels, columns, per_column, planes, combs, plane_phases, row_phases, column_phases,
      multiplier;

  Bars(const Convolution& job, int64_t enough_threads) : Walk(job) {
    const int height = down.targets_per_phase();
    const bool combs_fill = down.axis.stride == 1 && height / down.spacing >= kRows - 2;
    slides = down.most_taps() > 1 && (combs_fill || (down.spacing == 1 && down.step <= 2));
    comb = combs_fill ? down.spacing : 1;
    channels = Divider(groups * target_channels());
    columns = Divider(across.targets);
    planes = Divider(deep.targets);
    plane_phases = Divider(deep.phases);
    combs = Divider(comb);
    row_phases = Divider(down.used_phases());
    column_phases = Divider(across.phases);
    multiplier = Divider(target_channels());
    per_column = Divider(ceil_div(height, comb * kRows) * comb * down.used_phases());
    constexpr int64_t kMostImages = 8;
    images = std::clamp<int64_t>(per_channel() * channels.divisor() / enough_threads, 1,
                                 std::min(batch, kMostImages));
  }

  // Of one channel, counting a bar once for all the images that its thread takes.
  int64_t per_channel() const {
    return ceil_div<int64_t>(batch, images) * planes.divisor() * per_column.divisor() *
           columns.divisor();
  }

  // Steps down a column are ints, which makes an address one instruction.
  bool steps_fit() const {
    const double gap = std::max(1.0 * comb * down.step, 1.0 * down.spacing);
    return gap * from.row <= INT32_MAX && 1.0 * comb * down.phases * to.row <= INT32_MAX;
  }

  __device__ __forceinline__ int images_from(int64_t first) const {
    return static_cast<int>(std::min<int64_t>(images, batch - first));
  }

  struct Bar {
    int first_row;  // of the target
    int rows;       // that lie inside it
    int top;        // the source row of the first target's first tap
    PhaseTaps vertical;
  };

  __device__ __forceinline__ Bar bar(int index) const {
    const auto [rest, phase] = row_phases.split(index);
    const auto [tile, tooth] = combs.split(rest);
    const int first = tile * kRows * comb + tooth, first_row = first * down.phases + phase;
    const PhaseTaps vertical = down.taps(phase);
    int rows = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) rows += first_row + r * comb * down.phases < down.targets;
    return {first_row, rows, first * down.step + vertical.offset, vertical};
  }
};

// The part of a source column that kTaps taps of a bar read. Row r meets tap j at r * kStep + j.
template <typename T, int kTaps, int kStep>
struct Stretch {
  static constexpr int kLength = (kRows - 1) * kStep + kTaps;

  int64_t start;
  int step;
  unsigned inside = 0;  // a bit for each element that is not padding
  Accumulator<T> values[kLength] = {};

  __device__ __forceinline__ Stretch(const Bars& job, const Bars::Bar& bar, int first_tap) {
    const int gap = kTaps == 1 ? job.comb * job.down.step : job.down.spacing;
    const int top = bar.top + first_tap * job.down.spacing;
    const int needed = (bar.rows - 1) * kStep + (kTaps == 1 ? 1 : bar.vertical.count - first_tap);
    start = top * job.from.row;
    step = static_cast<int>(gap * job.from.row);
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      if (i < needed && job.down.has_source(top + i * gap)) inside |= 1u << i;
    }
  }

  // The padding is the same in every column, and stays zero.
  __device__ __forceinline__ void fetch(const T* __restrict__ first) {
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      if (inside >> i & 1) values[i] = static_cast<Accumulator<T>>(first[int64_t{step} * i]);
    }
  }
};

// The taps of one phase that fall inside the source, from a target's column or plane.
__device__ __forceinline__ PhaseTaps taps_inside(const Gather& across, int column, int phase) {
  PhaseTaps taps = across.taps(phase);
  taps.offset += column * across.step;
  return across.reaching_sources(taps, 1);
}

template <typename T, int kTaps, int kStep>
__global__ void __launch_bounds__(kBlock, 5) write_image(const Bars job) {
  using Real = Accumulator<T>;
  int64_t index = global_thread();
  const bool interleaved = job.to.interleaved();
  int channel = interleaved ? peel(index, job.channels) : 0;
  const int x = peel(index, job.columns);
  const auto bar = job.bar(peel(index, job.per_column));
  const int z = peel(index, job.planes);
  if (!interleaved) channel = peel(index, job.channels);
  const int64_t image = index * job.images;
  if (image >= job.batch || bar.rows == 0) return;
  const auto [group, copy] = job.multiplier.split(channel);
  const auto [column, phase] = job.column_phases.split(x);
  const PhaseTaps horizontal = taps_inside(job.across, column, phase);
  const auto [plane, plane_phase] = job.plane_phases.split(z);
  const PhaseTaps in_depth = taps_inside(job.deep, plane, plane_phase);

  const T* const filter = static_cast<const T*>(job.filter.data) + copy * job.to_step +
                          job.first_weight(group, in_depth, bar.vertical, horizontal);
  const T* in =
      job.from.at<const T>(image, group * job.from_channels, in_depth.offset, 0, horizontal.offset);
  T* out = job.to.at<T>(image, channel, z, bar.first_row, x);
  const int64_t in_step = job.across.spacing * job.from.column;
  const int out_step = static_cast<int>(job.comb * job.down.phases * job.to.row);
  const Real bias = job.bias_of<T>(channel);
  Stretch<T, kTaps, kStep> stretch(job, bar, 0);

  for (int left = job.images_from(image); left > 0; --left) {
    Real sums[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[r] = bias;
    for (int first = 0; first < bar.vertical.count; first += kTaps) {
      if (bar.vertical.count > kTaps) stretch = {job, bar, first};
      // Each plane of the filter, for each of the source's channels that reach this one.
      for (int part = 0, i = 0; i < in_depth.count;) {
        const T* source = in + stretch.start + part * job.from.channel +
                          int64_t{i} * job.deep.spacing * job.from.plane;
        const T* weights =
            filter + (i * job.plane_step + first * job.row_step + part * job.from_step);
#pragma unroll 1
        for (int k = horizontal.count; k > 0; --k, source += in_step, weights += job.column_step) {
          stretch.fetch(source);
#pragma unroll
          for (int j = 0; j < kTaps; ++j) {
            if (j > 0 && first + j >= bar.vertical.count) break;
            const Real weight = static_cast<Real>(weights[j * job.row_step]);
#pragma unroll
            for (int r = 0; r < kRows; ++r) {
              sums[r] = std::fma(weight, stretch.values[r * kStep + j], sums[r]);
            }
          }
        }
        if (++part == job.from_channels) part = 0, ++i;
      }
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (r < bar.rows) out[int64_t{out_step} * r] = static_cast<T>(sums[r]);
    }
    in += job.from.outer;
    out += job.to.outer;
  }
}

// How the filter pass shares out its work. A block sums one square of taps, for `lanes` channels,
// over one piece of their bars.
struct Shares {
  Divider lanes, channel_blocks, tap_columns, tap_rows, tap_planes;
  int64_t bars;
};

template <typename T, int kTaps, int kStep>
__global__ void __launch_bounds__(kBlock, kTaps > 3 || kStep > 1 ? 3 : 4)
    sum_filter(const Bars job, const Shares shares, const Pieces pieces) {
  using Real = Accumulator<T>;
  const int lanes = shares.lanes.divisor(), workers = kBlock / lanes;
  int64_t piece = blockIdx.x;
  const int first_k = peel(piece, shares.tap_columns) * kTaps;
  const int first_j = peel(piece, shares.tap_rows) * kTaps;
  const int plane_tap = peel(piece, shares.tap_planes);
  const int first_channel = peel(piece, shares.channel_blocks) * lanes;
  const auto [worker, lane] = shares.lanes.split(threadIdx.x);
  const int channel = first_channel + lane, channels = job.channels.divisor();
  const int64_t end = channel < channels ? std::min((piece + 1) * pieces.length, shares.bars) : 0;

  Real sums[kTaps][kTaps] = {};
  const int upstream_step = static_cast<int>(job.comb * job.to.row);
  const int64_t in_step = job.x.dilation * job.from.column;
  for (int64_t next = piece * pieces.length + worker; next < end; next += workers) {
    int64_t image = next;
    const int x = peel(image, job.columns);
    const auto bar = job.bar(peel(image, job.per_column));
    const int z = peel(image, job.planes);
    const int plane = z * job.z.stride - job.z.before + plane_tap * job.z.dilation;
    if (!job.deep.has_source(plane)) continue;
    image *= job.images;
    Stretch<T, kTaps, kStep> stretch(job, bar, first_j);
    const int column = x * job.x.stride - job.x.before + first_k * job.x.dilation;
    const int group = job.multiplier.split(channel).quotient;
    const T* in = job.from.at<const T>(image, group, plane, 0, column) + stretch.start;
    const T* upstream = job.to.at<const T>(image, channel, z, bar.first_row, x);
    Real grads[kRows] = {};
#pragma unroll 1
    for (int left = job.images_from(image); left > 0; --left) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (r < bar.rows) grads[r] = static_cast<Real>(upstream[int64_t{upstream_step} * r]);
      }
#pragma unroll
      for (int k = 0; k < kTaps; ++k) {
        if (first_k + k >= job.x.taps || !job.across.has_source(column + k * job.x.dilation))
          continue;
        stretch.fetch(in + k * in_step);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          if (r >= bar.rows) break;  // a zero would not cancel an infinite input
#pragma unroll
          for (int j = 0; j < kTaps; ++j) {
            sums[j][k] = std::fma(grads[r], stretch.values[r * kStep + j], sums[j][k]);
          }
        }
      }
      in += job.from.outer;
      upstream += job.to.outer;
    }
  }

  Real* const shared = reinterpret_cast<Real*>(shared_memory);
#pragma unroll
  for (int tap = 0; tap < kTaps * kTaps; ++tap) {
    shared[tap * (kBlock + 1) + threadIdx.x] = sums[tap / kTaps][tap % kTaps];
  }
  __syncthreads();
  for (int tap = worker; tap < kTaps * kTaps; tap += workers) {
    const int j = first_j + tap / kTaps, k = first_k + tap % kTaps;
    if (channel >= channels || j >= job.y.taps || k >= job.x.taps) continue;
    Real total = 0;
    for (int other = lane; other < kBlock; other += lanes) {
      total += shared[tap * (kBlock + 1) + other];
    }
    pieces.of<Real>(piece)[((plane_tap * job.y.taps + j) * job.x.taps + k) * channels + channel] =
        total;
  }
}

template <typename T, int kTaps, int kStep>
void launch_pass(const backend::Cuda& gpu, const Bars& job) {
  const int channels = job.channels.divisor();
  if (job.pass != Pass::kFilter) {
    const Grid grid{ceil_div<int64_t>(job.per_channel() * channels, kBlock), kBlock};
    return launch(gpu, grid, write_image<T, kTaps, kStep>, job);
  }
  const int lanes =
      job.input.interleaved() ? std::bit_ceil<unsigned>(std::min(channels, +kWarp)) : 1;
  const Shares shares{Divider(lanes),
                      Divider(ceil_div(channels, lanes)),
                      Divider(ceil_div(job.x.taps, kTaps)),
                      Divider(ceil_div(job.y.taps, kTaps)),
                      Divider(job.z.taps),
                      job.per_channel()};
  const int64_t blocks = int64_t{shares.channel_blocks.divisor()} * shares.tap_columns.divisor() *
                         shares.tap_rows.divisor() * job.z.taps;
  const Pieces pieces =
      Pieces::plan(job, shares.bars, ceil_div(4, job.images) * kBlock / lanes, blocks);
  const Grid grid{blocks * pieces.count, kBlock,
                  kTaps * kTaps * (kBlock + 1) * sizeof(Accumulator<T>)};
  launch(gpu, grid, sum_filter<T, kTaps, kStep>, job, shares, pieces);
  add_pieces(gpu, job, pieces);
}

// Taller filters take several turns of the tallest kernel.
template <typename T, int kStep>
void launch_sliding(const backend::Cuda& gpu, const Bars& job) {
  if (job.down.most_taps() <= 3) return launch_pass<T, 3, kStep>(gpu, job);
  if (job.down.most_taps() <= 5) return launch_pass<T, 5, kStep>(gpu, job);
  launch_pass<T, 7, kStep>(gpu, job);
}

}  // namespace

void run(const backend::Cuda& gpu, const Depthwise& job) {
  const Bars bars(job, int64_t{2048} * multiprocessors());
  if (!bars.steps_fit()) return run(gpu, General{job});
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, double>) {
      if (bars.slides && bars.down.step == 1) return launch_sliding<T, 1>(gpu, bars);
      if (bars.slides) return launch_sliding<T, 2>(gpu, bars);
    }
    launch_pass<T, 1, 1>(gpu, bars);
  });
}

}  // namespace torch_gradops::conv
