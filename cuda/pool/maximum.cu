// Max pooling on CUDA, with a thread for each element that is written. The gradient is gathered, so
// it needs no atomics, and an index that names no pixel is never followed.
#include <limits>

#include "../common/elements.cuh"
#include "../common/indices.cuh"
#include "../common/launch.cuh"
#include "core/pool/jobs.h"

namespace torch_gradops::pool {
namespace {

using namespace cuda;

// The shape of the tensor that is written.
struct Elements {
  Elements(const Windows& job, int depth, int height, int width)
      : inner(static_cast<int>(job.inner)),
        columns(width),
        rows(height),
        planes(depth),
        count(job.outer * depth * height * width * job.inner) {}

  struct Place {
    int channel, x, y, z;
    int64_t outer;
  };

  __device__ __forceinline__ Place place(int64_t index) const {
    const int channel = peel(index, inner), x = peel(index, columns), y = peel(index, rows),
              z = peel(index, planes);
    return {channel, x, y, z, index};
  }

  Divider inner, columns, rows, planes;
  int64_t count;
};

template <typename T>
__global__ void __launch_bounds__(kThreads)
    find_maxima(const __grid_constant__ Maximum job, const __grid_constant__ Elements outputs) {
  using Real = Accumulator<T>;
  if (global_thread() >= outputs.count) return;
  const auto at = outputs.place(global_thread());
  const Span z = job.z.read_by(at.z), y = job.y.read_by(at.y), x = job.x.read_by(at.x);
  const T* __restrict__ in =
      static_cast<const T*>(job.input) + at.outer * job.input_volume() * job.inner + at.channel;
  const int64_t corner = (int64_t{z.first} * job.y.inputs + y.first) * job.x.inputs + x.first;
  const int64_t row_step = int64_t{job.y.dilation} * job.x.inputs;
  const int64_t plane_step = int64_t{job.z.dilation} * job.y.inputs * job.x.inputs;
  Real largest = -std::numeric_limits<Real>::infinity();
  int64_t best = z.count > 0 && y.count > 0 && x.count > 0 ? corner : kNoPixel;
#pragma unroll 1
  for (int i = 0; i < z.count; ++i) {
#pragma unroll 1
    for (int j = 0; j < y.count; ++j) {
      int64_t pixel = corner + i * plane_step + j * row_step;
      for (int k = 0; k < x.count; ++k, pixel += job.x.dilation) {
        const auto value = static_cast<Real>(in[pixel * job.inner]);
        if (value > largest || value != value) largest = value, best = pixel;
      }
    }
  }
  static_cast<T*>(job.output)[global_thread()] = static_cast<T>(largest);
  job.indices[global_thread()] = best;
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    gather_gradient(const __grid_constant__ MaximumGrad job,
                    const __grid_constant__ Elements inputs) {
  using Real = Accumulator<T>;
  if (global_thread() >= inputs.count) return;
  const auto at = inputs.place(global_thread());
  const Span z = job.z.spanning(at.z), y = job.y.spanning(at.y), x = job.x.spanning(at.x);
  const int64_t pixel = (int64_t{at.z} * job.y.inputs + at.y) * job.x.inputs + at.x;
  const T* __restrict__ grad = static_cast<const T*>(job.grad);
  Real sum = 0;
#pragma unroll 1
  for (int i = z.first; i < z.end(); ++i) {
#pragma unroll 1
    for (int j = y.first; j < y.end(); ++j) {
      const int64_t row = (at.outer * job.z.outputs + i) * job.y.outputs + j;
      int64_t element = (row * job.x.outputs + x.first) * job.inner + at.channel;
      for (int k = 0; k < x.count; ++k, element += job.inner) {
        if (job.indices[element] == pixel) sum += static_cast<Real>(grad[element]);
      }
    }
  }
  static_cast<T*>(job.input)[global_thread()] = static_cast<T>(sum);
}

}  // namespace

void run(const backend::Cuda& gpu, const Maximum& job) {
  const Elements outputs(job, job.z.outputs, job.y.outputs, job.x.outputs);
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    launch(gpu, Grid::covering(outputs.count), find_maxima<T>, job, outputs);
  });
}

void run(const backend::Cuda& gpu, const MaximumGrad& job) {
  const Elements inputs(job, job.z.inputs, job.y.inputs, job.x.inputs);
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    launch(gpu, Grid::covering(inputs.count), gather_gradient<T>, job, inputs);
  });
}

}  // namespace torch_gradops::pool
