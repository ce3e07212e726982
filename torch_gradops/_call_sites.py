"""Finds the modules whose own code may call `F.interpolate` or `F.conv2d`.

It reads names from bytecode, so it needs no example input. A wrong guess costs only speed.
"""

import contextlib
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from ._conv import is_tuned

_TARGETS = ((F.interpolate, "interpolate"), (torch.conv2d, "conv2d"))
_DEPTH = 6  # of helpers, wrappers and Python modules between a method and the call


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _referents(value: Any) -> Iterator[Any]:
    if isinstance(value, staticmethod | classmethod | MethodType):
        yield value.__func__
    elif isinstance(value, functools.partial):
        yield value.func
    elif isinstance(value, FunctionType):
        names, scopes, seen = set(_names(value.__code__)), [value.__globals__], set()
        found = list(value.__defaults__ or ())
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                found.append(cell.cell_contents)
        while found or scopes:
            if not found:
                scope = scopes.pop()
                found = [scope[name] for name in names if name in scope]
            elif not isinstance(item := found.pop(), ModuleType):
                yield item
            elif item not in seen:
                seen.add(item)
                scopes.append(vars(item))


def _calls_from(values: list[Any]) -> frozenset[str]:
    calls: set[str] = set()
    seen: set[int] = set()
    for _ in range(_DEPTH):
        calls |= {name for target, name in _TARGETS if any(value is target for value in values)}
        fresh = {id(value): value for value in values if id(value) not in seen}
        seen |= fresh.keys()
        values = [item for value in fresh.values() for item in _referents(value)]
    return frozenset(calls)


@functools.lru_cache(maxsize=1024)
def _calls_of_class(cls: type) -> frozenset[str]:
    bases = (base for base in cls.__mro__ if base not in nn.Module.__mro__)
    return _calls_from(
        [
            value
            for base in bases
            for name, value in vars(base).items()
            if not name.startswith(("__", "_gradops"))
        ]
    )


def routable_calls(module: nn.Module) -> frozenset[str]:
    cls: type = type(module)
    calls = _calls_of_class(cls) | _calls_from(list(vars(module).values()))
    if isinstance(module, nn.Conv2d):
        shape = [module.out_channels, module.in_channels // module.groups, *module.kernel_size]
        if not is_tuned(shape, module.groups, list(module.stride), list(module.dilation)):
            calls -= {"conv2d"}
    return calls
