// The axes and memory formats of images with one, two or three sides.
#pragma once

#include "ops/window/sliding.h"

namespace torch_gradops::window {

// The memory format with channels innermost. PyTorch has none for signals.
inline at::MemoryFormat channels_last(int rank) {
  return rank == 1   ? at::MemoryFormat::Contiguous
         : rank == 2 ? at::MemoryFormat::ChannelsLast
                     : at::MemoryFormat::ChannelsLast3d;
}

inline bool is_channels_last(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// Where an image has its batch, its channels and each side.
using Axes = at::DimVector;
Axes axes_of(DataFormat format);

// Views with the axes in that order, and back.
at::Tensor to_planar_axes(const at::Tensor& tensor, at::IntArrayRef axes);
at::Tensor from_planar_axes(const at::Tensor& tensor, at::IntArrayRef axes);

// One field of each of an image's own axes, such as &Axis::outputs.
PerSide per_side(const Geometry& geometry, int rank, int Axis::* field);

// [batch, channels, sides...]
at::DimVector planar_shape(int64_t batch, int64_t channels, at::IntArrayRef sides);

// Copies an image with planar axes into a dense one of the given sides, with `before` pixels of
// zeros ahead of it. Negative amounts crop.
at::Tensor reframe(const at::Tensor& image, const PerSide& before, const PerSide& sides,
                   at::MemoryFormat layout);

// Finishes a result. Compiled code trusts the Meta kernel's strides, even on axes of size one.
at::Tensor with_exact_strides(const at::Tensor& tensor, at::MemoryFormat format);

}  // namespace torch_gradops::window
