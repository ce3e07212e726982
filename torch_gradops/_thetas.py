"""Bandwidths, from the forms that users write to the one that operators take."""

from numbers import Real
from typing import Any

import torch
from torch import Tensor

Theta = float | int | list[float] | tuple[float, float] | tuple[float, float, float] | Tensor


def split(theta: Theta | None) -> tuple[list[float], Tensor | None]:
    """Return numbers, and a tensor that multiplies them. No numbers means the op's default."""
    numbers: list[float] = []
    factor: Tensor | None = None
    if not torch.jit.is_scripting():
        return _split_any(theta)
    if theta is None:
        pass
    elif isinstance(theta, Tensor):
        numbers, factor = [1.0], theta
    elif isinstance(theta, float):
        numbers = [theta]
    elif isinstance(theta, int):
        numbers = [float(theta)]
    elif isinstance(theta, list):
        numbers = theta
    elif torch.jit.isinstance(theta, tuple[float, float]) or torch.jit.isinstance(
        theta, tuple[float, float, float]
    ):
        numbers = list(theta)  # type: ignore[arg-type]
    return numbers, factor


@torch.jit.unused
def _split_any(theta: Any) -> tuple[list[float], Tensor | None]:
    if theta is None:
        return [], None
    if isinstance(theta, Tensor):
        return [1.0], theta
    if isinstance(theta, Real):
        return [float(theta)], None
    if tensors := [item for item in theta if isinstance(item, Tensor)]:
        return [1.0], torch.cat([tensors[0].new_zeros(1) + item for item in theta])
    return [float(item) for item in theta], None
