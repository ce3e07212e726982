// Depthwise convolution on the CPU. Vectors run across channels in either layout, so a tap is one
// multiply-add of whole vectors, whatever the filter's size, stride and dilation.
#include "cpu/conv_sweep.h"
#include "cpu/target.h"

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
struct Tile {
  using Real = Accumulator<T>;

  const Terms<Real>& terms;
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

  GRADOPS_INLINE void correlate() const {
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
        store_vec(total, load_vec(total) + sum);
        total += terms.weight_tap_step;
      }
    });
  }
};

// Gathers if there is a bias, and otherwise correlates.
template <typename T, int kPixels, int kTaps>
__attribute__((noinline)) void run_tiles(const Terms<Accumulator<T>>& given, const Matrix& pixels,
                                         const Accumulator<T>* bias, int start, int tiles) {
  const auto terms = given;  // a copy, which the stores cannot alias
  T* const line = static_cast<T*>(pixels.data);
  const int64_t step = pixels.row_step;
  for (int pixel = start; pixel < start + tiles * kPixels; pixel += kPixels) {
    for (int channel = 0; channel < terms.channels; channel += kLanes<T>) {
      const Tile<T, kPixels, kTaps> tile{terms,
                                         terms.source_offset + pixel * terms.pixel_step + channel,
                                         channel, line + pixel * step + channel, step};
      bias != nullptr ? tile.gather(bias) : tile.correlate();
    }
  }
}

template <typename T>
void run_line(const Terms<Accumulator<T>>& terms, const Matrix& line, const Accumulator<T>* bias) {
  const int adjacent = terms.source_tap_step == terms.pixel_step ? terms.taps : 1;
  for_each_tile_size<kTilePixels>(terms.pixels, [&](auto size, int start, int tiles) {
    // Long lines have few tiles that are smaller.
    constexpr bool kSlides = kHasVariants && size >= kTilePixels - 2 && sizeof(T) <= 4;
    if constexpr (kSlides && sizeof(T) == 4) {
      if (adjacent >= 7) return run_tiles<T, size, 7>(terms, line, bias, start, tiles);
      if (adjacent >= 5) return run_tiles<T, size, 5>(terms, line, bias, start, tiles);
    }
    if constexpr (kSlides) {
      if (adjacent >= 3) return run_tiles<T, size, 3>(terms, line, bias, start, tiles);
    }
    run_tiles<T, size, 1>(terms, line, bias, start, tiles);
  });
}

bool has_small_planes(const Convolution& job) {
  const auto is_small = [](const Strided& image, int64_t height, int64_t width) {
    return image.column == 1 && image.row == width && height * width <= 1024;
  };
  return is_small(job.input, job.y.inputs, job.x.inputs) &&
         is_small(job.output, job.y.outputs, job.x.outputs);
}

template <typename Real>
class DepthwiseKernel {
 public:
  explicit DepthwiseKernel(const Convolution& job)
      : job_(job), multiplier_(job.out_channels), copies_(job.adjoint() ? 1 : multiplier_) {
    const bool copied = multiplier_ == 1 && has_small_planes(job);
    // Interleaved pixels are read in long stretches, and planar ones from few planes at a time.
    const int most_vectors = copied ? 3 : job.source().interleaved() ? 16 : 1;
    const int vectors = ceil_div(job.groups, kLanes<Real>);
    const int width = ceil_div(vectors, ceil_div(vectors, most_vectors)) * kLanes<Real>;
    const int pitch = odd_pitch<Real>(width);
    const bool vectorised = multiplier_ == 1 && job.groups % kLanes<Real> == 0 &&
                            job.input.interleaved() && job.output.interleaved();
    const bool has_reals = copied || (vectorised && job.dtype == kDtypeOf<Real>);
    const bool readable =
        has_reals || (vectorised && kHasVariants && job.dtype == Dtype::kBFloat16);
    // A filter that reuses each pixel little is bound by memory, and does not repay a copy.
    const Gather x = Gather::along(job.x, job.adjoint());
    const bool in_place = readable && x.most_taps() <= 3 * x.step;
    plan = {.chunks = int64_t{ceil_div(job.groups, width)} * copies_,
            .depth = job.source_channels(),
            .width = width,
            .strip_width = copied ? x.targets : strip_width(job),
            .source = {.channels = pitch, .parts = job.source_channels(), .in_place = in_place},
            .target_in_place = in_place || has_reals,
            .copy_pitch = copied ? pitch : 0};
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

  void gather(const Terms<Real>& terms, const Matrix& target, const Real* bias) const {
    run(terms, target, bias);
  }

  void correlate(const Terms<Real>& terms, const Matrix& upstream) const {
    run(terms, upstream, nullptr);
  }

  Plan plan;

 private:
  void run(Terms<Real> terms, const Matrix& line, const Real* bias) const {
    if constexpr (kHasVariants && std::is_same_v<Real, float>) {
      if (line.dtype == Dtype::kBFloat16) return run_line<c10::BFloat16>(terms, line, bias);
    }
    // Tensors are best read in order. A window is in cache, and one vector's weights fit L1.
    const int channels = terms.channels;
    if (!plan.source.in_place) terms.channels = kLanes<Real>;
    for (int channel = 0; channel < channels; channel += terms.channels) {
      run_line<Real>(terms, line.shifted(channel), bias == nullptr ? nullptr : bias + channel);
      terms.source_offset += kLanes<Real>;
      terms.weight_offset += kLanes<Real>;
    }
  }

  const Convolution& job_;
  int multiplier_;
  int copies_;
};

}  // namespace

void run(Target, const Depthwise& job) { sweep<DepthwiseKernel>(job); }

}  // namespace torch_gradops::conv
