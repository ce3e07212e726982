"""Building blocks of the batching rules for `torch.vmap`."""

from typing import Any

import torch
from torch import Tensor


def fold_into_batch(op: Any) -> None:
    """Register the rule for an op of one tensor that treats each image of a batch alike."""

    def rule(_: Any, in_dims: tuple[int, ...], images: Tensor, *rest: Any) -> tuple[Tensor, int]:
        images = images.movedim(in_dims[0], 0)
        return op(images.flatten(0, 1), *rest).unflatten(0, images.shape[:2]), 0

    torch.library.register_vmap(op, rule)
