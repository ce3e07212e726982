"""Pooling."""

from . import rules as rules
from .functions import avg_pool2d, max_pool2d

__all__ = ["avg_pool2d", "max_pool2d"]
