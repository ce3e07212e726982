// An image's features on the CPU.
#include "core/lattice/features.h"

#include "cpu/common/parallel.h"
#include "cpu/common/target.h"

namespace torch_gradops::lattice {
namespace {

using namespace cpu;

constexpr int kChunk = 2048;

template <typename Real>
void list_positions(const ImageFeatures& job, int axis, int first, int count, Real* out) {
  const int period = job.period(axis), side = job.sides[axis];
  int position = first / period % side, passed = first % period;
  for (const Real* end = out + count; out < end; passed = 0) {
    const int run = std::min<int>(period == 1 ? side - position : period - passed, end - out);
    for (int i = 0; i < run; ++i) out[i] = static_cast<Real>(position + (period == 1 ? i : 0));
    out += run;
    position = period == 1 || position + 1 == side ? 0 : position + 1;
  }
}

template <typename Pixel, typename Real>
void read_channel(const Pixel* in, int64_t stride, int count, Real* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = in[i * stride];
}

template <typename Pixel, typename Real>
void make_chunk(const ImageFeatures& job, int64_t image, int first, int count) {
  Real* out = static_cast<Real*>(job.features) + image * job.dimensions * job.points + first;
  for (int j = 0; j < job.dimensions; ++j, out += job.points) {
    if (j < job.positions) {
      list_positions(job, j, first, count, out);
    } else {
      read_channel(job.image.at<Pixel>(image, j - job.positions, first), job.image.point_stride,
                   count, out);
    }
    const Real width = job.widths[j];
    for (int i = 0; i < count; ++i) out[i] /= width;
  }
}

}  // namespace

void run(cpu::Target, const ImageFeatures& job) {
  const int64_t chunks = ceil_div<int64_t>(job.points, kChunk);
  const int64_t threads = threads_for(int64_t{job.batch} * job.dimensions * job.points);
  with_real(job.dtype, [&]<typename Real>(std::type_identity<Real>) {
    const auto make = job.bytes ? make_chunk<uint8_t, Real> : make_chunk<Real, Real>;
    parallel_for(job.batch * chunks, threads, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const auto first = static_cast<int>(chunk % chunks * kChunk);
        make(job, chunk / chunks, first, std::min(kChunk, job.points - first));
      }
    });
  });
}

}  // namespace torch_gradops::lattice
