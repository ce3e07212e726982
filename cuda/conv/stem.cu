// Stems on CUDA. A block copies the patch of source that a tile of one phase reads into shared
// memory, with its weights. Each thread then holds a few channels of a few rows of one column.
#include "walk.cuh"

namespace torch_gradops::conv {
namespace {

using namespace cuda;

constexpr int kWarps = 4, kBlock = kWarps * kWarp;
constexpr int kQuad = 4;

struct Tiling : Walk {
  Divider patch_columns;
  int patch_rows;
  Divider patch_channels;  // as many of the source's as fit shared memory at once
  int plane;               // one channel of the patch; odd, to spread channels over the banks
  int channel_weights;     // of one source channel
  Divider channel_tiles, column_phases, row_phases, column_tiles, row_tiles;

  Tiling(const Convolution& job, int channels, int rows)
      : Walk(job),
        patch_columns((kWarp - 1) * across.step + across.most_taps()),
        patch_rows((rows - 1) * down.step + down.most_taps()),
        plane(patch_columns.divisor() * patch_rows | 1),
        channel_weights(down.most_taps() * across.most_taps() * channels),
        channel_tiles(ceil_div(target_channels(), channels)),
        column_phases(across.used_phases()),
        row_phases(down.used_phases()),
        column_tiles(ceil_div(across.targets_per_phase(), kWarp)),
        row_tiles(ceil_div(down.targets_per_phase(), rows)) {
    const int most = kSharedBytesLimit / sizeof(float) / (plane + channel_weights);
    patch_channels = Divider(ceil_div(source_channels(), ceil_div(source_channels(), most)));
  }

  Grid grid() const {
    return {batch * row_tiles.divisor() * column_tiles.divisor() * row_phases.divisor() *
                column_phases.divisor() * channel_tiles.divisor(),
            kBlock, int64_t{sizeof(float)} * patch_channels.divisor() * (plane + channel_weights)};
  }
};

// A thread copies one column of one channel. Its neighbours take what is adjacent in memory.
template <typename T>
__device__ __forceinline__ void load_patch(const Tiling& job, float* patch, int64_t image,
                                           int first_channel, int top, int left) {
  const int columns = job.patch_columns.divisor();
  const bool interleaved = job.from.interleaved();
  for (int i = threadIdx.x; i < job.patch_channels.divisor() * columns; i += kBlock) {
    const auto [slow, fast] =
        interleaved ? job.patch_channels.split(i) : job.patch_columns.split(i);
    const int channel = interleaved ? fast : slow, column = interleaved ? slow : fast;
    const bool inside =
        first_channel + channel < job.from_channels && job.across.has_source(left + column);
    const T* __restrict__ from =
        job.from.at<const T>(image, first_channel + channel, 0, top, left + column);
    float* to = patch + channel * job.plane + column;
#pragma unroll 8
    for (int row = 0; row < job.patch_rows; ++row, from += job.from.row, to += columns) {
      *to = inside && job.down.has_source(top + row) ? static_cast<float>(*from) : 0;
    }
  }
}

template <typename T, int kChannels>
__device__ __forceinline__ void write_pixel(const Tiling& job, const Pack<float, kChannels>& sums,
                                            T* pixel, int first_channel) {
#pragma unroll
  for (int quad = 0; quad < kChannels; quad += kQuad) {
    const int channel = first_channel + quad, left = job.to_channels - channel;
    T* const to = pixel + channel * job.to.channel;
    Pack<T, kQuad> values;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) values[i] = static_cast<T>(sums[quad + i]);
    if (job.to.interleaved() && left >= kQuad &&
        reinterpret_cast<uintptr_t>(to) % sizeof(values) == 0) {
      store(to, values);
      continue;
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (i < left) to[i * job.to.channel] = values[i];
    }
  }
}

template <typename T, int kChannels, int kRows>
__global__ void __launch_bounds__(kBlock, 4) write_image(const Tiling job) {
  int64_t index = blockIdx.x;
  const int first_channel = peel(index, job.channel_tiles) * kChannels;
  const int column_phase = peel(index, job.column_phases), row_phase = peel(index, job.row_phases);
  const int first_column = peel(index, job.column_tiles) * kWarp;
  const int first_row = peel(index, job.row_tiles) * kWarps * kRows;
  const PhaseTaps vertical = job.down.taps(row_phase), horizontal = job.across.taps(column_phase);
  const int taps = vertical.count * horizontal.count, held = job.patch_channels.divisor();
  const int column = threadIdx.x % kWarp, row = threadIdx.x / kWarp * kRows;
  const int pitch = job.patch_columns.divisor(), row_step = job.down.step * pitch;
  float* const weights = reinterpret_cast<float*>(shared_memory);
  float* const patch = weights + held * job.channel_weights;

  Pack<float, kChannels> sums[kRows];
#pragma unroll
  for (int i = 0; i < kChannels; ++i) {
    const float bias = job.bias_of<T>(std::min(first_channel + i, job.to_channels - 1));
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[r][i] = bias;
  }
  const T* const filter =
      static_cast<const T*>(job.filter.data) + job.first_weight(0, {}, vertical, horizontal);
  for (int first = 0; first < job.from_channels; first += held) {
    const int channels = std::min(held, job.from_channels - first);
    if (first > 0) __syncthreads();
    load_patch<T>(job, patch, index, first, first_row * job.down.step + vertical.offset,
                  first_column * job.across.step + horizontal.offset);
    for (int i = threadIdx.x; i < channels * taps * kChannels; i += kBlock) {
      const int target = first_channel + i % kChannels, tap = i / kChannels % taps;
      const T* weight = filter + (first + i / kChannels / taps) * job.from_step +
                        target * job.to_step + tap / horizontal.count * job.row_step +
                        tap % horizontal.count * job.column_step;
      weights[i] = target < job.to_channels ? static_cast<float>(*weight) : 0;
    }
    __syncthreads();
    const float* next_weights = weights;
    for (int channel = 0; channel < channels; ++channel) {
      const float* line = patch + channel * job.plane + row * row_step + column * job.across.step;
      for (int j = 0; j < vertical.count; ++j, line += pitch) {
        for (int k = 0; k < horizontal.count; ++k, next_weights += kChannels) {
          const auto tap_weights = load<kChannels>(next_weights);
#pragma unroll
          for (int r = 0; r < kRows; ++r) add_scaled(sums[r], line[r * row_step + k], tap_weights);
        }
      }
    }
  }

  const int x = (first_column + column) * job.across.phases + column_phase;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int y = (first_row + row + r) * job.down.phases + row_phase;
    if (x >= job.across.targets || y >= job.down.targets) break;
    write_pixel(job, sums[r], job.to.at<T>(index, 0, 0, y, x), first_channel);
  }
}

template <typename T, int kChannels, int kRows>
void launch_image(const backend::Cuda& gpu, const Stem& job) {
  // The widest patch that Stem::takes allows must fit, one channel at a time.
  constexpr int kStep = kChannels > Stem::kMostChannels ? Stem::kMostStride : 1;
  constexpr int kPatch =
      ((kWarp - 1) * kStep + Stem::kMostTaps) * ((kWarps * kRows - 1) * kStep + Stem::kMostTaps);
  static_assert((kPatch + 1 + Stem::kMostTaps * Stem::kMostTaps * kChannels) * sizeof(float) <=
                kSharedBytesLimit);
  const Tiling tiling(job, kChannels, kWarps * kRows);
  launch(gpu, tiling.grid(), write_image<T, kChannels, kRows>, tiling);
}

}  // namespace

void run(const backend::Cuda& gpu, const Stem& job) {
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, double>) {
      const bool flat =
          job.z.inputs == 1 && job.z.outputs == 1 && job.z.taps == 1 && job.z.before == 0;
      if (flat && job.pass == Pass::kOutput) return launch_image<T, 16, 4>(gpu, job);
      if (flat && job.pass == Pass::kInput)
        return launch_image<T, Stem::kMostChannels, 8>(gpu, job);
    }
    // The filter's gradient is a long product of thin matrices, which has a tile size there.
    // Volumes go there too.
    run(gpu, General{job});
  });
}

}  // namespace torch_gradops::conv
