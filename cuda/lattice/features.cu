// An image's features on CUDA: a thread makes those of one pixel.
#include "../common/launch.cuh"
#include "core/lattice/features.h"

namespace torch_gradops::lattice {
namespace {

using namespace cuda;

template <typename Pixel, typename Real>
__global__ void __launch_bounds__(kThreads)
    make_features(const __grid_constant__ ImageFeatures job) {
  if (global_thread() >= int64_t{job.batch} * job.points) return;
  const auto pixel = static_cast<int>(global_thread());
  const int image = pixel / job.points, point = pixel % job.points;
  Real* out =
      static_cast<Real*>(job.features) + int64_t{image} * job.dimensions * job.points + point;
  for (int j = 0; j < job.dimensions; ++j, out += job.points) {
    const Real value =
        j < job.positions
            ? static_cast<Real>(point / job.period(j) % job.sides[j])
            : static_cast<Real>(*job.image.at<Pixel>(image, j - job.positions, point));
    *out = value / job.widths[j];
  }
}

}  // namespace

void run(const backend::Cuda& gpu, const ImageFeatures& job) {
  with_real(job.dtype, [&]<typename Real>(std::type_identity<Real>) {
    launch(gpu, Grid::covering(int64_t{job.batch} * job.points),
           job.bytes ? make_features<uint8_t, Real> : make_features<Real, Real>, job);
  });
}

}  // namespace torch_gradops::lattice
