"""TensorFlow's ops for PyTorch, with fast and repeatable backward kernels."""

from ._library import BuildInfo, build_info
from ._resize import (
    resize_bilinear,
    resize_bilinear_grad,
    resize_nearest_neighbor,
    resize_nearest_neighbor_grad,
)

__all__ = [
    "BuildInfo",
    "build_info",
    "resize_bilinear",
    "resize_bilinear_grad",
    "resize_nearest_neighbor",
    "resize_nearest_neighbor_grad",
]
