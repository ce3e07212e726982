"""Lets `torch.fx`, `torch.jit.trace` and ONNX export record our functions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_args

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.fx.node import map_aggregate

from ._internals import constant_in_dynamo, detect_fake_mode, is_fx_symbolic_tracing

Function = TypeVar("Function", bound=Callable[..., Any])


# After a refusal the exporter tries again with Dynamo, which would otherwise take this as False and
# so bury our message.
@constant_in_dynamo
def _in_onnx_export() -> bool:
    # PyTorch 2.11's flag is the whole process's, but only the exporting thread has fake tensors.
    return torch.onnx.is_in_onnx_export() and detect_fake_mode() is not None


def recording() -> bool:
    """Tell whether one of the three may be at work."""
    if torch.compiler.is_exporting() and _in_onnx_export():
        return True
    return not torch.compiler.is_dynamo_compiling() and (
        torch.jit.is_tracing() or is_fx_symbolic_tracing()
    )


def _leaves(value: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    map_aggregate(value, lambda leaf: found.append(leaf) if isinstance(leaf, kind) else None)
    return found


def _for_script(sizes: Any) -> Any:
    """Turn sizes, which may be traced or NumPy's, into a form that TorchScript takes."""
    if isinstance(sizes, Tensor) or sizes is None:
        return sizes
    if not isinstance(sizes, list | tuple):
        return sizes.tolist() if hasattr(sizes, "tolist") else sizes
    if not _leaves(sizes, Tensor):
        return [int(size) for size in sizes]
    return torch.stack([torch.zeros((), dtype=torch.int64, device="cpu") + size for size in sizes])


def _trace(function: Callable[..., Any], call: inspect.BoundArguments) -> Any:
    """Trace a call so that its sizes follow the input's.

    The tracer asserts on a list of traced sizes, and `int()` would freeze them. A scripted function
    can take them as a tensor and unpack that on every run.
    """
    sizes = {
        name: call.arguments[name]
        for name, parameter in call.signature.parameters.items()
        if {list[int], Tensor} <= set(get_args(parameter.annotation))
    }
    if not _leaves(sizes, Tensor):
        return function(*call.args)
    call.arguments.update({name: _for_script(value) for name, value in sizes.items()})
    return torch.jit.script_if_tracing(function)(*call.args)


def recorded(onnx: Callable[..., Any] | None = None) -> Callable[[Function], Function]:
    """Make a function one node of an FX graph, and let a trace follow its sizes.

    ONNX export calls `onnx` in its place, with every argument in order. TorchScript compiles the
    function as it is written.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not recording():
                return function(*args, **kwargs)
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            if torch.compiler.is_exporting() and _in_onnx_export():
                return (onnx or function)(*call.args)
            if proxies := _leaves(call.args, Proxy):
                return proxies[0].tracer.create_proxy("call_function", wrapper, args, kwargs)
            return _trace(function, call) if torch.jit.is_tracing() else function(*args, **kwargs)

        # `torch.compile` limits its graphs by code object, which all wrappers would share.
        wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)  # type: ignore[attr-defined]
        wrapper.__prepare_scriptable__ = lambda: function  # type: ignore[attr-defined]
        if not function.__name__.startswith("_"):
            wrapper.__module__ = "torch_gradops"  # as saved graphs then name it
        return cast(Function, wrapper)

    return decorate
