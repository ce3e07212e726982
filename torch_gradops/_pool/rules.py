"""Batching rules for `torch.vmap`."""

from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._vmap import fold_into_batch, folded, unfolded


def _max_pool_rule(info: Any, dims: Any, input: Tensor, *rest: Any) -> tuple[Any, Any]:
    results = ops.max_pool2d_with_indices(folded(info, input, dims[0]), *rest)
    return tuple(unfolded(info, result) for result in results), (0, 0)


fold_into_batch(ops.avg_pool2d.default)
fold_into_batch(ops.avg_pool2d_grad.default)
fold_into_batch(ops.max_pool2d_grad.default)
torch.library.register_vmap(ops.max_pool2d_with_indices.default, _max_pool_rule)
