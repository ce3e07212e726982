// The resize kernels' jobs. They see dense memory as [outer, depth, height, width, inner]: planar
// images have outer = N * C and inner = 1, interleaved ones outer = N and inner = C. An axis that
// the data lacks has one pixel. Nothing is empty.
#pragma once

#include "core/common/backend.h"
#include "core/resize/band.h"

namespace torch_gradops::resizing {

// Applies a band along each axis. Serves every filter, and every gradient.
struct Separable {
  // Of one output along one axis, and along the depth and height together, which form one sum.
  // Float32 sums this long stay within 1e-5. Longer bands are a LongBand's job.
  static constexpr int kMostTaps = 64, kMostVolumeTaps = 256;

  const void* input;
  void* output;
  Dtype dtype;  // of both, except that uint8 input gives float32 output
  int64_t outer;
  int64_t inner;
  Band z;
  Band y;
  Band x;

  GRADOPS_HOST_DEVICE int64_t planes() const { return outer * z.outputs(); }

  // Of one outer index.
  int64_t input_elements() const { return inner * z.inputs() * y.inputs() * x.inputs(); }
  int64_t output_elements() const { return inner * z.outputs() * y.outputs() * x.outputs(); }
};
GRADOPS_DECLARE_KERNEL(Separable);

// Copies each output pixel from its nearest input pixel, whatever the bytes mean.
struct Nearest {
  const void* input;
  void* output;
  int64_t outer;
  int64_t pixel_bytes;  // inner times the element size
  Axis z;
  Axis y;
  Axis x;

  GRADOPS_HOST_DEVICE int64_t rows() const { return outer * z.targets * y.targets; }

  // Planes are numbered through the whole tensor.
  GRADOPS_HOST_DEVICE int64_t source_plane(int64_t plane) const {
    if (z.targets == 1 && z.sources == 1) return plane;
    return plane / z.targets * z.sources + z.nearest(static_cast<int>(plane % z.targets));
  }
};
GRADOPS_DECLARE_KERNEL(Nearest);

// Sums each target's weights, for Axis::totals: all of y's targets, then all of x's.
struct TotalWeights {
  Axis y;
  Axis x;
  bool float64;  // the weights' type
  double* totals;

  GRADOPS_HOST_DEVICE int64_t count() const { return int64_t{y.targets} + x.targets; }
  GRADOPS_HOST_DEVICE void compute(int index) const {
    const Axis& axis = index < y.targets ? y : x;
    const int target = index < y.targets ? index : index - y.targets;
    totals[index] = float64 ? axis.total_weight<double>(target) : axis.total_weight<float>(target);
  }
};
GRADOPS_DECLARE_KERNEL(TotalWeights);

}  // namespace torch_gradops::resizing
