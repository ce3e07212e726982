"""TensorFlow's 1-D convolutions and their gradients."""

import torch
from torch import Tensor

from .._onnx import lacks
from .._recording import recorded
from .._sizes import Ints, as_ints
from .._window.arguments import sliding
from . import onnx


@recorded(onnx.conv)
def conv1d(
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCW",
    filter_format: str = "OIW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Cross-correlate signals with a filter, as `tf.nn.conv1d` does.

    Args:
        input: A 3-D batch of signals.
        filter: The weights. With fewer input channels than `input` has, the layer is grouped.
        bias: One number per output channel.
        strides: One number, or three in the order of `data_format`.
        padding: As for `conv2d`, or "CAUSAL": the outputs of "SAME", with all of the padding before
            the signal, so that no output reads a later sample.
        explicit_paddings: Six numbers: before and after each axis of `data_format`.
        dilations: The distance between taps, in the forms of `strides`.
        data_format: The order of the axes, "NCW" or "NWC".
        filter_format: "OIW" as in PyTorch, or "WIO" as in TensorFlow.
        use_cudnn_on_gpu: As for `conv2d`.

    Returns:
        Contiguous signals in `data_format`.

    Example:
        >>> x, w = torch.tensor([[[1.0, 2, 3, 4]]]), torch.tensor([[[1.0, 10]]])
        >>> tg.conv1d(x, w, padding="CAUSAL", dilations=2)
        tensor([[[10., 20., 31., 42.]]])
    """
    steps = sliding("conv1d", bias, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv1d(input, filter, bias, *steps, *rest)


@recorded(onnx.conv_backprop_input)
def conv1d_backprop_input(
    input_sizes: Ints,
    filter: Tensor,
    out_backprop: Tensor,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCW",
    filter_format: str = "OIW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Return the gradient of `conv1d`'s input, given that of its result.

    Args:
        input_sizes: The input's shape. Without groups, its sides are enough.
        filter: The weights.
        out_backprop: The gradient of the result.
        strides: As for `conv1d`, like the arguments after it.

    Returns:
        A tensor of the input's shape.

    Example:
        >>> w, grad = torch.rand(4, 2, 3), torch.rand(1, 4, 6)
        >>> tg.conv1d_backprop_input([8], w, grad).shape
        torch.Size([1, 2, 8])
    """
    steps = sliding("conv1d_backprop_input", None, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv1d_backprop_input(
        out_backprop, filter, None, as_ints(input_sizes), *steps, *rest
    )


@recorded(lacks("conv1d_backprop_filter"))
def conv1d_backprop_filter(
    input: Tensor,
    filter_sizes: Ints,
    out_backprop: Tensor,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCW",
    filter_format: str = "OIW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Return the gradient of `conv1d`'s filter, given that of its result.

    Args:
        input: The convolution's input.
        filter_sizes: The filter's shape.
        out_backprop: The gradient of the result.
        strides: As for `conv1d`, like the arguments after it.

    Returns:
        A tensor of the filter's shape.

    Example:
        >>> x, grad = torch.rand(1, 2, 8), torch.rand(1, 4, 6)
        >>> tg.conv1d_backprop_filter(x, [4, 2, 3], grad).shape
        torch.Size([4, 2, 3])
    """
    steps = sliding("conv1d_backprop_filter", None, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    return torch.ops.torch_gradops.conv1d_backprop_filter(
        input, out_backprop, as_ints(filter_sizes), *steps, *rest
    )


@recorded(onnx.conv_transpose)
def conv1d_transpose(
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    output_size: Ints | None = None,
    strides: Ints = 1,
    padding: str = "VALID",
    explicit_paddings: list[int] | None = None,
    dilations: Ints = 1,
    data_format: str = "NCW",
    filter_format: str = "OIW",
    use_cudnn_on_gpu: bool = True,
) -> Tensor:
    """Apply the adjoint of `conv1d` and add a bias, as `tf.nn.conv1d_transpose` does.

    Args:
        input: A 3-D batch.
        filter: The forward convolution's, so its output channels are those of `input`.
        bias: One number per channel of the result.
        output_size: The result's sides, or its whole shape, which a grouped layer needs. The
            default is Keras's, as for `conv2d_transpose`.
        strides: As for `conv1d`, like the arguments after it.

    Returns:
        A batch in `data_format`.

    Example:
        >>> x, w = torch.rand(1, 4, 4), torch.rand(4, 2, 3)
        >>> tg.conv1d_transpose(x, w, strides=2, padding="SAME").shape
        torch.Size([1, 2, 8])
    """
    steps = sliding("conv1d_transpose", bias, strides, padding, explicit_paddings, dilations)
    rest = (data_format, filter_format, use_cudnn_on_gpu)
    size = None if output_size is None else as_ints(output_size)
    return torch.ops.torch_gradops.conv1d_transpose(input, filter, bias, size, *steps, *rest)
