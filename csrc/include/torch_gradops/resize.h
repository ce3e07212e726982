// TensorFlow's image resizing.
//
// Images are 4-D, with axes in the order of `data_format`: "NCHW" or "NHWC". Sizes are (height,
// width), each from 1 to 2^24 - 1. Results are new tensors in the input's memory format.
//
// With neither flag, output pixel i lies at i * n / m in the input, which is TensorFlow 1's rule.
// `half_pixel_centers` lines up the images' edges, and `align_corners` their corner pixels.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "torch_gradops/export.h"

namespace torch_gradops {

// Copies the nearest pixel. Takes any element type.
TORCH_GRADOPS_API at::Tensor resize_nearest_neighbor(const at::Tensor& input, at::IntArrayRef size,
                                                     bool align_corners = false,
                                                     bool half_pixel_centers = false,
                                                     std::string_view data_format = "NCHW");

// Blends the four nearest pixels. Integer input gives float32.
TORCH_GRADOPS_API at::Tensor resize_bilinear(const at::Tensor& input, at::IntArrayRef size,
                                             bool align_corners = false,
                                             bool half_pixel_centers = false,
                                             std::string_view data_format = "NCHW");

// tf.image.resize. Methods: "nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5",
// "gaussian" and "mitchellcubic". All but the first give float32 for integer input.
TORCH_GRADOPS_API at::Tensor resize(const at::Tensor& input, at::IntArrayRef size,
                                    std::string_view method = "bilinear", bool antialias = false,
                                    std::string_view data_format = "NCHW");

// The adjoints: given the gradient of a resize's result, return that of its input.
TORCH_GRADOPS_API at::Tensor resize_nearest_neighbor_grad(const at::Tensor& grad,
                                                          at::IntArrayRef input_size,
                                                          bool align_corners = false,
                                                          bool half_pixel_centers = false,
                                                          std::string_view data_format = "NCHW");
TORCH_GRADOPS_API at::Tensor resize_bilinear_grad(const at::Tensor& grad,
                                                  at::IntArrayRef input_size,
                                                  bool align_corners = false,
                                                  bool half_pixel_centers = false,
                                                  std::string_view data_format = "NCHW");
TORCH_GRADOPS_API at::Tensor resize_grad(const at::Tensor& grad, at::IntArrayRef input_size,
                                         std::string_view method = "bilinear",
                                         bool antialias = false,
                                         std::string_view data_format = "NCHW");

}  // namespace torch_gradops
