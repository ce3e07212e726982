"""Pooling in ONNX."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._conv.onnx import _pair, _Window
from .._onnx import planar, restored


def max_pool2d(x: Tensor, ksize: Any, strides: Any, padding: str, data_format: str) -> Tensor:
    window = _Window(_pair(ksize, data_format), strides, padding, None, 1, data_format)
    padded = window.padded(planar(x, data_format), -torch.inf)
    return restored(F.max_pool2d(padded, window.spans, window.strides), data_format)


def avg_pool2d(x: Tensor, ksize: Any, strides: Any, padding: str, data_format: str) -> Tensor:
    x = planar(x, data_format)
    window = _Window(_pair(ksize, data_format), strides, padding, None, 1, data_format)
    sums, counts = (
        F.avg_pool2d(window.padded(y), window.spans, window.strides)
        for y in (x, torch.ones_like(x[:1, :1]))
    )
    return restored(sums / counts, data_format)
