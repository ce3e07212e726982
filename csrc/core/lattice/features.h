// The job that makes a lattice's features from an image. Nothing is empty.
#pragma once

#include "core/lattice/jobs.h"

namespace torch_gradops::lattice {

// Each feature is a pixel's position along one axis, or one of its channels, divided by a width.
// The column comes first. The order matters, as the lattice is not symmetric in its features.
struct ImageFeatures {
  Field image;
  bool bytes;   // whether the image is uint8, and not of the features' type
  Dtype dtype;  // of the features
  int batch;
  int points;
  int sides[3];   // from the innermost axis out
  int positions;  // how many of the features are positions
  int dimensions;
  float widths[kMostDimensions];
  void* features;  // [batch, dimensions, points]

  // How many points pass before the position along an axis changes.
  GRADOPS_HOST_DEVICE int period(int axis) const {
    return (axis > 0 ? sides[0] : 1) * (axis > 1 ? sides[1] : 1);
  }
};
GRADOPS_DECLARE_KERNEL(ImageFeatures);

}  // namespace torch_gradops::lattice
