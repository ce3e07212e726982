"""Resizes one axis with `Gather` and arithmetic, from positions that the graph computes.

ONNX's own `Resize` rounds positions differently, and does not keep a flat image exactly flat.
"""

from typing import Any

import torch
from torch import Tensor


def number(x: Tensor, value: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a number, which may be a symbolic size, as a tensor on the device of `x`."""
    return x.new_full((), value, dtype=dtype)


def ratio(x: Tensor, sources: Any, targets: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    return number(x, sources, dtype) / number(x, targets, dtype).clamp(min=1)


def positions(count: Any, scale: Tensor, half_pixel: bool) -> Tensor:
    """Return where each target lies, with source j at j, rounded once as a fused product is."""
    offset = 0.5 * half_pixel
    centres = torch.arange(count, device=scale.device).double() + offset
    return (centres * scale.double() - offset).to(scale.dtype)


def pick(x: Tensor, axis: int, at: Tensor) -> Tensor:
    """Take the pixels that hold these positions."""
    return x.index_select(axis, at.long().clamp(max=x.shape[axis] - 1))


def _along(weights: Tensor, x: Tensor, axis: int) -> Tensor:
    return weights.to(x.dtype).reshape(-1, *[1] * (x.dim() - 1 - axis))


def linear(x: Tensor, axis: int, at: Tensor) -> Tensor:
    at = at.clamp(min=0)
    a, b = pick(x, axis, at), pick(x, axis, at.ceil())
    fraction = _along(at - at.floor(), x, axis)
    return torch.where(a == b, a, a * (1 - fraction) + b * fraction)


def keys_cubic(gap: Tensor, a: float) -> Tensor:
    near, far = ((a + 2) * gap - (a + 3)) * gap * gap + 1, (((gap - 5) * gap + 8) * gap - 4) * a
    return torch.where(gap < 1, near, far) * (gap < 2)


def cubic(x: Tensor, axis: int, at: Tensor, a: float, repeats_edges: bool) -> Tensor:
    """Without `repeats_edges`, taps outside the image are dropped and the others make up for it."""
    taps = at.floor() + torch.arange(-1, 3, device=x.device)[:, None]
    weights, inside = keys_cubic((taps - at).abs(), a), taps.long().clamp(0, x.shape[axis] - 1)
    if not repeats_edges:
        weights = weights * (inside == taps)
        weights = weights / weights.sum(0)
    terms = []
    for tap in range(4):
        weight = _along(weights[tap], x, axis)
        terms.append(torch.where(weight == 0, weight, pick(x, axis, inside[tap]) * weight))
    return sum(terms[1:], terms[0])


def widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def like(result: Tensor, x: Tensor) -> Tensor:
    """Give a blend the type of its floating input."""
    return result.to(x.dtype) if x.is_floating_point() else result
