// Depthwise convolution on the CPU. Vectors run across channels in either layout, so a tap is one
// multiply-add of whole vectors, whatever the filter's size, stride and dilation. Pixels of few
// channels share a vector with their neighbours.
#include "cpu/common/target.h"
#include "cpu/conv/sweep.h"

namespace torch_gradops::conv {
namespace {

using namespace cpu;

// Enough independent sums to keep two multipliers of latency four busy.
constexpr int kTilePixels = 8;

// The variants that slide and that read bfloat16 gain nothing where at::vec is plain loops.
#if defined(CPU_CAPABILITY_DEFAULT) && !defined(__aarch64__)
constexpr bool kHasVariants = false;
#else
constexpr bool kHasVariants = true;
#endif

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

// kPixels neighbours in one vector of channels, whose taps are taken kTaps at a time. T is the type
// of the source and of the line, which is the target or the upstream gradient.
template <typename T, int kPixels, int kTaps>
struct PixelTile {
  using Real = Accumulator<T>;

  const RunTerms<Real>& terms;
  int64_t source_offset;
  int channel;
  T* line;
  int64_t line_step;

  // Covers the filter with calls of body(number of taps as a Constant, source, weights).
  template <typename Body>
  GRADOPS_INLINE void for_each_group(const Body& body) const {
    for (const auto& row : terms.rows) {
      const T* source = static_cast<const T*>(row.source) + source_offset;
      Real* weights = row.weights + terms.weight_offset + channel;
      int left = terms.taps;
      const auto take = [&](auto taps) GRADOPS_INLINE {
        body(taps, source, weights);
        source += taps * terms.source_tap_step;
        weights += taps * terms.weight_tap_step;
      };
      do {
        take(Constant<kTaps>{});
        left -= kTaps;
      } while (left >= kTaps);
      for (; kTaps > 1 && left > 0; --left) take(Constant<1>{});
    }
  }

  // Loads once each source pixel that adjacent taps read, and calls body(pixel, tap, values) for
  // each of its uses.
  template <int kAdjacent, typename Body>
  GRADOPS_INLINE void slide(const T* source, const Body& body) const {
    GRADOPS_UNROLL
    for (int i = 0; i < kPixels + kAdjacent - 1; ++i, source += terms.pixel_step) {
      // Left alone, GCC keeps every multiple of the step, and runs out of registers for them.
      if constexpr (kAdjacent > 1) asm("" : "+r"(source));
      const Vec<T> values = load_vec(source);
      GRADOPS_UNROLL
      for (int tap = 0; tap < kAdjacent; ++tap) {
        if (i >= tap && i - tap < kPixels) body(i - tap, tap, values);
      }
    }
  }

  GRADOPS_INLINE void gather(const Real* bias) const {
    std::array<Vec<T>, kPixels> sums;
    sums.fill(load_vec(bias + channel));
    for_each_group([&]<int kCount>(Constant<kCount>, const T* source, Real* from) GRADOPS_INLINE {
      std::array<Vec<T>, kCount> weights;
      GRADOPS_UNROLL
      for (auto& weight : weights)
        weight = load_vec(std::exchange(from, from + terms.weight_tap_step));
      slide<kCount>(source, [&](int pixel, int tap, const Vec<T>& values) GRADOPS_INLINE {
        sums[pixel] = at::vec::fmadd(weights[tap], values, sums[pixel]);
      });
    });
    GRADOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) store_vec(line + i * line_step, sums[i]);
  }

  // `is_own` masks the lanes that no other tile covers.
  GRADOPS_INLINE void correlate(const Vec<T>& is_own) const {
    std::array<Vec<T>, kPixels> grads;
    GRADOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) grads[i] = load_vec(line + i * line_step);
    for_each_group([&]<int kCount>(Constant<kCount>, const T* source, Real* total) GRADOPS_INLINE {
      std::array<Vec<T>, kCount> sums;
      slide<kCount>(source, [&](int pixel, int tap, const Vec<T>& values) GRADOPS_INLINE {
        sums[tap] =
            pixel == 0 ? grads[0] * values : at::vec::fmadd(grads[pixel], values, sums[tap]);
      });
      GRADOPS_UNROLL
      for (const auto& sum : sums) {
        store_vec(total, load_vec(total) + (sum & is_own));
        total += terms.weight_tap_step;
      }
    });
  }
};

// Whole vectors of channels, of a run of pixels.
template <typename Real>
struct Line {
  Matrix pixels;
  const Real* bias;  // gathers if there is one, and otherwise correlates
  int first_channel = 0, end_channel = kLanes<Real>;
  int first_lane = 0, end_lane = kLanes<Real>;  // of each vector, that no other covers
  bool is_cold = false;               // whether the pixels come from memory rather than cache
  const void* cold_source = nullptr;  // the source row that does, if any
};

// The processor does not foresee a tile's steps from pixel to pixel.
template <int kPixels, typename T>
GRADOPS_INLINE inline void prefetch_next(const T* tile, int64_t step) {
  GRADOPS_UNROLL
  for (int i = 0; i < kPixels; ++i, tile += step) {
    asm("" : "+r"(tile));  // as in slide
    prefetch_after(tile, kPixels * step * sizeof(T));
  }
}

template <typename T, int kPixels, int kTaps>
__attribute__((noinline)) void run_tiles(const RunTerms<Accumulator<T>>& given,
                                         const Line<Accumulator<T>>& line, int start, int tiles) {
  const auto terms = given;  // copies, which the stores cannot alias
  const auto [pixels, bias, first_channel, end_channel, first_lane, end_lane, is_cold,
              cold_source] = line;
  const int64_t step = pixels.row_step;
  const Vec<T> lanes = Vec<T>::arange(0, 1),
               is_own = (lanes >= Vec<T>(first_lane)) & (lanes < Vec<T>(end_lane));
  for (int pixel = start; pixel < start + tiles * kPixels; pixel += kPixels) {
    for (int channel = first_channel; channel < end_channel; channel += kLanes<T>) {
      const int64_t source = terms.source_offset + pixel * terms.pixel_step + channel;
      const PixelTile<T, kPixels, kTaps> tile{
          terms, source, channel, static_cast<T*>(pixels.data) + pixel * step + channel, step};
      if (is_cold) [[unlikely]] {
        if (cold_source != nullptr)
          prefetch_next<kPixels>(static_cast<const T*>(cold_source) + source, terms.pixel_step);
        prefetch_next<kPixels>(tile.line, step);
      }
      bias != nullptr ? tile.gather(bias) : tile.correlate(is_own);
    }
  }
}

template <typename T>
void run_line(const RunTerms<Accumulator<T>>& terms, const Line<Accumulator<T>>& line) {
  const int adjacent = terms.source_tap_step == terms.pixel_step ? terms.taps : 1;
  for_each_tile_size<kTilePixels>(terms.pixels, [&](auto size, int start, int tiles) {
    // Long lines have few tiles that are smaller.
    constexpr bool kSlides = kHasVariants && size >= kTilePixels - 2 && sizeof(T) <= 4;
    if constexpr (kSlides && sizeof(T) == 4) {
      if (adjacent >= 7) return run_tiles<T, size, 7>(terms, line, start, tiles);
      if (adjacent >= 5) return run_tiles<T, size, 5>(terms, line, start, tiles);
    }
    if constexpr (kSlides) {
      if (adjacent >= 3) return run_tiles<T, size, 3>(terms, line, start, tiles);
    }
    run_tiles<T, size, 1>(terms, line, start, tiles);
  });
}

// For images that outgrow the cache. Reading at a stride gained nothing from it.
bool repays_prefetching(const Convolution& job) {
  if (job.x.stride > 1 && !job.adjoint()) return false;
  return job.input_elements() * element_bytes(job.dtype) > kSharedCacheBytes;
}

// Where the kernel finds its vectors of channels.
enum class Holding : uint8_t {
  kInPlace,  // in the tensors, which are interleaved and of a type that it reads
  kRows,     // in rows that are converted or transposed as they are needed
  kCopy,     // in a transposed copy of a whole small image, whose rows are too short for that
  kNarrow,   // in rows of pixels with so few channels that a vector spans several
};

// Whether vectors can be read from both tensors, and written to them, as they are.
template <typename Real>
bool has_vectors(const Convolution& job, int chunk_width) {
  const int last_chunk = (job.groups - 1) % chunk_width + 1;
  return job.out_channels == 1 && last_chunk >= kLanes<Real> && job.input.interleaved() &&
         job.output.interleaved();
}

bool reads_seldom(const Convolution& job) {
  const Gather x = Gather::along(job.x, job.adjoint());
  return x.most_taps() <= kMostReadsInPlace * x.step;
}

bool has_small_planes(const Convolution& job) {
  const auto is_small = [](const Strided& image, int64_t depth, int64_t height, int64_t width) {
    return image.column == 1 && (height == 1 || image.row == width) &&
           (depth == 1 || image.plane == height * width) &&
           depth * height * width < kSmallPlanePixels;
  };
  return is_small(job.input, job.z.inputs, job.y.inputs, job.x.inputs) &&
         is_small(job.output, job.z.outputs, job.y.outputs, job.x.outputs);
}

// The channels of a chunk, in whole vectors and nearly equal chunks.
template <typename Real>
int chunk_width(const Convolution& job, int most_vectors) {
  const int vectors = ceil_div(job.groups, kLanes<Real>);
  return ceil_div(vectors, ceil_div(vectors, most_vectors)) * kLanes<Real>;
}

template <typename Real>
Holding choose_holding(const Convolution& job) {
  if (job.out_channels > 1) return Holding::kRows;
  const int narrow_channels = job.input.interleaved() ? kLanes<Real> - 1 : kLanes<Real> / 2;
  if (job.x.stride == 1 && job.groups <= narrow_channels) return Holding::kNarrow;
  if (has_small_planes(job)) return Holding::kCopy;
  const bool readable =
      job.dtype == kDtypeOf<Real> || (kHasVariants && job.dtype == Dtype::kBFloat16);
  return readable && reads_seldom(job) &&
                 has_vectors<Real>(job, chunk_width<Real>(job, kInterleavedVectors))
             ? Holding::kInPlace
             : Holding::kRows;
}

template <typename Real>
Plan make_plan(const Convolution& job, int copies) {
  const Holding holding = choose_holding<Real>(job);
  const int width = chunk_width<Real>(job, holding == Holding::kCopy    ? kCopiedVectors
                                           : job.source().interleaved() ? kInterleavedVectors
                                                                        : kPlanarVectors);
  const int pitch = odd_pitch<Real>(width);
  Plan plan{.chunks = int64_t{ceil_div(job.groups, width)} * copies,
            .depth = job.source_channels(),
            .width = width,
            .strip_width = strip_width(job),
            .source = {.channels = pitch, .parts = job.source_channels()},
            .target_in_place = job.dtype == kDtypeOf<Real> && has_vectors<Real>(job, width)};
  switch (holding) {
    case Holding::kInPlace:
      plan.source.in_place = plan.target_in_place = true;
      break;
    case Holding::kRows:
      break;
    case Holding::kCopy:
      plan.copy_pitch = pitch;
      plan.strip_width = job.adjoint() ? job.x.inputs : job.x.outputs;
      plan.source.in_place = reads_seldom(job);
      plan.target_in_place = true;
      break;
    case Holding::kNarrow:
      plan.source.channels = plan.period = job.groups;
      break;
  }
  return plan;
}

template <typename Real>
class DepthwiseKernel {
 public:
  explicit DepthwiseKernel(const Convolution& job)
      : job_(job),
        multiplier_(job.out_channels),
        copies_(job.adjoint() ? 1 : multiplier_),
        prefetches_(repays_prefetching(job)) {
    plan = make_plan<Real>(job, copies_);
  }

  // With a multiplier, a chunk makes one of the copies of its input channels.
  Chunk chunk(int64_t index) const {
    const int64_t group = index / copies_ * plan.width;
    const int count = std::min<int64_t>(plan.width, job_.groups - group);
    const Channels inputs{group, count};
    const Channels outputs{group * multiplier_ + index % copies_, count, multiplier_};
    const int64_t step = job_.filter.outer;
    return {job_.adjoint() ? outputs : inputs, job_.adjoint() ? inputs : outputs,
            outputs.first * step, step, multiplier_ * step};
  }

  void gather(const RunTerms<Real>& terms, const Matrix& target, const Real* bias) const {
    run(terms, target, bias);
  }

  void correlate(const RunTerms<Real>& terms, const Matrix& upstream) const {
    run(terms, upstream, nullptr);
  }

  Plan plan;

 private:
  // Takes as many neighbours as fit a vector for one pixel, and then likewise those left over.
  void run_narrow(RunTerms<Real> terms, Matrix pixels, const Real* bias) const {
    for (int left = terms.pixels; left > 0;) {
      const int together = std::min(kLanes<Real> / plan.period, left);
      const int lanes = together * plan.period;
      terms.pixels = left / together;
      terms.pixel_step = pixels.row_step = lanes;
      run_line<Real>(terms, {.pixels = pixels, .bias = bias, .end_lane = lanes});
      terms.source_offset += terms.pixels * lanes;
      pixels = pixels.shifted(terms.pixels * lanes);
      left %= together;
    }
  }

  void run(const RunTerms<Real>& terms, const Matrix& pixels, const Real* bias) const {
    if (plan.period > 0) return run_narrow(terms, pixels, bias);
    const bool padded = !plan.target_in_place || plan.copy_pitch > 0;
    Line<Real> line{.pixels = pixels, .bias = bias, .is_cold = prefetches_ && !padded};
    // The other rows were read for the line above.
    if (line.is_cold && plan.source.in_place && !terms.rows.empty())
      line.cold_source = std::max(terms.rows.front().source, terms.rows.back().source);
    const auto run_channels = [&](int first, int count) {
      line.first_channel = first, line.end_channel = first + count;
      if constexpr (kHasVariants && std::is_same_v<Real, float>) {
        if (pixels.dtype == Dtype::kBFloat16) return run_line<c10::BFloat16>(terms, line);
      }
      run_line<Real>(terms, line);
    };
    const int end = padded ? round_up(terms.channels, kLanes<Real>) : terms.channels;
    const int rest = end % kLanes<Real>, whole = end - rest;
    // Tensors are best read in order. A window is in cache, and one vector's weights fit L1.
    const int together = plan.source.in_place ? whole : kLanes<Real>;
    for (int first = 0; first < whole; first += together) run_channels(first, together);
    if (rest == 0) return;
    // The last vector steps back over its neighbour.
    line.first_lane = kLanes<Real> - rest;
    run_channels(end - kLanes<Real>, kLanes<Real>);
  }

  const Convolution& job_;
  int multiplier_;
  int copies_;
  bool prefetches_;
};

}  // namespace

void run(Target, const Depthwise& job) { sweep<DepthwiseKernel>(job); }

}  // namespace torch_gradops::conv
