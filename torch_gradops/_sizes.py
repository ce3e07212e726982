"""Passes sizes to operators in a way that scripting, tracing and compiling all follow."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Size = list[int] | tuple[int, int] | Tensor


def tensor_entries(vector: Tensor) -> list[int]:
    # TorchScript reads integers from int64 alone.
    entries: list[int] = (vector.long() if vector.dtype == torch.int32 else vector).tolist()
    return entries


def as_list(size: Size) -> list[int]:
    if isinstance(size, list):
        return size
    if isinstance(size, tuple):
        return list(size)
    if isinstance(size, Tensor):
        return tensor_entries(size)
    return size  # the operator reports what is wrong with it


def _stacked_if_traced(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
        return torch.stack([torch.zeros((), dtype=torch.int64) + item for item in value])
    return value


@torch.jit.unused
def trace_call(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """Record a call of a wrapper whose list arguments may hold traced sizes.

    The tracer asserts on such a list, and `int()` would freeze it. A scripted function can take it
    as a tensor and unpack that on every run.
    """
    return torch.jit.script_if_tracing(function)(*map(_stacked_if_traced, arguments))
