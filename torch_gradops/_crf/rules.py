"""Batching rules for `torch.vmap`."""

from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._vmap import folded, unfolded


@torch.library.register_vmap(ops._require_range.default)
def _range_rule(_: Any, __: Any, *arguments: Any) -> tuple[Tensor, None]:
    return ops._require_range(*arguments), None


@torch.library.register_vmap(ops.logits_from_labels.default)
def _labels_rule(info: Any, in_dims: Any, labels: Tensor, *rest: Any) -> tuple[Tensor, int]:
    if labels.dim() == 3:  # single images, which the mapped axis makes a batch
        return ops.logits_from_labels(labels.movedim(in_dims[0], 0), *rest), 0
    return unfolded(info, ops.logits_from_labels(folded(info, labels, in_dims[0]), *rest)), 0
