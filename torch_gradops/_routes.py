"""Sends a call of `F.interpolate` or `F.conv2d` to our kernels, if they do the same and faster."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ._conv import conv2d, is_tuned
from ._interpolate import interpolate
from ._library import build_info

_DEVICES = ("cpu", "cuda") if build_info().cuda_version else ("cpu",)
_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def _is_ordinary(tensor: Any) -> bool:
    plain = type(tensor) in (Tensor, nn.Parameter) or (
        torch.compiler.is_compiling() and isinstance(tensor, Tensor)
    )
    return (
        plain
        and tensor.dtype in _FLOATS
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and tensor.device.type in _DEVICES
    )


def _shape(tensor: Tensor) -> list[int]:
    """Return plain numbers, where `shape` would give `torch.jit.trace` tensors to warn about."""
    return list(torch.ops.aten.sym_size(tensor) if torch.jit.is_tracing() else tensor.shape)


def _pair(value: Any) -> list[int]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * 2 if len(values) == 1 else values


def _interpolate(input: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    return interpolate(input, *args, **kwargs) if _is_ordinary(input) else None


def _conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    if not (_is_ordinary(input) and _is_ordinary(weight) and input.dim() == weight.dim() == 4):
        return None
    strides, dilations = _pair(stride), _pair(dilation)
    filter_shape, channels = _shape(weight), _shape(input)[1]
    if (
        not is_tuned(filter_shape, groups, strides, dilations)
        or channels != groups * filter_shape[1]
    ):
        return None
    if isinstance(padding, str):
        refused = padding not in ("same", "valid") or (padding == "same" and strides != [1, 1])
        return None if refused else conv2d(input, weight, bias, strides, padding, None, dilations)
    height, width = _pair(padding)
    return conv2d(
        input,
        weight,
        bias,
        strides,
        "EXPLICIT",
        [0, 0, 0, 0, height, height, width, width],
        dilations,
    )


class Router(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        route = _interpolate if func is F.interpolate else _conv2d if func is torch.conv2d else None
        # ONNX has operators for PyTorch's own calls.
        if route is not None and not torch.onnx.is_in_onnx_export():
            try:
                result = route(*args, **kwargs)
            except (ValueError, TypeError):
                result = None  # past one of our limits, or a mistake that PyTorch will report
            # TensorFlow gives an empty image where PyTorch refuses a kernel as too large.
            if result is not None and (torch.compiler.is_compiling() or 0 not in _shape(result)):
                return result
        return func(*args, **kwargs)
