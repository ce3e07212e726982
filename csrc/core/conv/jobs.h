// The convolution kernels' jobs. A pass reads two of the three tensors and writes the third.
// Nothing is empty.
#pragma once

#include "core/common/backend.h"
#include "core/window/gather.h"

namespace torch_gradops::conv {

using window::Axis;
using window::Gather;
using window::kSideLimit;
using window::PhaseTaps;

// Named after the tensor that is written. The last two are gradients.
enum class Pass : uint8_t { kOutput, kInput, kFilter };

// A tensor's memory, with steps in elements. The axes are NCDHW, or OIDHW for a filter.
struct Strided {
  void* data;
  int64_t outer;
  int64_t channel;
  int64_t plane;
  int64_t row;
  int64_t column;

  GRADOPS_HOST_DEVICE int64_t offset(int64_t n, int64_t c, int64_t z, int64_t y, int64_t x) const {
    return n * outer + c * channel + z * plane + y * row + x * column;
  }
  template <typename T>
  GRADOPS_HOST_DEVICE T* at(int64_t n, int64_t c, int64_t z, int64_t y, int64_t x) const {
    return static_cast<T*>(data) + offset(n, c, z, y, x);
  }
  GRADOPS_HOST_DEVICE bool interleaved() const { return channel == 1; }
};

// A layer's sizes.
struct Layer : window::Geometry {
  int64_t batch;
  int groups;
  int in_channels;  // of one group, as is the next
  int out_channels;

  int taps() const { return z.taps * y.taps * x.taps; }
  int64_t filter_elements() const { return int64_t{groups} * in_channels * out_channels * taps(); }
  int64_t input_elements() const { return batch * input_volume() * groups * in_channels; }
  int64_t output_pixels() const { return batch * output_volume(); }
};

struct Convolution : Layer {
  Pass pass;
  Dtype dtype;
  Strided input;
  Strided filter;  // its taps are evenly spaced through all axes, `column` apart
  Strided output;
  const void* bias;  // one per channel of the image being written, or null
  backend::Scratch* scratch;

  // The filter pass walks the images as the output pass does.
  bool adjoint() const { return pass == Pass::kInput; }
  const Strided& source() const { return adjoint() ? output : input; }
  const Strided& target() const { return adjoint() ? input : output; }
  int source_channels() const { return adjoint() ? out_channels : in_channels; }
  int target_channels() const { return adjoint() ? in_channels : out_channels; }
};

// Any layer.
struct General : Convolution {};
GRADOPS_DECLARE_KERNEL(General);

// One input channel per group.
struct Depthwise : Convolution {
  static bool takes(const Layer& layer) { return layer.in_channels == 1; }
};
GRADOPS_DECLARE_KERNEL(Depthwise);

// The first layer of a network: a few input channels under a compact window.
struct Stem : Convolution {
  static constexpr int kMostChannels = 4, kMostTaps = 11, kMostStride = 4;

  static bool takes(const Layer& layer) {
    const auto compact = [](const Axis& axis) {
      return axis.taps <= kMostTaps && axis.stride <= kMostStride && axis.dilation == 1;
    };
    return layer.groups == 1 && layer.in_channels <= kMostChannels && layer.all_axes(compact);
  }
};
GRADOPS_DECLARE_KERNEL(Stem);

}  // namespace torch_gradops::conv
