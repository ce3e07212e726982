"""Turns a window's arguments into the operators' forms, and explains TensorFlow's habits."""

from typing import Any

import torch
from torch import Tensor

from .._sizes import Ints, as_ints


def _refuse_habits(
    op: str, bias: Any, strides: Any, padding: Any, amounts: Any, dilations: Any
) -> None:
    if bias is not None and not isinstance(bias, Tensor):
        raise TypeError(
            f"{op}: bias must be a tensor or None, got {bias!r}. Unlike in TensorFlow it follows "
            "the filter, so pass the later arguments by name, as in strides=2."
        )
    if strides is None or dilations is None:
        name = "strides" if strides is None else "dilations"
        raise TypeError(f"{op}: {name} must be numbers, got None. For TensorFlow's None, pass 1.")
    if not isinstance(padding, str):
        raise TypeError(
            f"{op}: padding must be a name, got {padding!r}. For amounts, pass "
            'padding="EXPLICIT" and a flat list as explicit_paddings.'
        )
    if isinstance(amounts, (list, tuple)) and amounts and isinstance(amounts[0], (list, tuple)):
        raise TypeError(f"{op}: explicit_paddings must be a flat list, got {amounts!r}")


def sliding(
    op: str,
    bias: Tensor | None,
    strides: Ints,
    padding: str,
    explicit_paddings: list[int] | None,
    dilations: Ints,
) -> tuple[list[int], str, list[int] | None, list[int]]:
    """Return the last four arguments as the operators take them."""
    if not torch.jit.is_scripting():
        _refuse_habits(op, bias, strides, padding, explicit_paddings, dilations)
    return as_ints(strides), padding, explicit_paddings, as_ints(dilations)
