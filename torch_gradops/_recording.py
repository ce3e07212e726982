"""Hands a wrapper's call to `torch.jit.trace` or to ONNX export, when either is at work."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _stacked_if_traced(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
        return torch.stack([torch.zeros((), dtype=torch.int64) + item for item in value])
    return value


def _in_onnx_export() -> bool:
    return torch.onnx.is_in_onnx_export()


# After a refusal the exporter tries again with Dynamo, which would take that call as False and so
# bury our message. This is `torch.compiler.assume_constant_result`, less its import of Dynamo.
_in_onnx_export._dynamo_marked_constant = True  # type: ignore[attr-defined]


@torch.jit.unused
def exporting_onnx() -> bool:
    return torch.compiler.is_exporting() and _in_onnx_export()


@torch.jit.unused
def recording() -> bool:
    """Tell whether a wrapper must hand its call to `record`."""
    return torch.jit.is_tracing() or exporting_onnx()


@torch.jit.unused
def record(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """Put a wrapper's call into the ONNX graph or the trace that is being made.

    The tracer asserts on a list of traced sizes, and `int()` would freeze them. A scripted function
    can take them as a tensor and unpack that on every run.
    """
    if exporting_onnx():
        return importlib.import_module("._onnx", __package__).translate(
            function.__name__, *arguments
        )
    return torch.jit.script_if_tracing(function)(*map(_stacked_if_traced, arguments))
