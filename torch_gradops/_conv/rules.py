"""Batching rules of the three convolution operators.

Mapped images join the batch. Where weights are mapped too, each becomes a group of one layer.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._library import ops


@dataclass
class _Call:
    """A mapped call: how many there are, their rank, and the attributes from `strides` on."""

    count: int
    rank: int
    attributes: tuple[Any, ...]

    def _ends_with(self, index: int, letters: str) -> bool:
        """Look at a format's name, which is left out where it is the default."""
        return len(self.attributes) > index and self.attributes[index].endswith(letters)

    @property
    def channel_axis(self) -> int:
        return self.rank + 1 if self._ends_with(4, "C") else 1

    @property
    def filter_axes(self) -> tuple[int, int]:
        """Where the filter has its output and input channels."""
        return (self.rank + 1, self.rank) if self._ends_with(5, "IO") else (0, 1)

    def fold(self, tensor: Tensor, mapped: int | None, axis: int) -> Tensor:
        """Make the mapped axis the slower part of `axis`."""
        if mapped is None:
            tensor, mapped = tensor.expand(self.count, *tensor.shape), 0
        return tensor.movedim(mapped, axis).flatten(axis, axis + 1)

    def unfold(self, tensor: Tensor, axis: int) -> tuple[Tensor, int]:
        return tensor.unflatten(axis, (self.count, tensor.shape[axis] // self.count)), axis

    def scaled(self, sizes: list[int], axis: int) -> list[int]:
        return [size * self.count if i == axis else size for i, size in enumerate(sizes)]

    def fold_layer(
        self, dims: tuple[int | None, ...], image: Tensor, filter: Tensor, bias: Tensor | None
    ) -> tuple[int, tuple[Tensor, Tensor, Tensor | None]]:
        """Return the image axis that takes the mapped one, and the operands of one plain call."""
        if all(dim is None for dim in dims[1:3]):
            return 0, (self.fold(image, dims[0], 0), filter, bias)
        return self.channel_axis, (
            self.fold(image, dims[0], self.channel_axis),
            self.fold(filter, dims[1], self.filter_axes[0]),
            None if bias is None else self.fold(bias, dims[2], 0),
        )


def _conv(
    op: Any,
    rank: int,
    info: Any,
    dims: Any,
    input: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *rest: Any,
) -> tuple[Tensor, int]:
    call = _Call(info.batch_size, rank, rest)
    axis, operands = call.fold_layer(dims, input, filter, bias)
    return call.unfold(op(*operands, *rest), axis)


def _backprop_input(
    op: Any,
    rank: int,
    info: Any,
    dims: Any,
    grad: Tensor,
    filter: Tensor,
    bias: Tensor | None,
    sizes: list[int],
    *rest: Any,
) -> tuple[Tensor, int]:
    call = _Call(info.batch_size, rank, rest)
    axis, operands = call.fold_layer(dims, grad, filter, bias)
    if len(sizes) == rank and axis != 0:
        sizes = [operands[0].shape[0], *sizes]
        sizes.insert(axis, operands[1].shape[call.filter_axes[1]])
    if len(sizes) == rank + 2:
        sizes = call.scaled(sizes, axis)
    return call.unfold(op(*operands, sizes, *rest), axis)


def _backprop_filter(
    op: Any,
    rank: int,
    info: Any,
    dims: Any,
    input: Tensor,
    grad: Tensor,
    sizes: list[int],
    *rest: Any,
) -> tuple[Tensor, int]:
    call = _Call(info.batch_size, rank, rest)
    input = call.fold(input, dims[0], call.channel_axis)
    grad = call.fold(grad, dims[1], call.channel_axis)
    axis = call.filter_axes[0]
    filters = op(input, grad, call.scaled(sizes, axis), *rest)
    return call.unfold(filters, axis)


_RULES: dict[str, Any] = {
    "": _conv,
    "_backprop_input": _backprop_input,
    "_backprop_filter": _backprop_filter,
}
for _rank in (1, 2, 3):
    for _suffix, _rule in _RULES.items():
        _op = getattr(ops, f"conv{_rank}d{_suffix}").default
        torch.library.register_vmap(_op, partial(_rule, _op, _rank))
