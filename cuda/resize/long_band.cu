// A long band on CUDA. A team of threads shares an output's taps, and adds up in a fixed order.
#include <bit>

#include "../common/elements.cuh"
#include "../common/launch.cuh"
#include "core/resize/long_band.h"

namespace torch_gradops::resizing {
namespace {

using namespace cuda;

template <typename Real>
__global__ void make_table(const __grid_constant__ LongTable job, int shares) {
  const int64_t row = global_thread() / shares;
  if (row < job.rows()) job.make<Real>(row, global_thread() % shares, shares);
}

// How threads share the work. From the fastest to the slowest, a thread's index holds its lane, its
// place in the team, its chunk of channels, its output, its outer index and its piece.
struct Teams {
  int lane_bits;  // neighbouring threads take 2^lane_bits channels
  int member_bits;
  int64_t chunks;
  int pieces;
  double* partials;  // null for one piece
};

template <typename In, typename Real = Accumulator<In>>
__device__ double sum_taps(const In* __restrict__ in, int64_t pitch, const Real* weights,
                           int64_t weight_step, int first, int end, int step) {
  double total = 0;
  while (first < end) {
    const int stop = end - first > kRunTaps * step ? first + kRunTaps * step : end;
    Real sum = 0;
#pragma unroll 8
    for (; first < stop; first += step) {
      const Real weight = weights != nullptr ? weights[first * weight_step] : 1;
      sum = add_tap(sum, weight, static_cast<Real>(in[first * pitch]));
    }
    total += sum;
  }
  return total;
}

template <typename In>
__global__ void __launch_bounds__(kThreads)
    add_taps(const __grid_constant__ LongBand job, const Teams teams) {
  using Real = Accumulator<In>;
  const int lanes = 1 << teams.lane_bits, members = 1 << teams.member_bits;
  const int member = threadIdx.x >> teams.lane_bits & (members - 1);
  const int64_t team = global_thread() >> (teams.lane_bits + teams.member_bits);
  const int64_t channel = team % teams.chunks * lanes + (threadIdx.x & (lanes - 1));
  const int64_t outputs = job.table.band.outputs(), lines = job.outer * outputs;
  const int64_t piece = team / teams.chunks / lines, line = team / teams.chunks % lines;
  const bool live = piece < teams.pieces && channel < job.inner;

  const int output = line % outputs;
  const Span span = job.table.spans[output];
  double* const totals = reinterpret_cast<double*>(shared_memory);  // one per thread
  totals[threadIdx.x] = 0;
  if (live) {
    const Span taps = job.piece_of(span, piece, teams.pieces);
    const int64_t pixel = line / outputs * job.table.band.inputs() + span.first;
    totals[threadIdx.x] =
        sum_taps(static_cast<const In*>(job.input) + pixel * job.inner + channel,
                 job.inner * job.table.step, job.table.weights_of<Real>(output, span),
                 job.table.step, taps.first + member, taps.end(), members);
  }
  for (int half = members / 2; half > 0; half /= 2) {
    __syncthreads();
    if (member < half) totals[threadIdx.x] += totals[threadIdx.x + half * lanes];
  }
  if (!live || member != 0) return;
  const double mean = totals[threadIdx.x] / job.table.divisor(output, span);
  const int64_t element = line * job.inner + channel;
  if (teams.partials != nullptr) {
    teams.partials[piece * job.output_elements() + element] = mean;
  } else {
    static_cast<Real*>(job.output)[element] = static_cast<Real>(mean);
  }
}

template <typename Real>
__global__ void add_pieces(const __grid_constant__ LongBand job, const Teams teams) {
  if (global_thread() < job.output_elements())
    job.add_pieces<Real>(teams.partials, teams.pieces, global_thread());
}

template <typename In>
void run_typed(const backend::Cuda& gpu, const LongBand& job) {
  constexpr int kLeastTaps = 16;  // of one thread, to repay finding its place
  const unsigned lanes = std::bit_ceil<unsigned>(std::min<int64_t>(job.inner, kWarp));
  const int pieces = job.pieces(lanes, /*enough_tasks=*/512);
  const unsigned members = std::bit_floor(
      std::clamp<unsigned>(job.table.taps / pieces / kLeastTaps, 1, kThreads / lanes));
  const Teams teams{
      std::countr_zero(lanes), std::countr_zero(members), ceil_div<int64_t>(job.inner, lanes),
      pieces, pieces > 1 ? job.scratch->take<double>(pieces * job.output_elements()) : nullptr};
  Grid grid = Grid::covering(pieces * job.outer * job.table.band.outputs() * teams.chunks * lanes *
                             members);
  grid.shared_bytes = kThreads * sizeof(double);
  launch(gpu, grid, add_taps<In>, job, teams);
  if (pieces > 1)
    launch(gpu, Grid::covering(job.output_elements()), add_pieces<Accumulator<In>>, job, teams);
}

}  // namespace

void run(const backend::Cuda& gpu, const LongTable& job) {
  const int shares = job.weighing == LongTable::Weighing::kByTap ? ceil_div(job.taps, 4) : 1;
  launch(gpu, Grid::covering(int64_t{job.rows()} * shares),
         job.float64 ? make_table<double> : make_table<float>, job, shares);
}

void run(const backend::Cuda& gpu, const LongBand& job) {
  if (job.dtype == Dtype::kUInt8) return run_typed<uint8_t>(gpu, job);
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) { run_typed<T>(gpu, job); });
}

}  // namespace torch_gradops::resizing
