"""TensorFlow's 2-D convolutions and their gradients."""

import torch
from torch import Tensor

from .._onnx import lacks
from .._recording import recorded
from .._sizes import Ints, as_ints
from .._window.arguments import sliding
from . import onnx


@recorded(onnx.conv)
def conv2d(
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCHW",
    filter_format: str = "OIHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Cross-correlate images with a filter, as `tf.nn.conv2d` does.

    Args:
        input: A 4-D batch of images.
        filter: The weights. With fewer input channels than `input` has, the layer is grouped.
        bias: One number per output channel.
        strides: One number, (height, width), or four in the order of `data_format`.
        padding: "VALID" adds none. "SAME" gives `ceil(side / stride)` outputs, and puts the odd
            pixel of padding after the image. "EXPLICIT" reads `explicit_paddings`. Any letter case.
        explicit_paddings: Eight numbers: before and after each axis of `data_format`.
        dilations: The distance between taps, in the forms of `strides`.
        data_format: The order of the axes, "NCHW" or "NHWC". The memory format is kept.
        filter_format: "OIHW" as in PyTorch, or "HWIO" as in TensorFlow.
        use_cudnn_on_gpu: False keeps the work from cuDNN and oneDNN, so it is always repeatable.
    """
    steps = sliding("conv2d", bias, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv2d(input, filter, bias, *steps, *rest)


@recorded(onnx.conv_backprop_input)
def conv2d_backprop_input(
    input_sizes: Ints,
    filter: Tensor,
    out_backprop: Tensor,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCHW",
    filter_format: str = "OIHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Return the gradient of `conv2d`'s input, given that of its result.

    `input_sizes` is the input's shape. Without groups, (height, width) is enough.
    """
    steps = sliding("conv2d_backprop_input", None, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv2d_backprop_input(
        out_backprop, filter, None, as_ints(input_sizes), *steps, *rest
    )


@recorded(lacks("conv2d_backprop_filter"))
def conv2d_backprop_filter(
    input: Tensor,
    filter_sizes: Ints,
    out_backprop: Tensor,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCHW",
    filter_format: str = "OIHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Return the gradient of `conv2d`'s filter, whose shape is `filter_sizes`."""
    steps = sliding("conv2d_backprop_filter", None, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv2d_backprop_filter(
        input, out_backprop, as_ints(filter_sizes), *steps, *rest
    )


@recorded(onnx.depthwise_conv2d)
def depthwise_conv2d(
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCHW",
) -> Tensor:
    """Filter each channel on its own, as `tf.nn.depthwise_conv2d` does.

    The filter is [height, width, channels, multiplier], and output channel `c * multiplier + q`
    comes from input channel `c`. The other arguments are those of `conv2d`.
    """
    steps = sliding("depthwise_conv2d", bias, strides, padding, explicit_paddings, dilations)
    return torch.ops.torch_gradops.depthwise_conv2d(input, filter, bias, *steps, data_format)


@recorded(onnx.conv_transpose)
def conv2d_transpose(
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    output_size: Ints | None = None,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCHW",
    filter_format: str = "OIHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Apply the adjoint of `conv2d` and add a bias, as `tf.nn.conv2d_transpose` does.

    The filter is the forward convolution's: "OIHW" is [in, out, H, W], "HWIO" is [H, W, out, in].
    `output_size` is (height, width), or the result's whole shape, which a grouped layer needs. As
    in Keras, a side defaults to `side * stride`, plus `max(window - stride, 0)` for "VALID".
    """
    steps = sliding("conv2d_transpose", bias, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    size = None if output_size is None else as_ints(output_size)
    return torch.ops.torch_gradops.conv2d_transpose(input, filter, bias, size, *steps, *rest)
