"""Tells `FlopCounterMode` what our convolutions cost, as it counts PyTorch's."""

import math
from collections.abc import Sequence
from typing import Any

from torch.utils.flop_counter import register_flop_formula

from .._library import ops

Shape = Sequence[int]


def _flops(output: Shape, filter: Shape, attributes: tuple[Any, ...]) -> int:
    """Count a multiplication and an addition for each weight at each output pixel."""
    pixels = output[:3] if "NHWC" in attributes else (output[0], *output[2:])
    return 2 * math.prod(pixels) * math.prod(filter)


@register_flop_formula(ops.conv2d)
def _conv2d(_: Shape, filter: Shape, *rest: Any, out_shape: Shape) -> int:
    return _flops(out_shape, filter, rest)


@register_flop_formula(ops.conv2d_backprop_input)
def _backprop_input(grad: Shape, filter: Shape, *rest: Any, out_shape: Shape) -> int:
    return _flops(grad, filter, rest)


@register_flop_formula(ops.conv2d_backprop_filter)
def _backprop_filter(_: Shape, grad: Shape, *rest: Any, out_shape: Shape) -> int:
    return _flops(grad, out_shape, rest)
