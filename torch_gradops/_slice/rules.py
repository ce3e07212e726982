"""Batching rules for `torch.vmap`."""

from typing import Any

import torch
from torch import Tensor

from .._library import ops


def _with_leading_axis(begin: Any, end: Any, strides: Any, *masks: Any) -> list[Any]:
    """Put `:` before the entries."""
    shifted = [2 * mask % 2**63 for mask in (*masks, 0, 0, 0, 0, 0)[:5]]
    return [[0, *begin], [0, *end], [1, *strides], shifted[0] + 1, shifted[1] + 1, *shifted[2:]]


@torch.library.register_vmap(ops.strided_slice.default)
def _slice_rule(_: Any, in_dims: Any, input: Tensor, *entries: Any) -> tuple[Tensor, int]:
    return ops.strided_slice(input.movedim(in_dims[0], 0), *_with_leading_axis(*entries)), 0


@torch.library.register_vmap(ops.strided_slice_grad.default)
def _grad_rule(
    info: Any, in_dims: Any, dy: Tensor, shape: Any, *entries: Any
) -> tuple[Tensor, int]:
    stacked, shapes = dy.movedim(in_dims[0], 0), [info.batch_size, *shape]
    return ops.strided_slice_grad(stacked, shapes, *_with_leading_axis(*entries)), 0
