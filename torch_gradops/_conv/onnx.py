"""Convolution and pooling in ONNX."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .._onnx import planar, restored
from .._sizes import as_ints, same_padding


def _pair(values: Any, data_format: str) -> list[int]:
    numbers, first = as_ints(values), data_format.index("H")
    return numbers[first : first + 2] if len(numbers) == 4 else (numbers * 2)[:2]


class _Window:
    """A sliding window's attributes along the height and width."""

    def __init__(
        self,
        kernel: Any,
        strides: Any,
        padding: str,
        explicit: Any,
        dilations: Any,
        data_format: str,
    ) -> None:
        self.strides, self.dilations = _pair(strides, data_format), _pair(dilations, data_format)
        self.spans = [(k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True)]
        self.same, first = padding.upper() == "SAME", 2 * data_format.index("H")
        self.explicit = (explicit or [0] * 8)[first : first + 4]

    def pads(self, sides: Any) -> list[Any]:
        """Return top, bottom, left and right."""
        if not self.same:
            return list(self.explicit)
        axes = zip(sides, self.spans, self.strides, strict=True)
        return [amount for axis in axes for amount in same_padding(*axis)]

    def padded(self, x: Tensor, value: float = 0) -> Tensor:
        top, bottom, left, right = self.pads(x.shape[2:])
        return F.pad(x, (left, right, top, bottom), value=value)


def _oihw(filter: Tensor, filter_format: str) -> Tensor:
    return filter.permute(3, 2, 0, 1) if filter_format == "HWIO" else filter


def conv2d(x: Tensor, filter: Tensor, bias: Any, *attributes: Any) -> Tensor:
    strides, padding, explicit, dilations, data_format, filter_format, _ = attributes
    x, filter = planar(x, data_format), _oihw(filter, filter_format)
    window = _Window(filter.shape[2:], strides, padding, explicit, dilations, data_format)
    groups = x.shape[1] // filter.shape[1]
    return restored(
        F.conv2d(window.padded(x), filter, bias, window.strides, 0, window.dilations, groups),
        data_format,
    )


def depthwise_conv2d(x: Tensor, filter: Tensor, bias: Any, *attributes: Any) -> Tensor:
    return conv2d(x, filter.flatten(2).unsqueeze(2), bias, *attributes, "HWIO", True)


def conv2d_transpose(x: Tensor, filter: Tensor, bias: Any, size: Any, *attributes: Any) -> Tensor:
    strides, padding, explicit, dilations, data_format, filter_format, _ = attributes
    x, filter = planar(x, data_format), _oihw(filter, filter_format)
    window, groups = (
        _Window(filter.shape[2:], strides, padding, explicit, dilations, data_format),
        1,
    )
    axes = list(zip(x.shape[2:], window.spans, window.strides, strict=True))
    if size is None:
        cuts = window.explicit[0] + window.explicit[1], window.explicit[2] + window.explicit[3]
        valid = padding.upper() == "VALID"
        sides = [
            n * t if window.same else n * t + max(e - t, 0) if valid else (n - 1) * t + e - cut
            for (n, e, t), cut in zip(axes, cuts, strict=True)
        ]
    else:
        sides = _pair(size, data_format)
        if len(shape := as_ints(size)) == 4:
            groups = shape[data_format.index("C")] // filter.shape[1]
    full = F.conv_transpose2d(x, filter, None, window.strides, 0, 0, groups, window.dilations)
    top, _, left, _ = window.pads(sides)
    full = F.pad(
        full, (-left, sides[1] + left - full.shape[3], -top, sides[0] + top - full.shape[2])
    )
    return restored(full if bias is None else full + bias[:, None, None], data_format)


def conv2d_backprop_input(size: Any, filter: Tensor, grad: Tensor, *attributes: Any) -> Tensor:
    return conv2d_transpose(grad, filter, None, size, *attributes)
