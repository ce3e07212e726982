"""What a benchmark row is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

Op = Callable[..., Tensor]
LAYOUTS = {"NCHW": torch.contiguous_format, "channels_last": torch.channels_last}


@dataclass
class Case:
    group: str  # rows of a group share a geometric mean
    name: str
    inputs: Callable[[], Sequence[Tensor]]  # backward computes those that require a gradient
    ours: Op
    eager: Op  # the same result from stock PyTorch
    others: dict[str, Op] = field(default_factory=dict)


def dtypes_for(device: torch.device) -> list[torch.dtype]:
    return [torch.float32, torch.bfloat16] if device.type == "cuda" else [torch.float32]


def short_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def noise(
    shape: Sequence[int], device: torch.device, dtype: torch.dtype, layout: str = "NCHW"
) -> Tensor:
    values = torch.randn(shape, device=device, dtype=dtype)
    return (
        values if layout == "NCHW" else values.movedim(1, -1).contiguous().movedim(-1, 1)
    ).requires_grad_()
