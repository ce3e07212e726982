"""Batching rules for `torch.vmap`."""

from .._library import ops
from .._vmap import fold_into_batch

for _name in ("resize_nearest_neighbor", "resize_bilinear", "resize"):
    fold_into_batch(getattr(ops, _name).default)
    fold_into_batch(getattr(ops, f"{_name}_grad").default)
