"""TensorFlow's 3-D convolutions and their gradients."""

import torch
from torch import Tensor

from .._onnx import lacks
from .._recording import recorded
from .._sizes import Ints, as_ints
from .._window.arguments import sliding
from . import onnx


@recorded(onnx.conv)
def conv3d(
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCDHW",
    filter_format: str = "OIDHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Cross-correlate volumes with a filter, as `tf.nn.conv3d` does.

    Args:
        input: A 5-D batch of volumes.
        filter: The weights. With fewer input channels than `input` has, the layer is grouped.
        bias: One number per output channel.
        strides: One number, (depth, height, width), or five in the order of `data_format`.
        padding: As for `conv2d`.
        explicit_paddings: Ten numbers: before and after each axis of `data_format`.
        dilations: The distance between taps, in the forms of `strides`.
        data_format: The order of the axes, "NCDHW" or "NDHWC".
        filter_format: "OIDHW" as in PyTorch, or "DHWIO" as in TensorFlow.
        use_cudnn_on_gpu: As for `conv2d`.

    Returns:
        Volumes in `data_format`, in the input's memory format.

    Example:
        >>> x, w = torch.rand(1, 4, 8, 8, 8), torch.rand(4, 1, 3, 3, 3)
        >>> tg.conv3d(x, w, strides=2, padding="SAME").shape
        torch.Size([1, 4, 4, 4, 4])
    """
    steps = sliding("conv3d", bias, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv3d(input, filter, bias, *steps, *rest)


@recorded(onnx.conv_backprop_input)
def conv3d_backprop_input(
    input_sizes: Ints,
    filter: Tensor,
    out_backprop: Tensor,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCDHW",
    filter_format: str = "OIDHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Return the gradient of `conv3d`'s input, given that of its result.

    Args:
        input_sizes: The input's shape. Without groups, its sides are enough.
        filter: The weights.
        out_backprop: The gradient of the result.
        strides: As for `conv3d`, like the arguments after it.

    Returns:
        A tensor of the input's shape.

    Example:
        >>> w, grad = torch.rand(4, 2, 3, 3, 3), torch.rand(1, 4, 6, 6, 6)
        >>> tg.conv3d_backprop_input([8, 8, 8], w, grad).shape
        torch.Size([1, 2, 8, 8, 8])
    """
    steps = sliding("conv3d_backprop_input", None, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv3d_backprop_input(
        out_backprop, filter, None, as_ints(input_sizes), *steps, *rest
    )


@recorded(lacks("conv3d_backprop_filter"))
def conv3d_backprop_filter(
    input: Tensor,
    filter_sizes: Ints,
    out_backprop: Tensor,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCDHW",
    filter_format: str = "OIDHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Return the gradient of `conv3d`'s filter, given that of its result.

    Args:
        input: The convolution's input.
        filter_sizes: The filter's shape.
        out_backprop: The gradient of the result.
        strides: As for `conv3d`, like the arguments after it.

    Returns:
        A tensor of the filter's shape.

    Example:
        >>> x, grad = torch.rand(1, 2, 8, 8, 8), torch.rand(1, 4, 6, 6, 6)
        >>> tg.conv3d_backprop_filter(x, [4, 2, 3, 3, 3], grad).shape
        torch.Size([4, 2, 3, 3, 3])
    """
    steps = sliding("conv3d_backprop_filter", None, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv3d_backprop_filter(
        input, out_backprop, as_ints(filter_sizes), *steps, *rest
    )


@recorded(onnx.conv_transpose)
def conv3d_transpose(
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    output_size: Ints | None = None,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCDHW",
    filter_format: str = "OIDHW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Apply the adjoint of `conv3d` and add a bias, as `tf.nn.conv3d_transpose` does.

    Args:
        input: A 5-D batch.
        filter: The forward convolution's, so its output channels are those of `input`.
        bias: One number per channel of the result.
        output_size: The result's sides, or its whole shape, which a grouped layer needs. The
            default is Keras's, as for `conv2d_transpose`.
        strides: As for `conv3d`, like the arguments after it.

    Returns:
        A batch in `data_format`.

    Example:
        >>> x, w = torch.rand(1, 4, 4, 4, 4), torch.rand(4, 2, 3, 3, 3)
        >>> tg.conv3d_transpose(x, w, strides=2, padding="SAME").shape
        torch.Size([1, 2, 8, 8, 8])
    """
    steps = sliding("conv3d_transpose", bias, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    size = None if output_size is None else as_ints(output_size)
    return torch.ops.torch_gradops.conv3d_transpose(input, filter, bias, size, *steps, *rest)
