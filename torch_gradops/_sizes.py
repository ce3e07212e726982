"""Passes sizes to operators in a way that scripting, tracing and compiling all follow."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Size = list[int] | tuple[int, int] | Tensor


def as_list(size: Size) -> list[int]:
    if isinstance(size, list):
        return size
    if isinstance(size, tuple):
        return list(size)
    if isinstance(size, Tensor):
        values: list[int] = size.tolist()
        return values
    return size  # the operator reports what is wrong with it


def holds_traced_size(size: Size) -> bool:
    """Tell whether `torch.jit.trace` has put sizes that it follows into a list."""
    return isinstance(size, list | tuple) and any(isinstance(side, Tensor) for side in size)


@torch.jit.unused
def trace_call(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """Record a call of a wrapper whose list arguments hold traced sizes.

    The tracer asserts on such a list, and `int()` would freeze it. A scripted function can take it
    as a tensor and unpack that on every run.
    """
    packed = (
        torch.stack([torch.as_tensor(item) for item in value]) if holds_traced_size(value) else value
        for value in arguments
    )
    result: Tensor = torch.jit.script(function)(*packed)
    return result
