"""PyTorch's resizes."""

from . import rules as rules
from .functions import interpolate

__all__ = ["interpolate"]
