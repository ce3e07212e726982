"""Building blocks of the batching rules for `torch.vmap`."""

from typing import Any

import torch
from torch import Tensor


def folded(info: Any, tensor: Tensor, dim: int | None) -> Tensor:
    """Merge the mapped axis into the batch axis, repeating a tensor that is not mapped."""
    stacked = (
        tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
    )
    return stacked.flatten(0, 1)


def unfolded(info: Any, tensor: Tensor) -> Tensor:
    return tensor.unflatten(0, (info.batch_size, tensor.shape[0] // max(info.batch_size, 1)))


def fold_into_batch(op: Any) -> None:
    """Register the rule for an op whose tensors are batches, of which it treats each item alike."""

    def rule(info: Any, in_dims: Any, *arguments: Any) -> tuple[Tensor, int]:
        batches = (
            folded(info, value, dim) if isinstance(value, Tensor) else value
            for value, dim in zip(arguments, in_dims, strict=True)
        )
        return unfolded(info, op(*batches)), 0

    torch.library.register_vmap(op, rule)
