// Slice on CUDA, fused with a CRF's unary term and softmax, and the gradient of its weights.
#include <limits>

#include "../common/elements.cuh"
#include "../common/launch.cuh"
#include "core/lattice/jobs.h"
#include "tile.cuh"

namespace torch_gradops::lattice {
namespace {

using namespace cuda;

template <typename Real>
__device__ void gather(const PointTile<Real>& tile, const Terms& terms) {
  const int64_t pitch = tile.tiling.shape.pitch(), points = tile.tiling.shape.points;
  const int values = tile.points * tile.tiling.channels.divisor();
  for (int item = 4 * threadIdx.x; item < values; item += 4 * kThreads) {
    const auto [point, channel] = tile.tiling.channels.split(item);
    if (channel >= tile.channels) continue;
    Quad<Real> sum{};
    for (int t = 0; t < terms.count; ++t) {
      const Graph& graph = terms.of[t].graph;
      const Real* __restrict__ weights = static_cast<const Real*>(terms.of[t].weights);
      const Real* __restrict__ rows =
          static_cast<const Real*>(terms.of[t].rows) + tile.first_channel + channel;
      int64_t entry = tile.image * graph.corners * points + tile.first_point + point;
#pragma unroll 3
      for (int corner = 0; corner < graph.corners; ++corner, entry += points) {
        add_scaled(sum, weights[entry],
                   load<4>(rows + graph.row_of(graph.vertices[entry]) * pitch));
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) tile(point, channel + i) = sum[i];
  }
}

// The threads that share a point, each taking every so many of its channels.
template <typename Real>
struct PointTeam {
  __device__ explicit PointTeam(const PointTile<Real>& tile)
      : tile(tile),
        point(tile.tiling.points.split(threadIdx.x).remainder),
        first(tile.tiling.points.split(threadIdx.x).quotient),
        size(tile.tiling.points.split(kThreads).quotient) {}

  template <typename Visit>
  __device__ void for_each_channel(const Visit& visit) const {
    if (point >= tile.points) return;
    for (int channel = first; channel < tile.channels; channel += size)
      visit(tile(point, channel), channel);
  }

  // Combines the team's values in a fixed order. The whole block must call this.
  template <typename Combine>
  __device__ Real reduce(Real value, const Combine& combine) const {
    if (size == 1) return value;
    __syncthreads();
    tile.partials()[threadIdx.x] = value;
    __syncthreads();
    const Real* partials = tile.partials() + point;
    value = partials[0];
    for (int i = 1; i < size; ++i)
      value = combine(value, partials[i * tile.tiling.points.divisor()]);
    return value;
  }

  __device__ Real sum(Real value) const {
    return reduce(value, [](Real a, Real b) { return a + b; });
  }

  const PointTile<Real>& tile;
  int point, first, size;
};

template <typename Real>
__device__ void softmax(const PointTeam<Real>& team) {
  Real largest = std::numeric_limits<Real>::lowest(), sum = 0;
  team.for_each_channel([&](Real value, int) { largest = std::fmax(largest, value); });
  largest = team.reduce(largest, [](Real a, Real b) { return std::fmax(a, b); });
  team.for_each_channel([&](Real& value, int) { sum += value = std::exp(value - largest); });
  const Real scale = 1 / std::max(team.sum(sum), Real{1});
  team.for_each_channel([&](Real& value, int) { value *= scale; });
}

template <typename Real>
__device__ void softmax_gradient(const PointTeam<Real>& team, const Field& probabilities) {
  const auto q = [&](int channel) {
    return *probabilities.at<Real>(team.tile.image, channel, team.tile.first_point + team.point);
  };
  Real mean = 0;
  team.for_each_channel([&](Real grad, int channel) { mean = std::fma(q(channel), grad, mean); });
  mean = team.sum(mean);
  team.for_each_channel([&](Real& grad, int channel) { grad = q(channel) * (grad - mean); });
}

template <typename Real>
__global__ void __launch_bounds__(kThreads)
    slice(const __grid_constant__ Slice job, const __grid_constant__ Tiling tiling) {
  const PointTile<Real> tile(tiling);
  gather(tile, job.terms);
  __syncthreads();
  if (job.addend.data != nullptr) {
    tile.for_each_value(job.addend, [](Real& held, const Real& memory) { held += memory; });
    __syncthreads();
  }
  if (job.finish != Slice::Finish::kNone) {
    const PointTeam<Real> team(tile);
    job.finish == Slice::Finish::kSoftmax ? softmax(team)
                                          : softmax_gradient(team, job.probabilities);
    __syncthreads();
  }
  if (job.total.data != nullptr) {
    tile.for_each_value(job.total, [](const Real& held, Real& memory) { memory += held; });
  }
  if (job.output.data != nullptr) tile.store(job.output);
}

// Neighbouring blocks take the corners of the same points, and so share their values in cache.
template <typename Real>
__global__ void correlate(const __grid_constant__ Correlate job, unsigned blocks_per_image) {
  const Graph& graph = job.term.graph;
  const unsigned corner = blockIdx.x % graph.corners, block = blockIdx.x / graph.corners;
  const int64_t image = block / blocks_per_image,
                point = block % blocks_per_image * kThreads + threadIdx.x;
  if (point >= job.shape.points) return;
  const int64_t entry = (image * graph.corners + corner) * job.shape.points + point;
  const Real* row = static_cast<const Real*>(job.term.rows) +
                    graph.row_of(graph.vertices[entry]) * job.shape.pitch();
  const Real* values = job.values.at<Real>(image, 0, point);
  Real sum = 0;
  for (int64_t channel = 0; channel < job.shape.channels; channel += 4) {
    const Quad<Real> quad = load<4>(row + channel);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (channel + i < job.shape.channels)
        sum = std::fma(quad[i], values[(channel + i) * job.values.channel_stride], sum);
    }
  }
  Real& out = static_cast<Real*>(job.term.weights)[entry];
  out = job.accumulate ? out + sum : sum;
}

}  // namespace

void run(const backend::Cuda& gpu, const Slice& job) {
  with_real(job.shape.dtype, [&]<typename Real>(std::type_identity<Real>) {
    const Tiling tiling(job.shape, sizeof(Real), job.finish != Slice::Finish::kNone);
    launch(gpu, tiling.grid, slice<Real>, job, tiling);
  });
}

void run(const backend::Cuda& gpu, const Correlate& job) {
  const int64_t per_image = ceil_div<int64_t>(job.shape.points, kThreads);
  with_real(job.shape.dtype, [&]<typename Real>(std::type_identity<Real>) {
    launch(gpu, {per_image * job.shape.batch * job.term.graph.corners}, correlate<Real>, job,
           per_image);
  });
}

}  // namespace torch_gradops::lattice
