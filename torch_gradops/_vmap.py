"""Batching rules for `torch.vmap`."""

from typing import Any

import torch
from torch import Tensor

from ._library import ops

InDims = tuple[int | None, ...]


def _fold_into_batch(op: Any) -> None:
    """Register the rule for an op of one tensor that treats each image of a batch alike."""

    def rule(_: Any, in_dims: tuple[int, ...], images: Tensor, *rest: Any) -> tuple[Tensor, int]:
        images = images.movedim(in_dims[0], 0)
        return op(images.flatten(0, 1), *rest).unflatten(0, images.shape[:2]), 0

    torch.library.register_vmap(op, rule)


for _name in ("resize_nearest_neighbor", "resize_bilinear"):
    _fold_into_batch(getattr(ops, _name).default)
    _fold_into_batch(getattr(ops, f"{_name}_grad").default)
