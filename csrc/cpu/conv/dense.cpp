// Dense and grouped convolution on the CPU, as small matrix products held in registers.
//
// Vectors usually run across the target's channels. A stem's input has too few to fill one, so for
// its gradient they run along the row instead, and pixels and weights swap roles in the product.
#include "cpu/common/target.h"
#include "cpu/conv/sweep.h"

namespace torch_gradops::conv {
namespace {

using namespace cpu;

// A tile of sums takes three quarters of the vector registers.
constexpr int kTileRows = 6;
#if defined(CPU_CAPABILITY_AVX512) || defined(__aarch64__)
constexpr int kTileVectors = 4;
#elif defined(CPU_CAPABILITY_AVX2)
constexpr int kTileVectors = 2;
#else
constexpr int kTileVectors = 1;  // at::vec makes each of two registers
#endif

// out[r][v] = initial[r][v] + the sum over rows, taps and depth of scalars[r] * vectors[v].
template <typename Real>
struct TileProduct {
  struct Factor {
    bool is_source;  // which pointer of a Row it starts from
    int64_t offset;
    int64_t tap_step;
    int64_t depth_step;

    const Real* in(const typename RunTerms<Real>::Row& row) const {
      return (is_source ? static_cast<const Real*>(row.source) : row.weights) + offset;
    }
  };

  std::span<const typename RunTerms<Real>::Row> rows;
  int taps;
  int64_t depth;
  Factor scalars;
  int64_t scalar_step;
  Factor vectors;
  const Real* initial;
  int64_t initial_step;
  bool initial_is_scalar;  // one number a row
  Real* out;
  int64_t out_step;
};

template <int kRows, int kVectors, typename Real>
__attribute__((noinline)) void multiply_tiles(const TileProduct<Real>& given, int start,
                                              int tiles) {
  const TileProduct<Real> product = given;  // a copy, which the stores cannot alias
  for (int first = start; first < start + tiles * kRows; first += kRows) {
    std::array<Vec<Real>, kRows * kVectors> sums;
    GRADOPS_UNROLL
    for (auto& sum : sums) sum = Vec<Real>(0);
    for (const auto& row : product.rows) {
      for (int tap = 0; tap < product.taps; ++tap) {
        const Real* scalars =
            product.scalars.in(row) + tap * product.scalars.tap_step + first * product.scalar_step;
        const Real* vectors = product.vectors.in(row) + tap * product.vectors.tap_step;
        int64_t left = product.depth;
        do {
          std::array<Vec<Real>, kVectors> loaded;
          GRADOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) loaded[v] = load_vec(vectors + v * kLanes<Real>);
          GRADOPS_UNROLL
          for (int r = 0; r < kRows; ++r) {
            const Vec<Real> scalar(scalars[r * product.scalar_step]);
            GRADOPS_UNROLL
            for (int v = 0; v < kVectors; ++v) {
              sums[r * kVectors + v] = at::vec::fmadd(scalar, loaded[v], sums[r * kVectors + v]);
            }
          }
          scalars += product.scalars.depth_step;
          vectors += product.vectors.depth_step;
        } while (--left > 0);
      }
    }
    GRADOPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int64_t r = first + i / kVectors, lane = i % kVectors * kLanes<Real>;
      const Real* initial = product.initial + r * product.initial_step;
      store_vec(
          product.out + r * product.out_step + lane,
          sums[i] + (product.initial_is_scalar ? Vec<Real>(*initial) : load_vec(initial + lane)));
    }
  }
}

// `lanes` fit one tile.
template <typename Real>
void multiply(const TileProduct<Real>& product, int rows, int lanes) {
  for_each_tile_size<kTileVectors>(ceil_div(lanes, kLanes<Real>), [&](auto vectors, int, int) {
    for_each_tile_size<kTileRows>(rows, [&](auto size, int start, int tiles) {
      multiply_tiles<size, decltype(vectors)::value>(product, start, tiles);
    });
  });
}

template <typename Real>
class DenseKernel {
 public:
  explicit DenseKernel(const Convolution& job) : job_(job) {
    const int vectors = ceil_div(job.target_channels(), kLanes<Real>);
    const int width = ceil_div(vectors, ceil_div(vectors, kTileVectors)) * kLanes<Real>;
    chunks_per_group_ = ceil_div(job.target_channels(), width);
    const bool planar = prefers_rows(job);
    // A pointwise layer reads each pixel too seldom to repay a copy.
    const bool in_place = !planar && job.taps() == 1 && job.dtype == kDtypeOf<Real> &&
                          job.source().interleaved() && job.source_channels() >= kLanes<Real>;
    plan = {.chunks = int64_t{job.groups} * chunks_per_group_,
            .depth = job.source_channels(),
            .width = planar ? std::min(width, job.target_channels()) : width,  // read one by one
            .strip_width = strip_width(job),
            .source = {.channels = job.source_channels(), .planar = planar, .in_place = in_place},
            .target_in_place = job.dtype == kDtypeOf<Real> && job.target().interleaved() &&
                               job.target_channels() % kLanes<Real> == 0};
    // Under mirrored taps, padding would meet the input's infinities.
    plan.skips_padding = job.filter.column < 0;
  }

  Chunk chunk(int64_t index) const {
    const int64_t group = index / chunks_per_group_, first = index % chunks_per_group_ * plan.width;
    const Channels source{group * plan.depth, plan.depth};
    const Channels target{group * job_.target_channels() + first,
                          std::min<int>(plan.width, job_.target_channels() - first)};
    const Strided& filter = job_.filter;
    if (job_.adjoint()) {
      return {source, target, filter.offset(source.first, first, 0, 0, 0), filter.outer,
              filter.channel};
    }
    return {source, target, target.first * filter.outer, filter.channel, filter.outer};
  }

  void gather(const RunTerms<Real>& terms, const Matrix& target, const Real* bias) const {
    Real* const out = static_cast<Real*>(target.data);
    const int64_t out_step = plan.source.planar ? target.column_step : target.row_step;
    const Factor pixels{true, terms.source_offset, terms.source_tap_step, terms.channel_step};
    const Factor weights{false, terms.weight_offset, terms.weight_tap_step, plan.width};
    TileProduct<Real> product{terms.rows, terms.taps, plan.depth, pixels, terms.pixel_step, weights,
                              bias,       0,          false,      out,    out_step};
    if (plan.source.planar) return gather_along_row(terms, product);
    if (taps_adjoin(terms)) product.depth *= std::exchange(product.taps, 1);
    multiply(product, terms.pixels, terms.channels);
  }

  void correlate(const RunTerms<Real>& terms, const Matrix& upstream) const {
    const int together = taps_adjoin(terms) ? terms.taps : 1;
    for (const auto& row : terms.rows) {
      const typename RunTerms<Real>::Row factors{row.source, static_cast<Real*>(upstream.data)};
      for (int tap = 0; tap < terms.taps; tap += together) {
        Real* total = row.weights + terms.weight_offset + tap * terms.weight_tap_step;
        const int64_t offset = terms.source_offset + tap * terms.source_tap_step;
        const Factor pixels{true, offset, 0, terms.pixel_step},
            grads{false, 0, 0, upstream.row_step};
        multiply<Real>({{&factors, 1},
                        1,
                        terms.pixels,
                        pixels,
                        1,
                        grads,
                        total,
                        plan.width,
                        false,
                        total,
                        plan.width},
                       together * plan.depth, terms.channels);
      }
    }
  }

  Plan plan;

 private:
  using Factor = typename TileProduct<Real>::Factor;

  // Vectors go along the row if that fills them better, or spares a shallow sum its transposition.
  static bool prefers_rows(const Convolution& job) {
    const Gather x = Gather::along(job.x, job.adjoint());
    if (job.pass == Pass::kFilter || x.step != 1) return false;
    const int pixels = x.targets_per_phase(), channels = job.target_channels();
    if (2 * channels <= kLanes<Real>) return pixels > channels;
    const bool shallow =
        job.source_channels() <= kLanes<Real> || (job.taps() == 1 && job.source().column == 1);
    return x.phases == 1 && job.target().column == 1 && shallow &&
           4 * pixels >= 3 * round_up(pixels, 2 * kLanes<Real>);
  }

  // Whether a row's taps and channels form one stretch, of both the source and the weights.
  bool taps_adjoin(const RunTerms<Real>& terms) const {
    return terms.source_tap_step == plan.depth && terms.weight_tap_step > 0;
  }

  static void gather_along_row(const RunTerms<Real>& terms, TileProduct<Real> product) {
    constexpr int kTileLanes = kTileVectors * kLanes<Real>;
    std::swap(product.scalars, product.vectors);
    product.scalar_step = 1;
    product.initial_step = 1;
    product.initial_is_scalar = true;
    if (terms.channels == 1 && terms.taps > 1 && terms.taps <= kLanes<Real> / 2 &&
        terms.source_tap_step == 1 && product.depth >= kLanes<Real>)
      return gather_by_tap(terms, product);
    for (int pixel = 0; pixel < terms.pixels; pixel += kTileLanes) {
      multiply(product, terms.channels, std::min(kTileLanes, terms.pixels - pixel));
      product.vectors.offset += kTileLanes;
      product.out += kTileLanes;
    }
  }

  // One channel gives a tile one row, and then loads outnumber products. Here each tap has a row,
  // so the source is loaded once for all of them. The rows are then added, each shifted by its tap.
  static void gather_by_tap(const RunTerms<Real>& terms, TileProduct<Real> product) {
    constexpr int kTileLanes = kTileVectors * kLanes<Real>;
    alignas(64) std::array<Real, kLanes<Real> * kTileLanes> by_tap;
    const Real zero = 0, bias = *product.initial;
    Real* const out = product.out;
    product.scalar_step = product.scalars.tap_step;
    product.taps = 1;
    product.initial = &zero, product.initial_step = 0;
    product.out = by_tap.data(), product.out_step = kTileLanes;
    const int spare = terms.taps - 1, step = kTileLanes - spare;
    for (int first = 0; first < terms.pixels; first += step, product.vectors.offset += step) {
      const int count = std::min(step, terms.pixels - first);
      multiply(product, terms.taps, count + spare);
      for_each_vector<Real>(0, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
        Vec<Real> sum(bias);
        for (int tap = 0; tap < terms.taps; ++tap)
          sum = sum + load_vec(&by_tap[tap * (kTileLanes + 1) + at], lanes);
        store_vec(out + first + at, sum, lanes);
      });
    }
  }

  const Convolution& job_;
  int chunks_per_group_;
};

// A filter's gradient is summed in vectors across the output's channels. If those are few, and
// there is no stride, the two images trade places and the taps are mirrored.
Convolution with_fuller_vectors(Convolution job) {
  const auto can_swap = [](const Axis& axis) {
    return axis.stride == 1 && axis.before < axis.span();
  };
  if (job.pass != Pass::kFilter || job.groups > 1 || !job.all_axes(can_swap) ||
      job.out_channels >= std::min(job.in_channels, 16))
    return job;
  std::swap(job.input, job.output);
  std::swap(job.in_channels, job.out_channels);
  for (Axis* axis : {&job.z, &job.y, &job.x}) {
    std::swap(axis->inputs, axis->outputs);
    axis->before = axis->span() - 1 - axis->before;
  }
  Strided& filter = job.filter;
  const int64_t last_tap = (job.taps() - 1) * filter.column * element_bytes(job.dtype);
  filter = {static_cast<char*>(filter.data) + last_tap,
            filter.channel,
            filter.outer,
            -filter.plane,
            -filter.row,
            -filter.column};
  return job;
}

}  // namespace

void run(Target, const General& job) { sweep<DenseKernel>(with_fuller_vectors(job)); }
void run(Target, const Stem& job) { sweep<DenseKernel>(with_fuller_vectors(job)); }

}  // namespace torch_gradops::conv
