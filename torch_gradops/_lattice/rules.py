"""What `torch.compile` and `torch.vmap` need to know about the lattice's operators."""

from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._vmap import fold_into_batch, folded, unfolded


@torch.library.register_fake(ops._lattice_graph.default)
def _graph_shapes(features: Tensor, portable: bool, sources: list[str]) -> list[Tensor]:
    count = torch.library.get_ctx().new_dynamic_size()
    batch, dimensions, *points = features.shape
    vertices = features.new_empty((batch, dimensions + 1, *points), dtype=torch.int32)
    is_sorted = portable or features.is_cuda
    return [
        vertices,
        vertices.new_empty((dimensions + 1, count, 2)),
        vertices.new_empty(vertices.numel() if is_sorted else 0),
        vertices.new_empty(count + 1 if is_sorted else 0),
    ]


@torch.library.register_vmap(ops._lattice_graph.default)
def _graph_rule(info: Any, in_dims: Any, features: Tensor, *rest: Any) -> Any:
    """Build one lattice for all of the mapped images. Only `vertices` has an axis for them."""
    vertices, *shared = ops._lattice_graph(folded(info, features, in_dims[0]), *rest)
    return [unfolded(info, vertices), *shared], [0, None, None, None]


def _register_filter_rule(op: Any, channels_are_independent: bool) -> None:
    def rule(info: Any, in_dims: Any, *arguments: Any) -> tuple[Tensor, int]:
        *tensors, (vertices, *shared), reverse = arguments
        *dims, (vertices_dim, *shared_dims), _ = in_dims
        if any(dim is not None for dim in shared_dims):
            raise ValueError("lattice_filter: vmap cannot map over a stack of built lattices")
        if vertices_dim is not None:
            batches = (folded(info, x, dim) for x, dim in zip(tensors, dims, strict=True))
            graph = [folded(info, vertices, vertices_dim), *shared]
            return unfolded(info, op(*batches, graph, reverse)), 0
        graph = [vertices, *shared]
        if channels_are_independent and dims[1:] == [None, None]:
            values = tensors[0].movedim(dims[0], 1)
            result = op(values.flatten(1, 2), *tensors[1:], graph, reverse)
            return result.unflatten(1, values.shape[1:3]), 1
        slices = [
            [x] * info.batch_size if dim is None else x.unbind(dim)
            for x, dim in zip(tensors, dims, strict=True)
        ]
        return torch.stack([op(*one, graph, reverse) for one in zip(*slices, strict=True)]), 0

    torch.library.register_vmap(op, rule)


fold_into_batch(ops._image_features.default)
fold_into_batch(ops._lattice_weights.default)
fold_into_batch(ops._lattice_weights_jacobian.default)
_register_filter_rule(ops._lattice_apply.default, channels_are_independent=True)
_register_filter_rule(ops._lattice_correlate.default, channels_are_independent=False)
