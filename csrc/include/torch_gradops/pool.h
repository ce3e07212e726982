// TensorFlow's pooling in one, two and three dimensions.
//
// Images are floating. `ksize` takes the forms of `strides`, and the other attributes are those of
// ConvOptions, without "CAUSAL". Results are new tensors in the input's memory format.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "torch_gradops/export.h"

namespace torch_gradops {

// The largest value under each window. Padding never wins.
TORCH_GRADOPS_API at::Tensor max_pool1d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCW",
                                        at::IntArrayRef dilations = 1,
                                        at::OptionalIntArrayRef explicit_paddings = std::nullopt);
TORCH_GRADOPS_API at::Tensor max_pool2d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCHW",
                                        at::IntArrayRef dilations = 1,
                                        at::OptionalIntArrayRef explicit_paddings = std::nullopt);
TORCH_GRADOPS_API at::Tensor max_pool3d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCDHW",
                                        at::IntArrayRef dilations = 1,
                                        at::OptionalIntArrayRef explicit_paddings = std::nullopt);

// The mean of the pixels under each window. Padding is never counted.
TORCH_GRADOPS_API at::Tensor avg_pool1d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCW",
                                        at::IntArrayRef dilations = 1,
                                        at::OptionalIntArrayRef explicit_paddings = std::nullopt);
TORCH_GRADOPS_API at::Tensor avg_pool2d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCHW",
                                        at::IntArrayRef dilations = 1,
                                        at::OptionalIntArrayRef explicit_paddings = std::nullopt);
TORCH_GRADOPS_API at::Tensor avg_pool3d(const at::Tensor& input, at::IntArrayRef ksize,
                                        at::IntArrayRef strides, std::string_view padding,
                                        std::string_view data_format = "NCDHW",
                                        at::IntArrayRef dilations = 1,
                                        at::OptionalIntArrayRef explicit_paddings = std::nullopt);

}  // namespace torch_gradops
