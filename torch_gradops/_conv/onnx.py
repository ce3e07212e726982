"""Convolution in ONNX."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .._onnx import planar, restored
from .._sizes import as_ints
from .._window.onnx import Window, pad_sides, per_side
from .._window.rules import transposed_side


def _layer(x: Tensor, filter: Tensor, attributes: Any) -> tuple[Tensor, Tensor, Window, str]:
    """Return the image and the filter with PyTorch's axes, the window and the data format."""
    *steps, data_format, filter_format, _ = attributes
    if filter_format.endswith("IO"):
        filter = filter.movedim((-1, -2), (0, 1))
    strides, padding, explicit, dilations = steps
    window = Window(filter.shape[2:], strides, padding, explicit, dilations, data_format)
    return planar(x, data_format), filter, window, data_format


def conv(x: Tensor, filter: Tensor, bias: Any, *attributes: Any) -> Tensor:
    x, filter, window, data_format = _layer(x, filter, attributes)
    convolve = (F.conv1d, F.conv2d, F.conv3d)[x.dim() - 3]
    groups = x.shape[1] // filter.shape[1]
    y = convolve(window.padded(x), filter, bias, window.strides, 0, window.dilations, groups)
    return restored(y, data_format)


def depthwise_conv2d(x: Tensor, filter: Tensor, bias: Any, *attributes: Any) -> Tensor:
    return conv(x, filter.flatten(2).unsqueeze(2), bias, *attributes, "HWIO", True)


def conv_transpose(x: Tensor, filter: Tensor, bias: Any, size: Any, *attributes: Any) -> Tensor:
    x, filter, window, data_format = _layer(x, filter, attributes)
    groups = 1
    if size is None:
        axes = zip(
            x.shape[2:], window.spans, window.strides, map(sum, window.explicit), strict=True
        )
        sides = [transposed_side(window.padding, *axis) for axis in axes]
    else:
        sides = per_side(size, data_format)
        if len(shape := as_ints(size)) == x.dim():
            groups = shape[data_format.index("C")] // filter.shape[1]
    spread = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[x.dim() - 3]
    full = spread(x, filter, None, window.strides, 0, 0, groups, window.dilations)
    ends = zip(window.pads(sides), sides, full.shape[2:], strict=True)
    y = pad_sides(full, [[-before, side + before - made] for (before, _), side, made in ends])
    return restored(y if bias is None else y + bias.reshape(-1, *[1] * len(sides)), data_format)


def conv_backprop_input(size: Any, filter: Tensor, grad: Tensor, *attributes: Any) -> Tensor:
    return conv_transpose(grad, filter, None, size, *attributes)
