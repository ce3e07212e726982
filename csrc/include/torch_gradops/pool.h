// TensorFlow's 2-D pooling.
//
// Images are 4-D and floating, with axes in the order of `data_format`: "NCHW" or "NHWC". `ksize`
// and `strides` are one number, two, or TensorFlow's four. `padding` is "SAME" or "VALID", as for
// conv2d. Results are new tensors in the input's memory format.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "torch_gradops/export.h"

namespace torch_gradops {

// The largest value under each window. Padding never wins.
TORCH_GRADOPS_API at::Tensor max_pool2d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCHW");

// The mean of the pixels under each window. Padding is never counted.
TORCH_GRADOPS_API at::Tensor avg_pool2d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCHW");

}  // namespace torch_gradops
