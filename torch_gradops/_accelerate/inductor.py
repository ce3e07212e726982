"""Keeps `F.interpolate` whole under `torch.compile`, so that `accelerate` still meets it."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from .._internals import FakeTensor, inductor, tree_leaves
from .._library import build_info, ops
from .._sizes import as_floats, as_ints, scaled_sides
from .._vmap import fold_into_batch

config, passes = inductor()

_MODES = (
    "nearest",
    "nearest-exact",
    "linear",
    "bilinear",
    "trilinear",
    "bicubic",
    "lanczos",
    "area",
)
_DEVICES = ("cpu", "cuda") if build_info().cuda_version else ("cpu",)

fold_into_batch(ops._aten_resize.default)
fold_into_batch(ops._aten_resize_grad.default)


def _opaque_interpolate(
    input: Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    dtype: torch.dtype,
) -> Tensor:
    """Stand in for a call that Dynamo has checked. `dtype` is the result's, after any autocast."""
    axes = input.dim() - 2
    sides = scaled_sides(input, scale_factor) if size is None else as_ints(size, axes)
    by_sides = size is not None or recompute_scale_factor or mode == "area"
    factors = [] if by_sides else as_floats(scale_factor, axes)
    return ops._aten_resize(input.to(dtype), sides, factors, mode, bool(align_corners), antialias)


def _example(value: Any) -> Any:
    return value.meta.get("example_value") if isinstance(value, fx.Node) else value


def _retarget(node: fx.Node) -> None:
    call = inspect.signature(F.interpolate).bind(*node.args, **node.kwargs)
    call.apply_defaults()
    image, result, mode = _example(call.args[0]), _example(node), call.arguments["mode"]
    # A subclass, such as DTensor, knows only PyTorch's own operators.
    if type(image) is not FakeTensor or type(result) is not FakeTensor:
        return
    if not image.is_floating_point() or image.device.type not in _DEVICES or mode not in _MODES:
        return
    numbers = fx.node.map_arg(call.args[1:3], _example)
    if any(isinstance(x, Tensor) for x in tree_leaves(numbers)):
        return
    # Inductor does well on a global mean, and on CUDA we leave the unweighted modes to PyTorch.
    is_mean = mode == "area" and all(isinstance(n, int) and n <= 1 for n in result.shape[2:])
    if is_mean or (image.is_cuda and mode.startswith("nearest")):
        return
    node.target, node.args, node.kwargs = _opaque_interpolate, (*call.args, result.dtype), {}


class _KeepResizesWhole(passes.CustomGraphPass):  # type: ignore[misc, name-defined]
    """Runs after whatever the user had set: nothing, a pass, or a list of them."""

    def __init__(self, users: Any) -> None:
        self.users = users

    def _earlier(self) -> list[Callable[[fx.Graph], None]]:
        passes = self.users if isinstance(self.users, list | tuple) else [self.users]
        return [one for one in passes if one is not None]

    def __call__(self, graph: fx.Graph) -> None:
        for earlier in self._earlier():
            earlier(graph)
        for node in graph.find_nodes(op="call_function", target=F.interpolate):
            _retarget(node)

    def uuid(self) -> Any:
        earlier = [
            x.uuid() if isinstance(x, passes.CustomGraphPass) else None for x in self._earlier()
        ]
        return None if None in earlier else (passes.get_hash_for_files((__file__,)), *earlier)


def keep_resizes_whole(enabled: bool) -> None:
    current = config.pre_grad_custom_pass
    users = current.users if isinstance(current, _KeepResizesWhole) else current
    config.pre_grad_custom_pass = _KeepResizesWhole(users) if enabled else users
