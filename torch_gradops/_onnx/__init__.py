"""Writes our ops as standard ONNX operators, for `torch.onnx.export`.

Each function takes the arguments of the public one that it is named after.
"""

from . import interpolate, resize, slices, windows
from .common import lacks

__all__ = ["interpolate", "lacks", "resize", "slices", "windows"]
