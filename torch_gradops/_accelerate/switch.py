"""The switch that puts our kernels beneath PyTorch's own operators."""

import importlib
from typing import Any, NamedTuple, TypeVar, overload

from torch import nn

from .._library import ops

Model = TypeVar("Model", bound=nn.Module)


class CallCounts(NamedTuple):
    """Where the calls of one ATen operator ran. `accelerated_calls` returns these."""

    ours: int  # on our kernels, wholly or in part
    pytorch: int


@overload
def accelerate(model: Model, enabled: bool = True) -> Model: ...
@overload
def accelerate(model: None = None, enabled: bool = True) -> None: ...
def accelerate(model: nn.Module | None = None, enabled: bool = True) -> nn.Module | None:
    """Run PyTorch's resizes, convolutions and pools on our kernels, wherever those are faster.

    The switch is the whole process's, and changes only speed and rounding. Turn it on before you
    start other threads, and before `torch.compile` first runs a model.

    Args:
        model: Optional, and left as it is.
        enabled: False turns the switch off.

    Returns:
        `model`.

    Example:
        >>> tg.accelerate()
        >>> torch.nn.Upsample(scale_factor=4, mode="bilinear")(torch.rand(1, 3, 32, 32)).shape
        torch.Size([1, 3, 128, 128])
        >>> tg.accelerate(enabled=False)
    """
    if model is not None and not isinstance(model, nn.Module):
        raise TypeError(
            f"accelerate: model must be a torch.nn.Module or None, got {type(model).__name__}. "
            "To turn the switch off, call accelerate(enabled=False)."
        )
    ops._accelerate(bool(enabled))
    # Importing Inductor takes seconds, so it waits until now.
    importlib.import_module(".inductor", __package__).keep_resizes_whole(bool(enabled))
    return model


def accelerated_calls(reset: bool = False) -> dict[str, CallCounts]:
    """Tell what has really run while `accelerate` was on.

    Args:
        reset: Start the counts over, after reading them.

    Returns:
        For each ATen operator that we cover and that was called, how many calls ran on our kernels
        and how many were left to PyTorch.

    Example:
        >>> tg.accelerate()
        >>> _ = tg.accelerated_calls(reset=True)
        >>> _ = torch.nn.functional.interpolate(torch.rand(1, 3, 32, 32), 99, mode="bicubic")
        >>> tg.accelerated_calls()
        {'upsample_bicubic2d': CallCounts(ours=1, pytorch=0)}
        >>> tg.accelerate(enabled=False)
    """
    return {op: CallCounts(*counts) for op, counts in ops._accelerated_calls(reset).items()}


def _rebuild(stock: Any, _routed: bool) -> nn.Module:
    """Open a module that was pickled while accelerated, in stored format 1, as the plain one."""
    return object.__new__(stock)
