// A long band on the CPU. Windows that overlap much share their sums, and all others add their taps
// in short runs.
#include "core/resize/long_band.h"

#include <ATen/cpu/vec/functional.h>

#include <numeric>

#include "cpu/common/parallel.h"
#include "cpu/common/sliding.h"
#include "cpu/common/target.h"
#include "cpu/resize/blend.h"

namespace torch_gradops::resizing {
namespace {

using namespace cpu;

// How many adjacent elements a vector of float32 sums may take, as a run of runs.
template <typename In>
constexpr int64_t kLaneElements = kRunTaps * kRunTaps * kLanes<In>;

// Sums `count` adjacent elements into the lanes of a vector, each times its weight if there are
// any.
template <typename In, typename Real = Accumulator<In>>
GRADOPS_INLINE inline Vec<In> sum_into_lanes(const In* in, const Real* weights, int64_t count) {
  using V = Vec<In>;
  constexpr int64_t kStep = kLanes<In>, kChains = 4;
  const auto add = [=](V& sum, int64_t at, auto lanes) GRADOPS_INLINE {
    const V values = load_vec(in + at, lanes);
    if (weights == nullptr) return void(sum = sum + values);
    const V factors = load_vec(weights + at, lanes);
    sum = at::vec::fmadd(factors, values & (factors != V(0)), sum);
  };
  V total(0);
  int64_t at = 0;
  while (at + kChains * kStep <= count) {
    std::array<V, kChains> sums{V(0), V(0), V(0), V(0)};
    const int64_t end = std::min(at + kRunTaps * kChains * kStep, count);
    for (; at + kChains * kStep <= end; at += kChains * kStep) {
      GRADOPS_UNROLL
      for (int i = 0; i < kChains; ++i) add(sums[i], at + i * kStep, Full{});
    }
    total = total + (sums[0] + sums[1] + (sums[2] + sums[3]));
  }
  for (; at + kStep <= count; at += kStep) add(total, at, Full{});
  if (at < count) add(total, at, static_cast<int>(count - at));
  return total;
}

template <typename In, typename Real = Accumulator<In>>
double sum_row(const In* in, const Real* weights, int64_t count) {
  double total = 0;
  for (int64_t at = 0; at < count; at += kLaneElements<In>) {
    const Vec<In> lanes = sum_into_lanes(in + at, weights != nullptr ? weights + at : nullptr,
                                         std::min(kLaneElements<In>, count - at));
    total += at::vec::vec_reduce_all<Real>(std::plus<Vec<In>>(), lanes);
  }
  return total;
}

// totals[0:channels] = the weighted sum of `count` pixels that lie `pitch` apart. `totals` has room
// for kRunningChannels.
template <typename In, typename Real = Accumulator<In>>
void sum_pixels(const In* in, int64_t pitch, const Real* weights, int count, int channels,
                double* totals) {
  // Unweighted pixels that adjoin are taken several as one, which keeps four vectors busy.
  const bool adjoin = pitch == channels;
  int together = 4 * kLanes<In> / std::gcd(channels, 4 * kLanes<In>);
  if (weights != nullptr || !adjoin || together * channels > kRunningChannels ||
      count < 4 * together)
    together = 1;
  const int width = together * channels, joined = count / together;
  const int64_t step = together * pitch, step_bytes = step * sizeof(In);
  const int64_t ahead = adjoin ? kRunTaps * step_bytes : 256;
  const Real one = 1;
  alignas(64) std::array<Real, kRunningChannels> sums;
  std::fill_n(totals, width, 0.0);
  for (int first = 0; first < joined; first += kRunTaps) {
    blend([=](int64_t k) { return in + (first + k) * step; },
          weights != nullptr ? Weights<Real>{weights + first, 1} : Weights<Real>{&one, 0},
          std::min(kRunTaps, joined - first), width, sums.data(), ahead);
    for (int c = 0; c < width; ++c) totals[c] += sums[c];
  }
  for (int pixel = 0; pixel < count % together; ++pixel) {
    for (int c = 0; c < channels; ++c)
      totals[c] += static_cast<Real>(in[joined * step + pixel * channels + c]);
  }
  for (int copy = 1; copy < together; ++copy) {
    for (int c = 0; c < channels; ++c) totals[c] += totals[copy * channels + c];
  }
}

int64_t threads_for(const LongBand& job) {
  const Band& band = job.table.band;
  return cpu::threads_for(job.outer * (int64_t{band.inputs()} + 8 * band.outputs()) * job.inner);
}

// For outputs of one channel whose taps fit `sum_into_lanes`. A vector of them is added across
// lanes at once.
template <typename In, typename Real = Accumulator<In>>
void add_short_rows(const LongBand& job) {
  const int64_t total = job.output_elements();
  const auto make = [&job, total](int64_t begin, int64_t end) {
    const LongTable table = job.table;
    const int64_t inputs = table.band.inputs();
    const int outputs = table.band.outputs();
    const In* in = static_cast<const In*>(job.input) + begin * kLanes<In> / outputs * inputs;
    int output = begin * kLanes<In> % outputs;
    for (int64_t first = begin * kLanes<In>; first < end * kLanes<In>; first += kLanes<In>) {
      const int count = std::min<int64_t>(kLanes<In>, total - first);
      Block<In> sums;
      std::array<Real, kLanes<In>> divisors;
      for (int i = 0; i < count; ++i) {
        const Span span = table.spans[output];
        sums[i] = sum_into_lanes(in + span.first, table.weights_of<Real>(output, span), span.count);
        divisors[i] = table.divisor(output, span);
        if (++output == outputs) output = 0, in += inputs;
      }
      for (int i = count; i < kLanes<In>; ++i) sums[i] = Vec<In>(0), divisors[i] = 1;
      store_vec(static_cast<Real*>(job.output) + first,
                sum_each<In>(sums) / load_vec(divisors.data()), count);
    }
  };
  parallel_for(ceil_div<int64_t>(total, kLanes<In>), threads_for(job), make);
}

template <typename In, typename Real = Accumulator<In>>
void add_taps(const LongBand& job) {
  const LongTable& table = job.table;
  const int64_t inner = job.inner, inputs = table.band.inputs(), outputs = table.band.outputs();
  const bool fills_vectors = table.taps < 1024 || job.output_elements() >= 64 * kLanes<In>;
  if (inner == 1 && table.taps <= kLaneElements<In> && fills_vectors)
    return add_short_rows<In>(job);
  const int64_t chunks = ceil_div(inner, kRunningChannels);
  const int pieces = job.pieces(kRunningChannels, /*enough_tasks=*/256);
  double* partials =
      pieces > 1 ? job.scratch->take<double>(pieces * job.output_elements()) : nullptr;
  const auto make = [&](int64_t outer, int output, int64_t channel, int piece) GRADOPS_INLINE {
    const Span span = table.spans[output], taps = job.piece_of(span, piece, pieces);
    const In* in = static_cast<const In*>(job.input) +
                   (outer * inputs + span.first + taps.first) * inner + channel;
    const Real* weights = table.weights_of<Real>(output, span);
    if (weights != nullptr) weights += taps.first;
    const int64_t element = (outer * outputs + output) * inner + channel;
    const auto write = [&](const double* totals, int count, auto* to) GRADOPS_INLINE {
      const double divisor = table.divisor(output, span);
      for (int c = 0; c < count; ++c) to[element + c] = totals[c] / divisor;
    };
    const auto finish = [&](const double* totals, int count) GRADOPS_INLINE {
      pieces > 1 ? write(totals, count, partials + piece * job.output_elements())
                 : write(totals, count, static_cast<Real*>(job.output));
    };
    if (inner == 1) {
      const double total = sum_row(in, weights, taps.count);
      return finish(&total, 1);
    }
    const int channels = std::min(kRunningChannels, inner - channel);
    std::array<double, kRunningChannels> totals;
    sum_pixels(in, inner, weights, taps.count, channels, totals.data());
    finish(totals.data(), channels);
  };
  const int64_t parts = chunks * pieces;  // of one output
  parallel_for_each(job.outer, outputs * parts, threads_for(job), [&](int64_t outer, int64_t item) {
    const int64_t output = parts == 1 ? item : item / parts, part = item - output * parts;
    make(outer, output, parts == 1 ? 0 : part % chunks * kRunningChannels,
         parts == 1 ? 0 : part / chunks);
  });
  for (int64_t element = 0; pieces > 1 && element < job.output_elements(); ++element)
    job.add_pieces<Real>(partials, pieces, element);
}

template <typename In, typename Count, typename Real = Accumulator<In>>
struct RunningSum {
  GRADOPS_INLINE void restart() { std::fill_n(sums.begin(), +channels, 0.0); }
  GRADOPS_INLINE void take(int input) {
    const auto* weights = static_cast<const Real*>(table->weights);
    const double weight = weights != nullptr ? weights[input] : 1;
    for (int c = 0; c < channels; ++c) sums[c] += weight * static_cast<Real>(in[input * pitch + c]);
  }
  GRADOPS_INLINE void begin(int output) {
    const double scale = 1 / table->divisor(output, table->spans[output]);
    for (int c = 0; c < channels; ++c) out[output * pitch + c] = sums[c] * scale;
  }
  GRADOPS_INLINE void finish(int output) {
    const double scale = 1 / table->divisor(output, table->spans[output]);
    for (int c = 0; c < channels; ++c) out[output * pitch + c] += sums[c] * scale;
  }

  const LongTable* table;
  const In* in;
  Real* out;
  int64_t pitch;
  Count channels;
  RunningArray<double, Count> sums;
};

template <typename In, typename Real = Accumulator<In>>
void slide(const LongBand& job) {
  const Band& band = job.table.band;
  const SlidingWindows windows(job.table.spans, band.outputs(), band.input_step(),
                               band.output_step());
  const int64_t inner = job.inner, chunks = ceil_div(inner, kRunningChannels);
  parallel_for_each(
      job.outer, windows.groups() * chunks, threads_for(job), [&](int64_t outer, int64_t item) {
        const int64_t group = chunks == 1 ? item : item / chunks;
        const int64_t channel = (item - group * chunks) * kRunningChannels;
        with_channel_count(std::min(kRunningChannels, inner - channel), [&]<typename Count>(
                                                                            Count count) {
          RunningSum<In, Count> running;
          running.table = &job.table, running.pitch = inner, running.channels = count;
          running.in = static_cast<const In*>(job.input) + outer * band.inputs() * inner + channel;
          running.out = static_cast<Real*>(job.output) + outer * band.outputs() * inner + channel;
          windows.make_group(group, running);
        });
      });
}

// Sliding visits each input twice and each output twice. Along a row it does so one at a time. It
// alone takes dilated windows.
bool repays_sliding(const LongBand& job) {
  const Band& band = job.table.band;
  const int64_t visits = 2 * (int64_t{band.inputs()} + band.outputs());
  if (band.axis.windows.dilation > 1) return true;
  return job.table.weighing != LongTable::Weighing::kByTap &&
         int64_t{band.outputs()} * job.table.taps > visits * (job.inner == 1 ? 24 : 2);
}

}  // namespace

void run(cpu::Target, const LongTable& job) {
  const int64_t row_work = job.weighing == LongTable::Weighing::kByTap ? 16 * job.taps : 8;
  parallel_for(job.rows(), cpu::threads_for(job.rows() * row_work),
               [&](int64_t begin, int64_t end) {
                 for (int row = begin; row < end; ++row)
                   job.float64 ? job.make<double>(row, 0, 1) : job.make<float>(row, 0, 1);
               });
}

void run(cpu::Target, const LongBand& job) {
  if (job.dtype == Dtype::kUInt8) return add_taps<uint8_t>(job);
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    repays_sliding(job) ? slide<T>(job) : add_taps<T>(job);
  });
}

}  // namespace torch_gradops::resizing
