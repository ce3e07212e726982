"""TensorFlow's ops for PyTorch, with fast and repeatable backward kernels."""

from . import nn
from ._crf import dense_crf, logits_from_labels
from ._lattice import Lattice, bilateral_filter, build_lattice, high_dim_filter, lattice_filter
from ._library import BuildInfo, build_info
from ._resize import (
    resize_bilinear,
    resize_bilinear_grad,
    resize_nearest_neighbor,
    resize_nearest_neighbor_grad,
)
from ._slice import sliced, strided_slice, strided_slice_grad

__all__ = [
    "BuildInfo",
    "Lattice",
    "bilateral_filter",
    "build_info",
    "build_lattice",
    "dense_crf",
    "high_dim_filter",
    "lattice_filter",
    "logits_from_labels",
    "nn",
    "resize_bilinear",
    "resize_bilinear_grad",
    "resize_nearest_neighbor",
    "resize_nearest_neighbor_grad",
    "sliced",
    "strided_slice",
    "strided_slice_grad",
]
