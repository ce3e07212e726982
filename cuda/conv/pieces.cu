// Splits a filter's gradient into pieces and adds them up, in place of atomics.
#include "walk.cuh"

namespace torch_gradops::conv {
namespace {

using namespace cuda;

constexpr int kWarps = kThreads / kWarp;

// A block makes one warp's width of elements, and each of its warps adds every kWarps-th piece.
template <typename T>
__global__ void __launch_bounds__(kThreads) add(const Convolution job, const Pieces pieces) {
  using Real = Accumulator<T>;
  double* const totals = reinterpret_cast<double*>(shared_memory);
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int element = blockIdx.x * kWarp + lane;
  double sum = 0;
  if (element < pieces.elements) {
#pragma unroll 4
    for (int piece = warp; piece < pieces.count; piece += kWarps) {
      sum += pieces.of<Real>(piece)[element];
    }
  }
  totals[threadIdx.x] = sum;
  __syncthreads();
  if (warp != 0 || element >= pieces.elements) return;
  for (int other = 1; other < kWarps; ++other) sum += totals[other * kWarp + lane];
  const int outs = job.groups * job.out_channels, rest = element / outs;
  const int tap = rest / job.in_channels;
  *job.filter.at<T>(element % outs, rest % job.in_channels, 0, 0, tap) =
      static_cast<T>(static_cast<Real>(sum));
}

}  // namespace

Pieces Pieces::plan(const Convolution& job, int64_t work, int64_t least, int64_t blocks) {
  constexpr int64_t kEnoughBlocks = 2048;  // several for each multiprocessor of the largest GPUs
  // A float32 sum drifts with its length, so pieces also stay short while their sums fit in this.
  constexpr int64_t kMostSums = 1 << 24;
  const int64_t elements = job.filter_elements();
  const int64_t for_accuracy = std::min(ceil_div(work, 4 * least), kMostSums / elements);
  const int64_t length =
      std::max(least, ceil_div(work, std::max(ceil_div(kEnoughBlocks, blocks), for_accuracy)));
  const int64_t count = ceil_div(work, length);
  void* const sums = job.dtype == Dtype::kFloat64
                         ? static_cast<void*>(job.scratch->take<double>(count * elements))
                         : job.scratch->take<float>(count * elements);
  return {sums, static_cast<int>(count), length, elements};
}

void add_pieces(const backend::Cuda& gpu, const Convolution& job, const Pieces& pieces) {
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    const Grid grid{ceil_div<int64_t>(pieces.elements, kWarp), kThreads, kThreads * sizeof(double)};
    launch(gpu, grid, add<T>, job, pieces);
  });
}

}  // namespace torch_gradops::conv
