"""TensorFlow's ops for PyTorch, with fast and repeatable backward kernels."""

from . import nn
from ._accelerate import CallCounts, accelerate, accelerated_calls
from ._conv import (
    conv1d,
    conv1d_backprop_filter,
    conv1d_backprop_input,
    conv1d_transpose,
    conv2d,
    conv2d_backprop_filter,
    conv2d_backprop_input,
    conv2d_transpose,
    conv3d,
    conv3d_backprop_filter,
    conv3d_backprop_input,
    conv3d_transpose,
    depthwise_conv2d,
)
from ._crf import dense_crf, logits_from_labels
from ._interpolate import interpolate
from ._lattice import Lattice, bilateral_filter, build_lattice, high_dim_filter, lattice_filter
from ._library import BuildInfo, build_info, cmake_prefix_path
from ._pool import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from ._resize import (
    resize,
    resize_bilinear,
    resize_bilinear_grad,
    resize_nearest_neighbor,
    resize_nearest_neighbor_grad,
)
from ._slice import sliced, strided_slice, strided_slice_grad

__all__ = [
    "BuildInfo",
    "CallCounts",
    "Lattice",
    "accelerate",
    "accelerated_calls",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "bilateral_filter",
    "build_info",
    "build_lattice",
    "cmake_prefix_path",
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
    "dense_crf",
    "depthwise_conv2d",
    "high_dim_filter",
    "interpolate",
    "lattice_filter",
    "logits_from_labels",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "nn",
    "resize",
    "resize_bilinear",
    "resize_bilinear_grad",
    "resize_nearest_neighbor",
    "resize_nearest_neighbor_grad",
    "sliced",
    "strided_slice",
    "strided_slice_grad",
]
