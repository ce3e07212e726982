"""Pooling in ONNX."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._onnx import planar, restored
from .._window.onnx import Window, per_side


def _window(attributes: Any) -> tuple[Window, str]:
    ksize, strides, padding, data_format, dilations, explicit = attributes
    taps = per_side(ksize, data_format)
    return Window(taps, strides, padding, explicit, dilations, data_format), data_format


def max_pool(x: Tensor, *attributes: Any) -> Tensor:
    window, data_format = _window(attributes)
    pool = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[x.dim() - 3]
    padded = window.padded(planar(x, data_format), -torch.inf)
    return restored(pool(padded, window.taps, window.strides, 0, window.dilations), data_format)


def avg_pool(x: Tensor, *attributes: Any) -> Tensor:
    window, data_format = _window(attributes)
    x = planar(x, data_format)
    parts = [window.padded(part) for part in (x, torch.ones_like(x[:1, :1]))]
    if max(window.dilations) == 1:
        pool = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[x.dim() - 3]
        sums, counts = (pool(part, window.taps, window.strides) for part in parts)
        return restored(sums / counts, data_format)
    # PyTorch's average has no dilation, but a filter of ones does.
    convolve = (F.conv1d, F.conv2d, F.conv3d)[x.dim() - 3]
    sums, counts = (
        convolve(
            part,
            x.new_ones(channels, 1, *window.taps),
            None,
            window.strides,
            0,
            window.dilations,
            channels,
        )
        for part, channels in zip(parts, (x.shape[1], 1), strict=True)
    )
    return restored(sums / counts.clamp(min=1), data_format)
