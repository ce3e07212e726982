"""Bandwidths, from the forms that users write to the one that operators take."""

from typing import Any

import torch
from torch import Tensor

from .._sizes import Floats, as_floats

Theta = Floats | Tensor


def split(theta: Theta | None) -> tuple[list[float], Tensor | None]:
    """Return numbers, and a tensor that multiplies them. No numbers means the op's default."""
    if not torch.jit.is_scripting():
        theta = _stacked_if_learned(theta)
    numbers: list[float] = []
    factor: Tensor | None = None
    if theta is None:
        pass
    elif isinstance(theta, Tensor):
        numbers, factor = [1.0], theta
    else:
        numbers = as_floats(theta)
    return numbers, factor


def _stacked_if_learned(theta: Any) -> Any:
    if isinstance(theta, list | tuple) and (tensors := [x for x in theta if isinstance(x, Tensor)]):
        return torch.cat([tensors[0].new_zeros(1) + item for item in theta])
    return theta
