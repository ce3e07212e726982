"""TensorFlow's pooling."""

import torch
from torch import Tensor

from .._recording import recorded
from .._sizes import Ints, as_ints
from .._window.arguments import sliding
from . import onnx


def _attributes(
    op: str,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    amounts: list[int] | None,
) -> tuple[list[int], list[int], str, str, list[int], list[int] | None]:
    steps, _, _, gaps = sliding(op, None, strides, padding, amounts, dilations)
    return as_ints(ksize), steps, padding, data_format, gaps, amounts


@recorded(onnx.max_pool)
def max_pool1d(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NCW",
    dilations: Ints = 1,
    explicit_paddings: list[int] | None = None,
) -> Tensor:
    """Take the largest value under each window, as `tf.nn.max_pool1d` does. Padding never wins.

    Args:
        input: A 3-D batch of floating signals.
        ksize: The window: one number, or three in the order of `data_format`.
        strides: The distance between windows, in the same forms.
        padding: As for `max_pool2d`, like `dilations` and `explicit_paddings`.
        data_format: The order of the axes, "NCW" or "NWC".

    Returns:
        The pooled signals.

    Example:
        >>> tg.max_pool1d(torch.tensor([[[5.0, 1, 2, 3, 4]]]), 3, 1, "SAME", dilations=2)
        tensor([[[5., 3., 5., 3., 4.]]])
    """
    rest = (padding, data_format, dilations, explicit_paddings)
    return torch.ops.torch_gradops.max_pool1d(
        input, *_attributes("max_pool1d", ksize, strides, *rest)
    )


@recorded(onnx.max_pool)
def max_pool2d(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NCHW",
    dilations: Ints = 1,
    explicit_paddings: list[int] | None = None,
) -> Tensor:
    """Take the largest value under each window, as `tf.nn.max_pool2d` does. Padding never wins.

    Args:
        input: A 4-D batch of floating images.
        ksize: The window: one number, (height, width), or four in the order of `data_format`.
        strides: The distance between windows, in the same forms.
        padding: "SAME", "VALID" or "EXPLICIT" in any letter case, as for `conv2d`.
        data_format: The order of the axes, "NCHW" or "NHWC". The memory format is kept.
        dilations: The distance between a window's taps, in the forms of `strides`.
        explicit_paddings: As for `conv2d`. Each amount is smaller than the dilated window.

    Returns:
        The pooled images. A window whose taps all miss the image gives minus infinity.

    Example:
        >>> tg.max_pool2d(torch.rand(1, 3, 7, 7), 3, 2, "SAME").shape
        torch.Size([1, 3, 4, 4])
    """
    rest = (padding, data_format, dilations, explicit_paddings)
    return torch.ops.torch_gradops.max_pool2d(
        input, *_attributes("max_pool2d", ksize, strides, *rest)
    )


@recorded(onnx.max_pool)
def max_pool3d(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NCDHW",
    dilations: Ints = 1,
    explicit_paddings: list[int] | None = None,
) -> Tensor:
    """Take the largest value under each window, as `tf.nn.max_pool3d` does. Padding never wins.

    Args:
        input: A 5-D batch of floating volumes.
        ksize: The window: one number, (depth, height, width), or five as in `data_format`.
        strides: The distance between windows, in the same forms.
        padding: As for `max_pool2d`, like `dilations` and `explicit_paddings`.
        data_format: The order of the axes, "NCDHW" or "NDHWC".

    Returns:
        The pooled volumes.

    Example:
        >>> tg.max_pool3d(torch.ones(1, 1, 4, 4, 4), 3, 2, "SAME").shape
        torch.Size([1, 1, 2, 2, 2])
    """
    rest = (padding, data_format, dilations, explicit_paddings)
    return torch.ops.torch_gradops.max_pool3d(
        input, *_attributes("max_pool3d", ksize, strides, *rest)
    )


@recorded(onnx.avg_pool)
def avg_pool1d(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NCW",
    dilations: Ints = 1,
    explicit_paddings: list[int] | None = None,
) -> Tensor:
    """Average each window, as `tf.nn.avg_pool1d` does. Padding is never counted.

    Args:
        input: A 3-D batch of floating signals.
        ksize: The window: one number, or three in the order of `data_format`.
        strides: The distance between windows, in the same forms.
        padding: As for `max_pool2d`, like `dilations` and `explicit_paddings`.
        data_format: The order of the axes, "NCW" or "NWC".

    Returns:
        The pooled signals.

    Example:
        >>> tg.avg_pool1d(torch.tensor([[[1.0, 2, 4]]]), 2, 2, "SAME")
        tensor([[[1.5000, 4.0000]]])
    """
    rest = (padding, data_format, dilations, explicit_paddings)
    return torch.ops.torch_gradops.avg_pool1d(
        input, *_attributes("avg_pool1d", ksize, strides, *rest)
    )


@recorded(onnx.avg_pool)
def avg_pool2d(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NCHW",
    dilations: Ints = 1,
    explicit_paddings: list[int] | None = None,
) -> Tensor:
    """Average each window, as `tf.nn.avg_pool2d` does. Padding is never counted.

    Args:
        input: A 4-D batch of floating images.
        ksize: As for `max_pool2d`, like the arguments after it.

    Returns:
        The pooled images. A window whose taps all miss the image gives 0.

    Example:
        >>> tg.avg_pool2d(torch.ones(1, 1, 1, 3), 2, 2, "SAME")
        tensor([[[[1., 1.]]]])
    """
    rest = (padding, data_format, dilations, explicit_paddings)
    return torch.ops.torch_gradops.avg_pool2d(
        input, *_attributes("avg_pool2d", ksize, strides, *rest)
    )


@recorded(onnx.avg_pool)
def avg_pool3d(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NCDHW",
    dilations: Ints = 1,
    explicit_paddings: list[int] | None = None,
) -> Tensor:
    """Average each window, as `tf.nn.avg_pool3d` does. Padding is never counted.

    Args:
        input: A 5-D batch of floating volumes.
        ksize: The window: one number, (depth, height, width), or five as in `data_format`.
        strides: The distance between windows, in the same forms.
        padding: As for `max_pool2d`, like `dilations` and `explicit_paddings`.
        data_format: The order of the axes, "NCDHW" or "NDHWC".

    Returns:
        The pooled volumes.

    Example:
        >>> tg.avg_pool3d(torch.ones(1, 1, 4, 4, 4), 3, 2, "SAME").shape
        torch.Size([1, 1, 2, 2, 2])
    """
    rest = (padding, data_format, dilations, explicit_paddings)
    return torch.ops.torch_gradops.avg_pool3d(
        input, *_attributes("avg_pool3d", ksize, strides, *rest)
    )
