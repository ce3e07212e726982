"""Batching rules of the three convolution operators.

Mapped images join the batch. Where weights are mapped too, each becomes a group of one layer.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._library import ops


@dataclass
class _Call:
    """A mapped call: how many there are, and the attributes from `strides` on."""

    count: int
    attributes: tuple[Any, ...]

    @property
    def channel_axis(self) -> int:
        return 3 if self.attributes[4:5] == ("NHWC",) else 1

    @property
    def filter_axes(self) -> tuple[int, int]:
        """Where the filter has its output and input channels."""
        return (3, 2) if self.attributes[5:6] == ("HWIO",) else (0, 1)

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


def _conv2d(
    info: Any, dims: Any, input: Tensor, filter: Tensor, bias: Tensor | None = None, *rest: Any
) -> tuple[Tensor, int]:
    call = _Call(info.batch_size, rest)
    axis, operands = call.fold_layer(dims, input, filter, bias)
    return call.unfold(ops.conv2d(*operands, *rest), axis)


def _backprop_input(
    info: Any,
    dims: Any,
    grad: Tensor,
    filter: Tensor,
    bias: Tensor | None,
    sizes: list[int],
    *rest: Any,
) -> tuple[Tensor, int]:
    call = _Call(info.batch_size, rest)
    axis, operands = call.fold_layer(dims, grad, filter, bias)
    if len(sizes) == 2 and axis != 0:
        sizes = [operands[0].shape[0], *sizes]
        sizes.insert(axis, operands[1].shape[call.filter_axes[1]])
    if len(sizes) == 4:
        sizes = call.scaled(sizes, axis)
    return call.unfold(ops.conv2d_backprop_input(*operands, sizes, *rest), axis)


def _backprop_filter(
    info: Any, dims: Any, input: Tensor, grad: Tensor, sizes: list[int], *rest: Any
) -> tuple[Tensor, int]:
    call = _Call(info.batch_size, rest)
    input = call.fold(input, dims[0], call.channel_axis)
    grad = call.fold(grad, dims[1], call.channel_axis)
    axis = call.filter_axes[0]
    filters = ops.conv2d_backprop_filter(input, grad, call.scaled(sizes, axis), *rest)
    return call.unfold(filters, axis)


torch.library.register_vmap(ops.conv2d.default, _conv2d)
torch.library.register_vmap(ops.conv2d_backprop_input.default, _backprop_input)
torch.library.register_vmap(ops.conv2d_backprop_filter.default, _backprop_filter)
