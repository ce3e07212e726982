"""`interpolate` in ONNX, with the pixels that PyTorch's CPU kernels pick and blend.

This restates `TorchMap` in csrc/ops/resize/interpolate_map.cpp, and random tests hold it to that.
"""

import platform
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._resize import onnx_axes as axes
from .._resize.onnx import resize
from .._sizes import as_floats, as_ints, scaled_sides


def _scale(x: Tensor, axis: int, count: Any, factor: float | None, dtype: torch.dtype) -> Tensor:
    if factor is None:
        return axes.ratio(x, x.shape[axis], count, dtype)
    return torch.tensor(1 / factor, dtype=dtype, device=x.device)


def _equal(x: Tensor, one: Any, other: Any) -> Tensor:
    return axes.number(x, one, torch.int64) == axes.number(x, other, torch.int64)


def _nearest(x: Tensor, sides: list[Any], factors: list[Any], exact: bool) -> Tensor:
    interleaved = x.dim() > 3 and x.shape[1] > 3 and x.movedim(1, -1).is_contiguous()
    small = axes.number(x, sum(sides), torch.int64) <= (128 if len(sides) == 2 else 0)
    by_pixel = small | interleaved
    has_fma = platform.machine() != "x86_64" or "AVX" in torch.backends.cpu.get_cpu_capability()
    for axis, (count, factor) in enumerate(zip(sides, factors, strict=True), 2):
        targets = torch.arange(count, device=x.device).float() + 0.5 * exact
        scale = _scale(x, axis, count, factor, torch.float32)
        at = general = targets * scale
        if x.dtype == torch.float64:
            general = (targets.double() * _scale(x, axis, count, factor, x.dtype)).float()
        elif exact and has_fma:
            general = axes.positions(count, scale, half_pixel=True) + 0.5
        if factor is not None and not exact:
            at = torch.where(_equal(x, count, x.shape[axis]), targets, at)
            at = torch.where(_equal(x, count, 2 * x.shape[axis]), targets / 2, at)
        x = axes.pick(x, axis, at if at is general else torch.where(by_pixel, at, general))
    return x


def _blend_by_factors(x: Tensor, sides: list[Any], factors: list[Any], cubic: bool) -> Tensor:
    """PyTorch's own export takes the factors to be the ratios of the sides."""
    result = axes.widened(x)
    for axis, (count, factor) in enumerate(zip(sides, factors, strict=True), 2):
        scale = _scale(x, axis, count, factor, result.dtype)
        if cubic:
            result = axes.cubic(result, axis, axes.positions(count, scale, True), -0.75, True)
        else:
            scale = torch.where(_equal(x, count, x.shape[axis]), torch.ones_like(scale), scale)
            result = axes.linear(result, axis, axes.positions(count, scale, True))
    return axes.like(result, x)


def _byte_weights(
    sources: Tensor, count: Any, scale: Tensor, cubic: bool, corners: bool, antialias: bool
) -> Tensor:
    """Return the float64 matrix from the pixels numbered `sources` to `count` targets."""

    def curve(gap: Tensor) -> Tensor:
        a = -0.5 if antialias else -0.75
        return axes.keys_cubic(gap.abs(), a) if cubic else (1 - gap.abs()).clamp(min=0)

    at = axes.positions(count, scale, antialias or not corners)
    if antialias:
        weights = curve((sources - at) / scale.clamp(min=1))
        return weights / weights.sum(0)
    taps = [at.floor() + offset for offset in (-1, 0, 1, 2)]
    terms = [(tap.clamp(min=0).minimum(sources[-1]) == sources) * curve(tap - at) for tap in taps]
    return sum(terms[1:], terms[0])


def _blend_bytes(
    x: Tensor, sides: list[Any], factors: list[Any], cubic: bool, corners: bool, antialias: bool
) -> Tensor:
    """Blend uint8 as PyTorch does: with 16-bit weights, and rounding after each axis."""
    result = x.double()
    for axis in (3, 2):
        side, count = x.shape[axis], sides[axis - 2]
        scale = _scale(x, axis, count, factors[axis - 2], torch.float64)
        if corners:
            scale = axes.ratio(x, side - 1, count - 1, torch.float64) * ~_equal(x, count, 1)
        scale = torch.where(_equal(x, count, side), torch.ones_like(scale), scale)
        sources = torch.arange(side, device=x.device).double()[:, None]
        weights = _byte_weights(sources, count, scale, cubic, corners, antialias)
        units = scale.new_tensor([2.0**bits for bits in range(23)])
        unit = (units * (weights.max() * units + 0.5 < 2**15)).max()
        whole = weights.sign() * (weights.abs() * unit + 0.5).floor()
        sums = result.transpose(axis, 3) @ whole
        result = (sums / unit + 0.5).floor().clamp(0, 255).transpose(axis, 3)
    return result.byte()


def interpolate(
    x: Tensor, size: Any, factor: Any, mode: str, corners: Any, recompute: Any, antialias: bool
) -> Tensor:
    count = x.dim() - 2
    sides = as_ints(size, count) if factor is None else scaled_sides(x, factor)
    by_factors = factor is not None and not recompute and mode != "area"
    factors: list[Any] = [*as_floats(factor, count)] if by_factors else [None] * count
    if mode.startswith("nearest"):
        return _nearest(x, sides, factors, exact=mode == "nearest-exact")
    if x.dtype == torch.uint8 and mode in ("bilinear", "bicubic"):
        return _blend_bytes(x, sides, factors, mode == "bicubic", bool(corners), antialias)
    if antialias:
        if corners or by_factors:
            raise NotImplementedError(
                "interpolate: ONNX has antialias only by size, without align_corners"
            )
        return resize(x, sides, mode, True, "NCHW")
    if by_factors and not corners and any(factor % 1 for factor in factors):
        return _blend_by_factors(x, sides, factors, cubic=mode == "bicubic")
    return F.interpolate(x, sides, None, mode, corners)
