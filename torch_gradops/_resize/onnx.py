"""TensorFlow's resizes in ONNX."""

from typing import Any

import torch
from torch import Tensor

from .._onnx import planar, restored
from .._sizes import as_ints
from . import onnx_axes as axes


def _sides(size: Any, data_format: str) -> list[tuple[int, Any]]:
    return list(enumerate(as_ints(size), data_format.index("H")))


def resize_nearest_neighbor(
    x: Tensor, size: Any, corners: bool, half: bool, data_format: str
) -> Tensor:
    for axis, count in _sides(size, data_format):
        scale = axes.ratio(x, x.shape[axis] - corners, count - corners)
        at = (torch.arange(count, device=x.device).float() + 0.5 * half) * scale
        x = axes.pick(x, axis, at.floor() + (at - at.floor() >= 0.5) if corners else at)
    return x


def resize_bilinear(x: Tensor, size: Any, corners: bool, half: bool, data_format: str) -> Tensor:
    result = axes.widened(x)
    # Gathering along the rows is the slow part, so it comes before an enlargement adds rows.
    for axis, count in reversed(_sides(size, data_format)):
        scale = axes.ratio(x, x.shape[axis] - corners, count - corners)
        result = axes.linear(result, axis, axes.positions(count, scale, half))
    return axes.like(result, x)


def _antialiased(x: Tensor, size: Any, method: str) -> Tensor:
    shape = [*x.shape[:2], *as_ints(size)]
    sizes = torch.stack([axes.number(x, side, torch.int64) for side in shape])
    attributes: dict[str, Any] = {"mode": method.removeprefix("bi"), "cubic_coeff_a": -0.5}
    attributes |= {"antialias": 1, "exclude_outside": 1}
    return torch.onnx.ops.symbolic(
        "Resize", (x, None, None, sizes), attributes, dtype=x.dtype, shape=shape
    )


def resize(x: Tensor, size: Any, method: str, antialias: bool, data_format: str) -> Tensor:
    if method == "nearest":
        return resize_nearest_neighbor(x, size, False, True, data_format)
    if method not in ("bilinear", "bicubic"):
        raise NotImplementedError(f"resize: ONNX has no operator for the method {method!r}")
    if antialias:
        result = _antialiased(planar(x.float(), data_format), size, method)
        return axes.like(restored(result, data_format), x)
    if method == "bilinear":
        return resize_bilinear(x, size, False, True, data_format)
    result = axes.widened(x)
    for axis, count in _sides(size, data_format):
        at = axes.positions(count, axes.ratio(x, x.shape[axis], count), half_pixel=True)
        result = axes.cubic(result, axis, (at * 1024).round() / 1024, -0.5, repeats_edges=False)
    return axes.like(result, x)
