// TensorFlow's convolutions in one, two and three dimensions.
//
// Images have their axes in the order of `data_format`. Groups follow from the filter's input
// channels. All tensors of a call share one floating type. Results are new tensors, in the memory
// format of the image that was given. Every function is differentiable to any order.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "torch_gradops/export.h"

namespace torch_gradops {

template <int kRank>
struct ConvOptions {
  // One number, one per side, or one per axis of data_format. Likewise `dilations`.
  std::vector<int64_t> strides = {1};
  // "VALID" adds none. "SAME" gives ceil(input / stride) outputs, with the odd pixel of padding
  // after the image. "EXPLICIT" takes the amounts before and after each axis. "CAUSAL", in
  // one dimension, gives SAME's outputs with all of the padding before the signal.
  std::string padding = "VALID";
  // NOLINTNEXTLINE(readability-redundant-member-init): lets callers leave it out without a warning
  std::vector<int64_t> explicit_paddings = {};
  std::vector<int64_t> dilations = {1};
  // Or TensorFlow's "NWC", "NHWC" or "NDHWC".
  std::string data_format = kRank == 1 ? "NCW" : kRank == 2 ? "NCHW" : "NCDHW";
  // Or TensorFlow's "WIO", "HWIO" or "DHWIO".
  std::string filter_format = kRank == 1 ? "OIW" : kRank == 2 ? "OIHW" : "OIDHW";
  // False keeps the work from cuDNN and oneDNN, so that the result is always repeatable.
  bool use_cudnn_on_gpu = true;
};
using Conv1dOptions = ConvOptions<1>;
using Conv2dOptions = ConvOptions<2>;
using Conv3dOptions = ConvOptions<3>;

TORCH_GRADOPS_API at::Tensor conv1d(const at::Tensor& input, const at::Tensor& filter,
                                    const std::optional<at::Tensor>& bias = std::nullopt,
                                    const Conv1dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv2d(const at::Tensor& input, const at::Tensor& filter,
                                    const std::optional<at::Tensor>& bias = std::nullopt,
                                    const Conv2dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv3d(const at::Tensor& input, const at::Tensor& filter,
                                    const std::optional<at::Tensor>& bias = std::nullopt,
                                    const Conv3dOptions& options = {});

// The gradient of a convolution's input. `input_sizes` is its shape, or just its sides.
TORCH_GRADOPS_API at::Tensor conv1d_backprop_input(at::IntArrayRef input_sizes,
                                                   const at::Tensor& filter,
                                                   const at::Tensor& out_backprop,
                                                   const Conv1dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv2d_backprop_input(at::IntArrayRef input_sizes,
                                                   const at::Tensor& filter,
                                                   const at::Tensor& out_backprop,
                                                   const Conv2dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv3d_backprop_input(at::IntArrayRef input_sizes,
                                                   const at::Tensor& filter,
                                                   const at::Tensor& out_backprop,
                                                   const Conv3dOptions& options = {});

// The gradient of a convolution's filter. `filter_sizes` is its shape.
TORCH_GRADOPS_API at::Tensor conv1d_backprop_filter(const at::Tensor& input,
                                                    at::IntArrayRef filter_sizes,
                                                    const at::Tensor& out_backprop,
                                                    const Conv1dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv2d_backprop_filter(const at::Tensor& input,
                                                    at::IntArrayRef filter_sizes,
                                                    const at::Tensor& out_backprop,
                                                    const Conv2dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv3d_backprop_filter(const at::Tensor& input,
                                                    at::IntArrayRef filter_sizes,
                                                    const at::Tensor& out_backprop,
                                                    const Conv3dOptions& options = {});

// The filter is [height, width, channels, multiplier]. The last two options are not read.
TORCH_GRADOPS_API at::Tensor depthwise_conv2d(const at::Tensor& input, const at::Tensor& filter,
                                              const std::optional<at::Tensor>& bias = std::nullopt,
                                              const Conv2dOptions& options = {});

// The adjoint of the convolution with this filter, plus a bias. `output_size` is as `input_sizes`
// above, and defaults as in Keras.
TORCH_GRADOPS_API at::Tensor conv1d_transpose(const at::Tensor& input, const at::Tensor& filter,
                                              const std::optional<at::Tensor>& bias = std::nullopt,
                                              at::OptionalIntArrayRef output_size = std::nullopt,
                                              const Conv1dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv2d_transpose(const at::Tensor& input, const at::Tensor& filter,
                                              const std::optional<at::Tensor>& bias = std::nullopt,
                                              at::OptionalIntArrayRef output_size = std::nullopt,
                                              const Conv2dOptions& options = {});
TORCH_GRADOPS_API at::Tensor conv3d_transpose(const at::Tensor& input, const at::Tensor& filter,
                                              const std::optional<at::Tensor>& bias = std::nullopt,
                                              at::OptionalIntArrayRef output_size = std::nullopt,
                                              const Conv3dOptions& options = {});

}  // namespace torch_gradops
