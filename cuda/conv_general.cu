// Any convolution on CUDA, as a matrix product whose image operand is gathered tile by tile.
//
// An image pass multiplies [pixels, taps x channels] by [taps x channels, target channels], one
// phase at a time. The filter pass multiplies [taps x channels, pixels] by [pixels, channels].
#include "conv_common.cuh"

namespace torch_gradops::conv {
namespace {

using namespace cuda;

constexpr int kDepth = 16;  // of the slice of both operands that is in shared memory
constexpr int kQuad = 4;    // a thread holds a square of this many sums a side

// A square of the product, held by one block.
template <typename Real, int kSide>
struct Tile {
  static constexpr int kQuads = kSide / kQuad, kBlock = kQuads * kQuads;
  static constexpr int kPitch = kSide + kQuad;  // spreads stores along the depth over the banks
  static constexpr int kLoads = kSide * kDepth / kBlock;

  static Grid grid(int64_t blocks) { return {blocks, kBlock, 2 * kDepth * kPitch * sizeof(Real)}; }

  // One operand's next slice, on its way through registers. Neighbouring threads read along
  // whichever direction is contiguous in memory.
  template <typename Read>
  struct Slice {
    Read read;  // (line of the tile, depth) -> element
    bool along_depth;
    Real held[kLoads];

    __device__ __forceinline__ int line(int i) const {
      return along_depth ? threadIdx.x / kDepth + i * (kBlock / kDepth) : threadIdx.x % kSide;
    }
    __device__ __forceinline__ int depth(int i) const {
      return along_depth ? threadIdx.x % kDepth : threadIdx.x / kSide + i * (kBlock / kSide);
    }
    __device__ __forceinline__ void fetch(int64_t start, int64_t end) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        held[i] = start + depth(i) < end ? read(line(i), start + depth(i)) : Real{0};
      }
    }
    __device__ __forceinline__ void share(Real* slice) const {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) slice[depth(i) * kPitch + line(i)] = held[i];
    }
  };

  int row;  // of this thread's square, as is the next
  int column;
  Pack<Real, kQuad> sums[kQuad] = {};

  __device__ __forceinline__ explicit Tile(bool along_columns)
      : row((along_columns ? threadIdx.x / kQuads : threadIdx.x % kQuads) * kQuad),
        column((along_columns ? threadIdx.x % kQuads : threadIdx.x / kQuads) * kQuad) {}

  template <typename Left, typename Right>
  __device__ __forceinline__ void multiply(int64_t begin, int64_t end, Left read_left,
                                           bool left_along_depth, Right read_right,
                                           bool right_along_depth) {
    Real* const lefts = reinterpret_cast<Real*>(shared_memory);
    Real* const rights = lefts + kDepth * kPitch;
    Slice<Left> left{read_left, left_along_depth, {}};
    Slice<Right> right{read_right, right_along_depth, {}};
    // Each turn fetches one slice while it multiplies the one before.
    for (int64_t start = begin;; start += kDepth) {
      left.fetch(start, end);
      right.fetch(start, end);
      if (start > begin) {
#pragma unroll
        for (int k = 0; k < kDepth; ++k) {
          const auto scalars = load<kQuad>(lefts + k * kPitch + row);
          const auto vector = load<kQuad>(rights + k * kPitch + column);
#pragma unroll
          for (int i = 0; i < kQuad; ++i) add_scaled(sums[i], scalars[i], vector);
        }
        if (start < end) __syncthreads();
      }
      if (start >= end) return;
      left.share(lefts);
      right.share(rights);
      __syncthreads();
    }
  }
};

struct Product : Walk {
  Divider columns;  // of one phase, as is the next
  Divider rows;
  Divider channels;  // of a group of the source
  Divider channel_tiles;

  Product(const Convolution& job, int side)
      : Walk(job),
        columns(across.targets_per_phase()),
        rows(down.targets_per_phase()),
        channels(source_channels()),
        channel_tiles(ceil_div(target_channels(), side)) {}

  struct Pixel {
    int64_t image;
    int row;
    int column;
  };

  __device__ __forceinline__ Pixel pixel(int64_t index) const {
    const int column = peel(index, columns), row = peel(index, rows);
    return {index, row, column};
  }

  // What `pixel` reads through tap (j, k) of its phase.
  template <typename T>
  __device__ __forceinline__ Accumulator<T> read(const Pixel& pixel, int channel, Taps vertical,
                                                 int j, Taps horizontal, int k) const {
    const int row = pixel.row * down.step + vertical.offset + j * down.spacing;
    const int column = pixel.column * across.step + horizontal.offset + k * across.spacing;
    if (pixel.image >= batch || !down.has_source(row) || !across.has_source(column)) return 0;
    return static_cast<Accumulator<T>>(*source().at<const T>(pixel.image, channel, row, column));
  }
};

constexpr int kWide = 64, kNarrow = 32;

template <typename T>
__global__ void __launch_bounds__(Tile<float, kWide>::kBlock)
    write_image(const Product job, Divider groups, Divider row_phases, Divider column_phases) {
  using Real = Accumulator<T>;
  int64_t index = blockIdx.x;
  const int first_channel = peel(index, job.channel_tiles) * kWide, group = peel(index, groups);
  const int column_phase = peel(index, column_phases), row_phase = peel(index, row_phases);
  const int64_t first_pixel = index * kWide;
  const Taps vertical = job.down.taps(row_phase), horizontal = job.across.taps(column_phase);

  const auto read_source = [&](int line, int depth) {
    const auto [tap, channel] = job.channels.split(depth);
    return job.read<T>(job.pixel(first_pixel + line), group * job.source_channels() + channel,
                       vertical, tap / horizontal.count, horizontal, tap % horizontal.count);
  };
  const auto read_weight = [&](int line, int depth) -> Real {
    if (first_channel + line >= job.target_channels()) return 0;
    const auto [tap, channel] = job.channels.split(depth);
    return static_cast<Real>(
        *job.weight<T>(group, channel, first_channel + line,
                       vertical.first + tap / horizontal.count * job.down.tap_step,
                       horizontal.first + tap % horizontal.count * job.across.tap_step));
  };
  Tile<Real, kWide> tile(job.target().interleaved());
  tile.multiply(0, vertical.count * horizontal.count * job.source_channels(), read_source,
                job.source().interleaved(), read_weight, false);

#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const auto pixel = job.pixel(first_pixel + tile.row + i);
    const int y = pixel.row * job.down.phases + row_phase;
    const int x = pixel.column * job.across.phases + column_phase;
    if (pixel.image >= job.batch || y >= job.down.targets || x >= job.across.targets) continue;
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      if (first_channel + tile.column + j >= job.target_channels()) break;
      const int channel = group * job.target_channels() + first_channel + tile.column + j;
      *job.target().at<T>(pixel.image, channel, y, x) =
          static_cast<T>(tile.sums[i][j] + job.bias_of<T>(channel));
    }
  }
}

template <typename T, int kSide>
__global__ void __launch_bounds__(Tile<float, kSide>::kBlock)
    sum_filter(const Product job, Divider groups, Divider weight_tiles, Divider filter_width,
               const Pieces pieces) {
  using Real = Accumulator<T>;
  int64_t index = blockIdx.x;
  const int first_channel = peel(index, job.channel_tiles) * kSide;
  const int first_weight = peel(index, weight_tiles) * kSide, group = peel(index, groups);
  const int weights = job.y.taps * job.x.taps * job.in_channels;  // of one output channel

  const auto read_input = [&](int line, int64_t pixel) -> Real {
    if (first_weight + line >= weights) return 0;
    const auto [tap, channel] = job.channels.split(first_weight + line);
    const auto [j, k] = filter_width.split(tap);
    return job.read<T>(job.pixel(pixel), group * job.in_channels + channel, {0, 0, -job.y.before},
                       j, {0, 0, -job.x.before}, k);
  };
  const auto read_upstream = [&](int line, int64_t pixel) -> Real {
    if (first_channel + line >= job.out_channels) return 0;
    const auto [image, y, x] = job.pixel(pixel);
    const int channel = group * job.out_channels + first_channel + line;
    return static_cast<Real>(*job.output.at<const T>(image, channel, y, x));
  };
  const int64_t begin = index * pieces.length, pixels = job.batch * job.y.outputs * job.x.outputs;
  Tile<Real, kSide> tile(true);
  tile.multiply(begin, std::min(begin + pieces.length, pixels), read_input,
                !job.input.interleaved(), read_upstream, !job.output.interleaved());

  Real* const sums = pieces.of<Real>(index) + group * job.out_channels;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const int weight = first_weight + tile.row + i, channel = first_channel + tile.column + j;
      if (weight >= weights || channel >= job.out_channels) break;
      sums[weight * job.groups * job.out_channels + channel] = tile.sums[i][j];
    }
  }
}

template <typename T>
void launch_image(const backend::Cuda& gpu, const Convolution& given) {
  const Product job(given, kWide);
  const int row_phases = job.down.used_phases(), column_phases = job.across.used_phases();
  const int64_t pixels = job.batch * job.rows.divisor() * job.columns.divisor();
  const int64_t blocks = ceil_div<int64_t>(pixels, kWide) * row_phases * column_phases *
                         job.groups * job.channel_tiles.divisor();
  launch(gpu, Tile<Accumulator<T>, kWide>::grid(blocks), write_image<T>, job, Divider(job.groups),
         Divider(row_phases), Divider(column_phases));
}

template <typename T, int kSide>
void launch_filter(const backend::Cuda& gpu, const Convolution& given) {
  const Product job(given, kSide);
  const int weight_tiles = ceil_div(job.taps() * job.in_channels, kSide);
  const int64_t blocks = int64_t{job.groups} * weight_tiles * job.channel_tiles.divisor();
  const Pieces pieces = Pieces::plan(job, job.output_pixels(), 16 * kDepth, blocks);
  launch(gpu, Tile<Accumulator<T>, kSide>::grid(blocks * pieces.count), sum_filter<T, kSide>, job,
         Divider(job.groups), Divider(weight_tiles), Divider(job.x.taps), pieces);
  add_pieces(gpu, job, pieces);
}

}  // namespace

void run(const backend::Cuda& gpu, const General& job) {
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    if (job.pass != Pass::kFilter) return launch_image<T>(gpu, job);
    // A stem's filter would leave most of a wide tile empty.
    const bool narrow = std::min(job.taps() * job.in_channels, job.out_channels) <= kNarrow;
    narrow ? launch_filter<T, kNarrow>(gpu, job) : launch_filter<T, kWide>(gpu, job);
  });
}

}  // namespace torch_gradops::conv
