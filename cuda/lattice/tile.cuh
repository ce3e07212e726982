// A block's points and channels in shared memory, through which any layout of a field is read and
// written with coalesced accesses.
#pragma once

#include <algorithm>
#include <bit>

#include "../common/elements.cuh"
#include "../common/launch.cuh"
#include "core/common/divider.h"
#include "core/lattice/jobs.h"

namespace torch_gradops::lattice {

template <typename Real>
using Quad = cuda::Pack<Real, 4>;

struct Tiling {
  // With `whole_rows`, a tile has all of its points' channels.
  Tiling(const Shape& shape, int real_bytes, bool whole_rows) : shape(shape) {
    constexpr int kTileBytes = 24 * 1024, kWidest = 64;
    const int width =
        static_cast<int>(whole_rows ? shape.pitch() : std::min<int64_t>(shape.pitch(), kWidest));
    const unsigned count =
        std::bit_floor<unsigned>(std::clamp(kTileBytes / real_bytes / width, 1, cuda::kThreads));
    points = Divider(count);
    channels = Divider(width);
    tiles_c = ceil_div<int64_t>(shape.pitch(), width);
    tiles_p = ceil_div<int64_t>(shape.points, count);
    grid = {int64_t{shape.batch} * tiles_p * tiles_c, cuda::kThreads,
            (count * (width + 1) + cuda::kThreads) * real_bytes};
  }

  Shape shape;
  Divider points, channels;  // of a tile; the points are a power of two
  unsigned tiles_c, tiles_p;
  cuda::Grid grid;
};

template <typename Real>
struct PointTile {
  __device__ explicit PointTile(const Tiling& tiling)
      : tiling(tiling),
        image(blockIdx.x / tiling.tiles_c / tiling.tiles_p),
        first_point(blockIdx.x / tiling.tiles_c % tiling.tiles_p * tiling.points.divisor()),
        first_channel(int64_t{blockIdx.x % tiling.tiles_c} * tiling.channels.divisor()),
        points(std::min(tiling.points.divisor(), tiling.shape.points - first_point)),
        channels(
            std::min<int64_t>(tiling.channels.divisor(), tiling.shape.channels - first_channel)),
        padded(std::min<int64_t>(tiling.channels.divisor(), tiling.shape.pitch() - first_channel)) {
  }

  // One number for each thread.
  __device__ Real* partials() const { return reinterpret_cast<Real*>(cuda::shared_memory); }

  // An odd pitch keeps both a row and a column in different banks.
  __device__ Real& operator()(int point, int channel) const {
    return partials()[cuda::kThreads + point * (tiling.channels.divisor() + 1) + channel];
  }

  // Calls visit(held, memory) for each of the tile's values.
  template <typename Visit>
  __device__ void for_each_value(const Field& field, const Visit& visit) const {
    for_each_place(field, channels, [&](int point, int channel, Real& memory) {
      visit((*this)(point, channel), memory);
    });
  }

  // A field of padded rows also gets its zeros.
  __device__ void store(const Field& field) const {
    const int written = field.point_stride == tiling.shape.pitch() ? padded : channels;
    for_each_place(field, written, [&](int point, int channel, Real& memory) {
      memory = channel < channels ? (*this)(point, channel) : 0;
    });
  }

  const Tiling& tiling;
  int image, first_point;
  int64_t first_channel;
  int points, channels, padded;  // that lie inside the field

 private:
  template <typename Visit>
  __device__ void for_each_place(const Field& field, int width, const Visit& visit) const {
    const bool planar = field.planar();
    const Divider inner = planar ? tiling.points : tiling.channels;
    const int items = (planar ? width : points) * inner.divisor();
    Real* origin = field.at<Real>(image, first_channel, first_point);
#pragma unroll 4
    for (int item = threadIdx.x; item < items; item += cuda::kThreads) {
      const auto [slow, fast] = inner.split(item);
      const int point = planar ? fast : slow, channel = planar ? slow : fast;
      if (point < points && channel < width) {
        visit(point, channel, origin[channel * field.channel_stride + point * field.point_stride]);
      }
    }
  }
};

}  // namespace torch_gradops::lattice
