"""Batching rules for `torch.vmap`."""

from .._library import ops
from .._vmap import fold_into_batch

fold_into_batch(ops._interpolate.default)
fold_into_batch(ops.interpolate_grad.default)
