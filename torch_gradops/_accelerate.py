"""Routes an existing model's resizes and convolutions to our kernels.

A module that makes such calls gets a subclass of its own class, whose `__call__` runs under a
`TorchFunctionMode`. Its `forward`, attributes and hooks stay as they were, so it scripts, copies
and replicates as before, and nothing outside the model changes.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils.parametrize import is_parametrized
from torch.overrides import _get_current_function_mode, _pop_mode_temporarily

from ._call_sites import routable_calls
from ._routes import Router

Model = TypeVar("Model", bound=nn.Module)


def _outside_the_router() -> Any:
    if torch.compiler.is_compiling() or not isinstance(_get_current_function_mode(), Router):
        return nullcontext()
    return _pop_mode_temporarily()


def _rebuild(stock: Any, routed: bool) -> nn.Module:
    return object.__new__(_subclass(stock, routed))


@cache
def _subclass(stock: Any, routed: bool) -> type[nn.Module]:
    """Make the class of a routed module, or of a child that spares itself the router's cost."""

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _outside_the_router(), Router() if routed else nullcontext():
            return stock.__call__(self, *args, **kwargs)

    def __reduce_ex__(self: Any, protocol: int) -> Any:
        return _rebuild, (stock, routed), *stock.__reduce_ex__(self, max(protocol, 2))[2:]

    members = {
        "__call__": __call__,
        "__reduce_ex__": __reduce_ex__,
        "__module__": stock.__module__,
        "__qualname__": stock.__qualname__,
        "__annotations__": getattr(stock, "__annotations__", {}),
        "_gradops_class": staticmethod(lambda: (stock, routed)),
    }
    return type(stock)(stock.__name__, (stock,), members)


def _origin(module: nn.Module) -> tuple[Any, bool]:
    """Return the module's own class, and whether it is routed."""
    marker = vars(type(module)).get("_gradops_class")
    return marker() if marker else (type(module), False)


def _manages_its_class(module: nn.Module) -> bool:
    kinds = (torch.jit.ScriptModule, torch.fx.GraphModule, LazyModuleMixin)
    return (
        isinstance(module, kinds)
        or is_parametrized(module)
        or hasattr(type(module), "__deepcopy__")
    )


def _called_children(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        yield from (
            _called_children(child) if isinstance(child, nn.ModuleList | nn.ModuleDict) else [child]
        )


def accelerate(model: Model, enabled: bool = True) -> Model:
    """Route the model's resizes, and its depthwise and few-channel convolutions, to our kernels.

    That covers modules, and `F.interpolate` and `F.conv2d` called inside them. It works in place
    and returns the model. `accelerated_modules` lists what changed, and `enabled=False` undoes it.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model must be a torch.nn.Module, got {type(model).__name__}")
    for module in model.modules():
        if (stock := _origin(module)[0]) is not type(module):
            module.__class__ = stock
    if not enabled:
        return model
    routed = {module for module in model.modules() if routable_calls(module)}
    for module in routed.union(*map(_called_children, routed)):
        if not _manages_its_class(module):
            module.__class__ = _subclass(_origin(module)[0], module in routed)
    return model


def accelerated_modules(model: nn.Module) -> dict[str, list[str]]:
    """Name each module that `accelerate` routed, with the calls that it may reroute."""
    return {
        name: sorted(routable_calls(module))
        for name, module in model.named_modules()
        if _origin(module)[1]
    }
