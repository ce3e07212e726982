"""Convolution."""

from . import flops as flops
from . import rules as rules
from .images import (
    conv2d,
    conv2d_backprop_filter,
    conv2d_backprop_input,
    conv2d_transpose,
    depthwise_conv2d,
)
from .signals import conv1d, conv1d_backprop_filter, conv1d_backprop_input, conv1d_transpose
from .volumes import conv3d, conv3d_backprop_filter, conv3d_backprop_input, conv3d_transpose

__all__ = [
    "conv1d",
    "conv1d_backprop_filter",
    "conv1d_backprop_input",
    "conv1d_transpose",
    "conv2d",
    "conv2d_backprop_filter",
    "conv2d_backprop_input",
    "conv2d_transpose",
    "conv3d",
    "conv3d_backprop_filter",
    "conv3d_backprop_input",
    "conv3d_transpose",
    "depthwise_conv2d",
]
