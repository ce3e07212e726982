"""A drop-in `torch.nn.functional.interpolate`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .._recording import recorded
from .._sizes import Floats, Ints, as_floats, as_ints, is_computed, scaled_sides
from . import onnx


def _check_integers(sides: list[int]) -> None:
    for side in sides:
        if not isinstance(side, (int, torch.SymInt)) and not hasattr(side, "__index__"):
            raise TypeError(f"interpolate: size must be one or more integers, got {sides}")


def _sides(size: Ints | None, axes: int) -> list[int] | None:
    if size is None:
        return None
    sides = as_ints(size, axes)
    if not torch.jit.is_scripting():
        _check_integers(sides)
    return sides


def _has_kernel(input: Tensor, mode: str) -> bool:
    if mode in ("nearest", "nearest-exact"):
        return input.is_floating_point() or input.dtype == torch.uint8
    return input.is_floating_point() and mode in (
        "bilinear",
        "bicubic",
        "area",
        "linear",
        "trilinear",
        "lanczos",
    )


@recorded(onnx.interpolate)
def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: Floats | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Do what `torch.nn.functional.interpolate` does, faster and with a repeatable gradient.

    Blending uint8 images, other integer types and modes that PyTorch adds are passed on to it.
    """
    axes = input.dim() - 2
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript must not see the second test)
        if size is None and scale_factor is not None and is_computed(scale_factor):
            if recompute_scale_factor or mode == "area":
                sides = scaled_sides(input, scale_factor)
                return interpolate(input, sides, None, mode, align_corners, None, antialias)
            if torch.jit.is_tracing():
                raise ValueError(
                    "interpolate: a trace can follow a computed scale_factor only with "
                    f"recompute_scale_factor=True, got {recompute_scale_factor}"
                )
    factors = None if scale_factor is None else as_floats(scale_factor, axes)
    options = (mode, align_corners, recompute_scale_factor, antialias)
    if _has_kernel(input, mode):
        return torch.ops.torch_gradops.interpolate(input, _sides(size, axes), factors, *options)
    return F.interpolate(input, _sides(size, axes), factors, *options)
