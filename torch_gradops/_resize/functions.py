"""TensorFlow's resizes, and their gradients."""

import torch
from torch import Tensor

from .._onnx import lacks
from .._recording import recorded
from .._sizes import Size, as_ints
from . import onnx


@recorded(onnx.resize_nearest_neighbor)
def resize_nearest_neighbor(
    input: Tensor,
    size: Size,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    """Resize images of any type to `size`, (height, width), by copying the nearest pixel.

    The flags and `data_format` are those of `resize_bilinear`.
    """
    return torch.ops.torch_gradops.resize_nearest_neighbor(
        input, as_ints(size), align_corners, half_pixel_centers, data_format
    )


@recorded(onnx.resize_bilinear)
def resize_bilinear(
    input: Tensor,
    size: Size,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    """Resize images to `size`, (height, width), by blending the four nearest pixels.

    With neither flag, output pixel `i` lies at `i * n / m` in the input. That is TensorFlow 1's
    rule, not PyTorch's `align_corners=False`.

    Args:
        input: A 4-D batch of images. Integer images give float32.
        size: The result's height and width.
        align_corners: Line up the centres of the corner pixels.
        half_pixel_centers: Line up the images' edges, as TensorFlow 2 and PyTorch do.
        data_format: The order of the axes, "NCHW" or "NHWC". The memory format is kept.
    """
    return torch.ops.torch_gradops.resize_bilinear(
        input, as_ints(size), align_corners, half_pixel_centers, data_format
    )


@recorded(lacks("resize_nearest_neighbor_grad"))
def resize_nearest_neighbor_grad(
    grad: Tensor,
    input_size: Size,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    """Return the gradient of `resize_nearest_neighbor`'s input, given that of its result."""
    return torch.ops.torch_gradops.resize_nearest_neighbor_grad(
        grad, as_ints(input_size), align_corners, half_pixel_centers, data_format
    )


@recorded(lacks("resize_bilinear_grad"))
def resize_bilinear_grad(
    grad: Tensor,
    input_size: Size,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    """Return the gradient of `resize_bilinear`'s input, given that of its result."""
    return torch.ops.torch_gradops.resize_bilinear_grad(
        grad, as_ints(input_size), align_corners, half_pixel_centers, data_format
    )


@recorded(onnx.resize)
def resize(
    input: Tensor,
    size: Size,
    method: str = "bilinear",
    antialias: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    """Resize a 4-D batch of images to `size`, (height, width), as `tf.image.resize` does.

    Args:
        method: "nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian" or
            "mitchellcubic". All but the first give float32 for integer input.
        antialias: Widen the filter when shrinking. It does nothing for "nearest" and "area".
    """
    return torch.ops.torch_gradops.resize(input, as_ints(size), method, antialias, data_format)
