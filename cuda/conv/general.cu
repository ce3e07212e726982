// Any convolution on CUDA, as a matrix product whose image operand is gathered tile by tile.
//
// An image pass multiplies [pixels, taps x channels] by [taps x channels, target channels], one
// phase at a time. The filter pass multiplies [taps x channels, pixels] by [pixels, channels].
#include "walk.cuh"

namespace torch_gradops::conv {
namespace {

using namespace cuda;

constexpr int kDepth = 16;  // of the slice of both operands that is in shared memory
constexpr int kQuad = 4;    // a thread holds a square of this many sums a side

// One index of an operand, taken apart. Adding those of a line and a depth locates an element.
struct Place {
  int64_t offset;
  int z;
  int y;
  int x;

  // Outside every image, even when added to another Place.
  __device__ __forceinline__ static Place nowhere() {
    return {0, 0, -static_cast<int>(kSideLimit), 0};
  }
};

// A square of the product, held by one block.
template <typename T, int kSide>
struct SumSquare {
  using Real = Accumulator<T>;
  static constexpr int kQuads = kSide / kQuad, kBlock = kQuads * kQuads;
  static constexpr int kPitch = kSide + kQuad;  // spreads stores along the depth over the banks
  static constexpr int kLoads = kSide * kDepth / kBlock;

  // An operand's share of shared memory. Working out a Place takes divisions, so it is done once.
  struct Shared {
    Place lines[kSide];
    Place depths[kDepth];
    alignas(16) Real slice[kDepth][kPitch];
  };

  static Grid grid(int64_t blocks) { return {blocks, kBlock, 2 * sizeof(Shared)}; }

  struct Operand {
    const void* data;
    unsigned planes;  // elements outside these bounds are zeros
    unsigned height;
    unsigned width;
    bool along_depth;  // whether memory is contiguous that way, and so neighbouring threads read
    Real held[kLoads] = {};

    __device__ __forceinline__ int line(int i) const {
      return along_depth ? threadIdx.x / kDepth + i * (kBlock / kDepth) : threadIdx.x % kSide;
    }
    __device__ __forceinline__ int depth(int i) const {
      return along_depth ? threadIdx.x % kDepth : threadIdx.x / kSide + i * (kBlock / kSide);
    }
    __device__ __forceinline__ void fetch(const Shared& shared) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const Place a = shared.lines[line(i)], b = shared.depths[depth(i)];
        const bool inside = static_cast<unsigned>(a.z) + b.z < planes &&
                            static_cast<unsigned>(a.y) + b.y < height &&
                            static_cast<unsigned>(a.x) + b.x < width;
        held[i] = inside ? static_cast<Real>(static_cast<const T*>(data)[a.offset + b.offset]) : 0;
      }
    }
    __device__ __forceinline__ void share(Shared& shared) const {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) shared.slice[depth(i)][line(i)] = held[i];
    }
  };

  int row;  // of this thread's square, as is the next
  int column;
  Pack<Real, kQuad> sums[kQuad] = {};

  __device__ __forceinline__ explicit SumSquare(bool along_columns)
      : row((along_columns ? threadIdx.x / kQuads : threadIdx.x % kQuads) * kQuad),
        column((along_columns ? threadIdx.x % kQuads : threadIdx.x / kQuads) * kQuad) {}

  // Sums over depths [begin, end). line_of(side, line) and depth_of(side, depth) give the Places of
  // the left operand for side 0, and of the right one for side 1.
  template <typename Lines, typename Depths>
  __device__ __forceinline__ void multiply(Operand left, Operand right, int64_t begin, int64_t end,
                                           const Lines& line_of, const Depths& depth_of) {
    Shared* const shared = reinterpret_cast<Shared*>(shared_memory);
    const int thread = threadIdx.x;
    if (thread < 2 * kSide) {
      shared[thread / kSide].lines[thread % kSide] = line_of(thread / kSide, thread % kSide);
    }
    // Each turn fetches one slice into registers while it multiplies the one before.
    for (int64_t start = begin;; start += kDepth) {
      if (thread < 2 * kDepth) {
        const int64_t depth = start + thread % kDepth;
        shared[thread / kDepth].depths[thread % kDepth] =
            depth < end ? depth_of(thread / kDepth, depth) : Place::nowhere();
      }
      __syncthreads();
      left.fetch(shared[0]);
      right.fetch(shared[1]);
      if (start > begin) {
#pragma unroll
        for (int k = 0; k < kDepth; ++k) {
          const auto scalars = load<kQuad>(&shared[0].slice[k][row]);
          const auto vector = load<kQuad>(&shared[1].slice[k][column]);
#pragma unroll
          for (int i = 0; i < kQuad; ++i) add_scaled(sums[i], scalars[i], vector);
        }
      }
      if (start >= end) return;
      __syncthreads();
      left.share(shared[0]);
      right.share(shared[1]);
    }
  }
};

// The taps of one phase of each axis.
struct Phase {
  PhaseTaps z, y, x;

  __device__ __forceinline__ int taps() const { return z.count * y.count * x.count; }
};

// The source as a matrix with a line for each target pixel of a phase, which is never stored.
struct ImplicitMatrix : Walk {
  Divider columns, rows, planes;  // of one phase
  Divider channels;               // of a group of the source
  Divider channel_tiles;

  ImplicitMatrix(const Convolution& job, int side)
      : Walk(job),
        columns(across.targets_per_phase()),
        rows(down.targets_per_phase()),
        planes(deep.targets_per_phase()),
        channels(from_channels),
        channel_tiles(ceil_div(to_channels, side)) {}

  struct Pixel {
    int64_t image;
    int plane, row, column;
  };

  __device__ __forceinline__ Pixel pixel(int64_t index) const {
    const int column = peel(index, columns), row = peel(index, rows), plane = peel(index, planes);
    return {index, plane, row, column};
  }

  // Where a pixel of a phase reads the source, before the offset of a tap.
  __device__ __forceinline__ Place corner(const Pixel& pixel) const {
    if (pixel.image >= batch) return Place::nowhere();
    const int front = pixel.plane * deep.step, top = pixel.row * down.step,
              left = pixel.column * across.step;
    return {from.offset(pixel.image, 0, front, top, left), front, top, left};
  }

  // One of a phase's products, numbered by its tap along z, y and x, and by its channel.
  struct Summand {
    int i, j, k, channel;
  };

  __device__ __forceinline__ Summand summand(int index, const Phase& phase) const {
    const auto [tap, channel] = channels.split(index);
    const int line = tap / phase.x.count;
    return {line / phase.y.count, line % phase.y.count, tap % phase.x.count, channel};
  }

  __device__ __forceinline__ Place reach(int group, Summand term, const Phase& phase) const {
    const int plane = phase.z.offset + term.i * deep.spacing;
    const int row = phase.y.offset + term.j * down.spacing;
    const int column = phase.x.offset + term.k * across.spacing;
    return {from.offset(0, group * from_channels + term.channel, plane, row, column), plane, row,
            column};
  }
};

// Something that is never outside its bounds, such as a weight.
__device__ __forceinline__ Place at_offset(int64_t offset) { return {offset, 0, 0, 0}; }

constexpr int kWide = 64, kNarrow = 32;

template <typename T>
__global__ void __launch_bounds__(SumSquare<T, kWide>::kBlock)
    write_image(const ImplicitMatrix job, Divider groups, Divider plane_phases, Divider row_phases,
                Divider column_phases) {
  int64_t index = blockIdx.x;
  const int first_channel = peel(index, job.channel_tiles) * kWide, group = peel(index, groups);
  const int column_phase = peel(index, column_phases), row_phase = peel(index, row_phases),
            plane_phase = peel(index, plane_phases);
  const int64_t first_pixel = index * kWide;
  const Phase phase{job.deep.taps(plane_phase), job.down.taps(row_phase),
                    job.across.taps(column_phase)};

  const auto line_of = [&](bool is_weight, int line) -> Place {
    if (!is_weight) return job.corner(job.pixel(first_pixel + line));
    if (first_channel + line >= job.to_channels) return Place::nowhere();
    return at_offset(job.first_weight(group, phase.z, phase.y, phase.x) +
                     (first_channel + line) * job.to_step);
  };
  const auto depth_of = [&](bool is_weight, int depth) -> Place {
    const auto term = job.summand(depth, phase);
    if (!is_weight) return job.reach(group, term, phase);
    return at_offset(term.i * job.plane_step + term.j * job.row_step + term.k * job.column_step +
                     term.channel * job.from_step);
  };
  const unsigned planes = job.deep.sources, height = job.down.sources, width = job.across.sources;
  SumSquare<T, kWide> tile(job.to.interleaved());
  tile.multiply({job.from.data, planes, height, width, job.from.interleaved()},
                {job.filter.data, 1, 1, 1, false}, 0, phase.taps() * job.from_channels, line_of,
                depth_of);

#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const auto pixel = job.pixel(first_pixel + tile.row + i);
    const int z = pixel.plane * job.deep.phases + plane_phase;
    const int y = pixel.row * job.down.phases + row_phase;
    const int x = pixel.column * job.across.phases + column_phase;
    if (pixel.image >= job.batch || z >= job.deep.targets || y >= job.down.targets ||
        x >= job.across.targets)
      continue;
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      if (first_channel + tile.column + j >= job.to_channels) break;
      const int channel = group * job.to_channels + first_channel + tile.column + j;
      *job.to.at<T>(pixel.image, channel, z, y, x) =
          static_cast<T>(tile.sums[i][j] + job.bias_of<T>(channel));
    }
  }
}

template <typename T, int kSide>
__global__ void __launch_bounds__(SumSquare<T, kSide>::kBlock)
    sum_filter(const ImplicitMatrix job, Divider groups, Divider weight_tiles,
               const Pieces pieces) {
  int64_t index = blockIdx.x;
  const int first_channel = peel(index, job.channel_tiles) * kSide;
  const int first_weight = peel(index, weight_tiles) * kSide, group = peel(index, groups);
  const Phase phase{job.deep.taps(0), job.down.taps(0), job.across.taps(0)};
  const int weights = phase.taps() * job.in_channels;  // of one output channel

  const auto line_of = [&](bool is_upstream, int line) -> Place {
    if (is_upstream ? first_channel + line >= job.out_channels : first_weight + line >= weights) {
      return Place::nowhere();
    }
    if (is_upstream)
      return at_offset((group * job.out_channels + first_channel + line) * job.to.channel);
    return job.reach(group, job.summand(first_weight + line, phase), phase);
  };
  const auto depth_of = [&](bool is_upstream, int64_t depth) -> Place {
    const auto pixel = job.pixel(depth);
    if (!is_upstream) return job.corner(pixel);
    return at_offset(job.to.offset(pixel.image, 0, pixel.plane, pixel.row, pixel.column));
  };
  const int64_t begin = index * pieces.length, pixels = job.batch * job.output_volume();
  const unsigned planes = job.z.inputs, height = job.y.inputs, width = job.x.inputs;
  SumSquare<T, kSide> tile(true);
  tile.multiply({job.from.data, planes, height, width, !job.from.interleaved()},
                {job.to.data, 1, 1, 1, !job.to.interleaved()}, begin,
                std::min(begin + pieces.length, pixels), line_of, depth_of);

  auto* const sums = pieces.of<Accumulator<T>>(index) + group * job.out_channels;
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
  const ImplicitMatrix job(given, kWide);
  const int plane_phases = job.deep.used_phases(), row_phases = job.down.used_phases(),
            column_phases = job.across.used_phases();
  const int64_t pixels =
      job.batch * job.planes.divisor() * job.rows.divisor() * job.columns.divisor();
  const int64_t blocks = ceil_div<int64_t>(pixels, kWide) * plane_phases * row_phases *
                         column_phases * job.groups * job.channel_tiles.divisor();
  launch(gpu, SumSquare<T, kWide>::grid(blocks), write_image<T>, job, Divider(job.groups),
         Divider(plane_phases), Divider(row_phases), Divider(column_phases));
}

template <typename T, int kSide>
void launch_filter(const backend::Cuda& gpu, const Convolution& given) {
  const ImplicitMatrix job(given, kSide);
  const int weight_tiles = ceil_div(job.taps() * job.in_channels, kSide);
  const int64_t blocks = int64_t{job.groups} * weight_tiles * job.channel_tiles.divisor();
  const Pieces pieces = Pieces::plan(job, job.output_pixels(), 16 * kDepth, blocks);
  launch(gpu, SumSquare<T, kSide>::grid(blocks * pieces.count), sum_filter<T, kSide>, job,
         Divider(job.groups), Divider(weight_tiles), pieces);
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
