"""TensorFlow's resizes."""

from . import rules as rules
from .functions import (
    resize,
    resize_bilinear,
    resize_bilinear_grad,
    resize_nearest_neighbor,
    resize_nearest_neighbor_grad,
)

__all__ = [
    "resize",
    "resize_bilinear",
    "resize_bilinear_grad",
    "resize_nearest_neighbor",
    "resize_nearest_neighbor_grad",
]
