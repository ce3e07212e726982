// TensorFlow's 2-D convolutions.
//
// Images are 4-D, with axes in the order of `data_format`. Groups follow from the filter's input
// channels. All tensors of a call share one floating type. Results are new tensors, in the memory
// format of the image that was given. Every function is differentiable to any order.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "torch_gradops/export.h"

namespace torch_gradops {

struct Conv2dOptions {
  // One number, two, or TensorFlow's four in the order of data_format. Likewise `dilations`.
  std::vector<int64_t> strides = {1};
  // "VALID" adds none. "SAME" gives ceil(input / stride) outputs, with the odd pixel of padding
  // after the image. "EXPLICIT" takes the amounts before and after each of the four axes.
  std::string padding = "VALID";
  // NOLINTNEXTLINE(readability-redundant-member-init): lets callers leave it out without a warning
  std::vector<int64_t> explicit_paddings = {};
  std::vector<int64_t> dilations = {1};
  std::string data_format = "NCHW";    // or "NHWC"
  std::string filter_format = "OIHW";  // or "HWIO"
  // False keeps the work from cuDNN and oneDNN, so that the result is always repeatable.
  bool use_cudnn_on_gpu = true;
};

TORCH_GRADOPS_API at::Tensor conv2d(const at::Tensor& input, const at::Tensor& filter,
                                    const std::optional<at::Tensor>& bias = std::nullopt,
                                    const Conv2dOptions& options = {});

// The gradient of conv2d's input. `input_sizes` is its shape, or just its height and width.
TORCH_GRADOPS_API at::Tensor conv2d_backprop_input(at::IntArrayRef input_sizes,
                                                   const at::Tensor& filter,
                                                   const at::Tensor& out_backprop,
                                                   const Conv2dOptions& options = {});

// The gradient of conv2d's filter. `filter_sizes` is its shape.
TORCH_GRADOPS_API at::Tensor conv2d_backprop_filter(const at::Tensor& input,
                                                    at::IntArrayRef filter_sizes,
                                                    const at::Tensor& out_backprop,
                                                    const Conv2dOptions& options = {});

// The filter is [height, width, channels, multiplier]. The last two options are not read.
TORCH_GRADOPS_API at::Tensor depthwise_conv2d(const at::Tensor& input, const at::Tensor& filter,
                                              const std::optional<at::Tensor>& bias = std::nullopt,
                                              const Conv2dOptions& options = {});

// The adjoint of conv2d with this filter, plus a bias. `output_size` is as `input_sizes` above,
// and defaults as in Keras.
TORCH_GRADOPS_API at::Tensor conv2d_transpose(const at::Tensor& input, const at::Tensor& filter,
                                              const std::optional<at::Tensor>& bias = std::nullopt,
                                              at::OptionalIntArrayRef output_size = std::nullopt,
                                              const Conv2dOptions& options = {});

}  // namespace torch_gradops
