// TensorFlow's StridedSlice and its gradient, for any element type.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "torch_gradops/export.h"

namespace torch_gradops {

// Bit i of each mask describes entry i of `begin`, `end` and `strides`, not axis i.
struct SliceMasks {
  int64_t begin = 0;        // start from the extreme
  int64_t end = 0;          // run to the extreme
  int64_t ellipsis = 0;     // stand for all the axes that the other entries leave
  int64_t new_axis = 0;     // insert an axis of size 1
  int64_t shrink_axis = 0;  // take the index `begin`, and drop the axis
};

// Ranges are Python's, with negative strides too. No strides means ones. The result is a new
// tensor, in channels_last memory if the input is and no axis is added or dropped.
TORCH_GRADOPS_API at::Tensor strided_slice(const at::Tensor& input, at::IntArrayRef begin,
                                           at::IntArrayRef end,
                                           at::OptionalIntArrayRef strides = std::nullopt,
                                           const SliceMasks& masks = {});

// Zeros of `shape`, with `dy` in the places that the slice takes.
TORCH_GRADOPS_API at::Tensor strided_slice_grad(at::IntArrayRef shape, at::IntArrayRef begin,
                                                at::IntArrayRef end,
                                                at::OptionalIntArrayRef strides,
                                                const at::Tensor& dy, const SliceMasks& masks = {});

}  // namespace torch_gradops
