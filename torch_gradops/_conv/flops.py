"""Tells `FlopCounterMode` what our convolutions cost, as it counts PyTorch's."""

import math
from collections.abc import Sequence
from typing import Any

from torch.utils.flop_counter import register_flop_formula

from .._library import ops

Shape = Sequence[int]


def _flops(output: Shape, filter: Shape, attributes: tuple[Any, ...]) -> int:
    """Count a multiplication and an addition for each weight at each output pixel."""
    last = any(name in attributes for name in ("NWC", "NHWC", "NDHWC"))
    pixels = output[:-1] if last else (output[0], *output[2:])
    return 2 * math.prod(pixels) * math.prod(filter)


@register_flop_formula([ops.conv1d, ops.conv2d, ops.conv3d])
def _conv(_: Shape, filter: Shape, *rest: Any, out_shape: Shape) -> int:
    return _flops(out_shape, filter, rest)


@register_flop_formula(
    [ops.conv1d_backprop_input, ops.conv2d_backprop_input, ops.conv3d_backprop_input]
)
def _backprop_input(grad: Shape, filter: Shape, *rest: Any, out_shape: Shape) -> int:
    return _flops(grad, filter, rest)


@register_flop_formula(
    [ops.conv1d_backprop_filter, ops.conv2d_backprop_filter, ops.conv3d_backprop_filter]
)
def _backprop_filter(_: Shape, grad: Shape, *rest: Any, out_shape: Shape) -> int:
    return _flops(grad, out_shape, rest)
