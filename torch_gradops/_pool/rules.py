"""Batching rules for `torch.vmap`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._vmap import fold_into_batch, folded, unfolded


def _max_pool_rule(op: Any, info: Any, dims: Any, input: Tensor, *rest: Any) -> tuple[Any, Any]:
    results = op(folded(info, input, dims[0]), *rest)
    return tuple(unfolded(info, result) for result in results), (0, 0)


for _rank in (1, 2, 3):
    for _name in ("avg_pool{}d", "avg_pool{}d_grad", "max_pool{}d_grad"):
        fold_into_batch(getattr(ops, _name.format(_rank)).default)
    _op = getattr(ops, f"max_pool{_rank}d_with_indices").default
    torch.library.register_vmap(_op, partial(_max_pool_rule, _op))
