"""Turns numbers, in the forms that users write, into the lists that operators take."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

Ints = (
    int
    | list[int]
    | tuple[int]
    | tuple[int, int]
    | tuple[int, int, int]
    | tuple[int, int, int, int]
    | tuple[int, int, int, int, int]
    | Tensor
)
Floats = float | int | list[float] | tuple[float] | tuple[float, float] | tuple[float, float, float]
Size = list[int] | tuple[int, int] | Tensor


def as_ints(values: Ints, count: int = 1) -> list[int]:
    """Return a list, which repeats a single number `count` times."""
    if isinstance(values, list):
        return values
    if isinstance(values, int):
        return [values] * count
    numbers: list[int] = []
    if isinstance(values, Tensor):
        values = values.expand([count]) if values.dim() == 0 else values
        # TorchScript reads integers from int64 alone.
        numbers = torch.jit.annotate(
            list[int], (values.long() if values.dtype == torch.int32 else values).tolist()
        )
    elif not torch.jit.is_scripting():
        numbers = _listed(values, count)
    # TorchScript must learn a tuple's length before it can make a list of it.
    elif torch.jit.isinstance(values, tuple[int]):
        numbers = list(values)
    elif torch.jit.isinstance(values, tuple[int, int]):
        numbers = list(values)
    elif torch.jit.isinstance(values, tuple[int, int, int]):
        numbers = list(values)
    elif torch.jit.isinstance(values, tuple[int, int, int, int]):
        numbers = list(values)
    else:
        numbers = list(values)
    return numbers


def as_floats(values: Floats, count: int = 1) -> list[float]:
    if not torch.jit.is_scripting():
        return [float(value) for value in _listed(values, count)]
    if isinstance(values, list):
        return values
    numbers: list[float] = []
    if torch.jit.isinstance(values, tuple[float]):
        numbers = list(values)  # type: ignore[arg-type]
    elif torch.jit.isinstance(values, tuple[float, float]):
        numbers = list(values)  # type: ignore[arg-type]
    elif isinstance(values, float):
        numbers = [values] * count
    elif isinstance(values, int):
        numbers = [float(values)] * count
    else:
        numbers = list(values)
    return numbers


def is_computed(factors: Any) -> bool:
    """Tell whether scale factors may come from sizes that a tracer or a compiler follows."""
    return torch.compiler.is_compiling() or any(isinstance(x, Tensor) for x in _listed(factors, 1))


def scaled_sides(image: Tensor, factors: Any) -> list[Any]:
    """Return the sides that `F.interpolate` makes of scale factors, without freezing either."""
    sides, factors = image.shape[2:], _listed(factors, image.dim() - 2)
    if len(factors) != len(sides):
        raise ValueError(
            "interpolate: scale_factor must have one entry for each side of input "
            f"{list(image.shape)}, got {factors}"
        )
    products = (side * factor for side, factor in zip(sides, factors, strict=True))
    return [x.long() if isinstance(x, Tensor) else torch.sym_int(x) for x in products]


def _listed(values: Any, count: int) -> list[Any]:
    if isinstance(values, tuple):
        return list(values)
    several = (
        not isinstance(values, (int, float))
        and isinstance(values, Iterable)
        and getattr(values, "ndim", 1) > 0
    )
    return list(values) if several else [values] * count
