"""`torch.nn`'s pooling layers, with TensorFlow's padding and our kernels."""

# ruff: noqa: ANN202

from typing import TYPE_CHECKING, Any, Final

import torch
import torch.nn.functional as F
from torch import Tensor

from .._onnx import lacks
from .._pool import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from .._recording import recorded
from .._sizes import Ints, as_ints
from .._window.rules import span_of
from ._window import as_batch, padding_name, padding_numbers, padding_rule

Rule = tuple[str, list[int] | None]


def _rule(
    taps: list[int],
    stride: list[int],
    padding: str | list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Rule:
    """Return the operators' `padding` and `explicit_paddings`."""
    rule, amounts = padding_rule(padding)
    if ceil_mode and amounts is not None:
        # This adds the last, partial window, unless that would start past the image.
        for axis in range(len(taps)):
            after = amounts[5 + 2 * axis] + stride[axis] - 1
            amounts[5 + 2 * axis] = min(after, span_of(taps[axis], dilation[axis]) - 1)
    return rule, amounts


# The layers' work is in these functions, since `torch.fx` cannot trace their branches.
@recorded()
def _maximum(
    input: Tensor, taps: list[int], stride: list[int], dilation: list[int], rule: Rule
) -> Tensor:
    batch = as_batch("MaxPool", input, len(taps))
    if len(taps) == 1:
        result = max_pool1d(batch, taps, stride, rule[0], "NCW", dilation, rule[1])
    elif len(taps) == 2:
        result = max_pool2d(batch, taps, stride, rule[0], "NCHW", dilation, rule[1])
    else:
        result = max_pool3d(batch, taps, stride, rule[0], "NCDHW", dilation, rule[1])
    return result if input.dim() == batch.dim() else result.squeeze(0)


@recorded(lacks("MaxPool with return_indices"))
def _maximum_with_indices(
    input: Tensor, taps: list[int], stride: list[int], dilation: list[int], rule: Rule
) -> tuple[Tensor, Tensor]:
    batch = as_batch("MaxPool", input, len(taps))
    if len(taps) == 1:
        values, indices = torch.ops.torch_gradops.max_pool1d_with_indices(
            batch, taps, stride, rule[0], "NCW", dilation, rule[1]
        )
    elif len(taps) == 2:
        values, indices = torch.ops.torch_gradops.max_pool2d_with_indices(
            batch, taps, stride, rule[0], "NCHW", dilation, rule[1]
        )
    else:
        values, indices = torch.ops.torch_gradops.max_pool3d_with_indices(
            batch, taps, stride, rule[0], "NCDHW", dilation, rule[1]
        )
    return (values, indices) if input.dim() == batch.dim() else (values[0], indices[0])


@recorded()
def _average(
    input: Tensor,
    taps: list[int],
    stride: list[int],
    padding: str | list[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    rank, numbers = len(taps), padding_numbers(padding)
    # Our operators divide by the pixels under a window. Any other divisor is left to PyTorch.
    if divisor is not None or (count_include_pad and sum(numbers) > 0):
        if rank == 1:
            return F.avg_pool1d(input, taps, stride, numbers, ceil_mode, count_include_pad)
        if rank == 2:
            return F.avg_pool2d(input, taps, stride, numbers, ceil_mode, count_include_pad, divisor)
        return F.avg_pool3d(input, taps, stride, numbers, ceil_mode, count_include_pad, divisor)
    batch = as_batch("AvgPool", input, rank)
    rule, amounts = _rule(taps, stride, padding, [1] * rank, ceil_mode)
    if rank == 1:
        result = avg_pool1d(batch, taps, stride, rule, "NCW", 1, amounts)
    elif rank == 2:
        result = avg_pool2d(batch, taps, stride, rule, "NCHW", 1, amounts)
    else:
        result = avg_pool3d(batch, taps, stride, rule, "NCDHW", 1, amounts)
    return result if input.dim() == batch.dim() else result.squeeze(0)


class _Pool(torch.nn.Module):
    """Keeps a padding's name from PyTorch's constructors, which take numbers alone."""

    if TYPE_CHECKING:  # PyTorch's class of the same name gives the attributes

        def __getattr__(self, name: str) -> Any: ...

    def __init__(
        self, kernel_size: Any, stride: Any = None, padding: Any = 0, *args: Any, **kwargs: Any
    ) -> None:
        named = isinstance(padding, str)
        super().__init__(kernel_size, stride, 0 if named else padding, *args, **kwargs)
        if not named:
            return
        self.padding: Any = padding_name(self, padding, ("same", "valid"))
        if self.ceil_mode or getattr(self, "divisor_override", None) is not None:
            raise ValueError(
                f"{type(self).__name__}: ceil_mode and divisor_override need numbers as padding, "
                f"got {padding!r}"
            )

    def _sides(self, layer: str, values: Ints) -> list[int]:
        numbers = as_ints(values)
        if len(numbers) not in (1, self.rank):
            raise ValueError(
                f"{layer}{self.rank}d: a window takes 1 or {self.rank} numbers, got {numbers}"
            )
        return numbers * self.rank if len(numbers) == 1 else numbers

    def _padding(self, layer: str) -> str | list[int]:
        return self.padding if isinstance(self.padding, str) else self._sides(layer, self.padding)


class _MaxPool(_Pool):
    # The result's type depends on a constant, so TorchScript must infer it.
    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        taps, stride = self._sides("MaxPool", self.kernel_size), self._sides("MaxPool", self.stride)
        dilation = self._sides("MaxPool", self.dilation)
        rule = _rule(taps, stride, self._padding("MaxPool"), dilation, self.ceil_mode)
        if self.return_indices:
            return _maximum_with_indices(input, taps, stride, dilation, rule)
        return _maximum(input, taps, stride, dilation, rule)


class _AvgPool(_Pool):
    def forward(self, input: Tensor) -> Tensor:
        taps, stride = self._sides("AvgPool", self.kernel_size), self._sides("AvgPool", self.stride)
        divisor = self.divisor_override if hasattr(self, "divisor_override") else None
        return _average(
            input,
            taps,
            stride,
            self._padding("AvgPool"),
            self.ceil_mode,
            self.count_include_pad,
            divisor,
        )


class MaxPool1d(_MaxPool, torch.nn.MaxPool1d):
    """`torch.nn.MaxPool1d` that also takes TensorFlow's `padding="same"` and `"valid"`.

    The arguments and the result are otherwise PyTorch's. Padding never wins.

    Example:
        >>> tg.nn.MaxPool1d(3, 2, "same")(torch.rand(1, 3, 8)).shape
        torch.Size([1, 3, 4])
    """

    rank: Final[int] = 1


class MaxPool2d(_MaxPool, torch.nn.MaxPool2d):
    """`torch.nn.MaxPool2d` that also takes TensorFlow's `padding="same"` and `"valid"`.

    The arguments and the result are otherwise PyTorch's. Padding never wins.

    Example:
        >>> tg.nn.MaxPool2d(3, 2, "same")(torch.rand(1, 3, 8, 8)).shape
        torch.Size([1, 3, 4, 4])
    """

    rank: Final[int] = 2


class MaxPool3d(_MaxPool, torch.nn.MaxPool3d):
    """`torch.nn.MaxPool3d` that also takes TensorFlow's `padding="same"` and `"valid"`.

    The arguments and the result are otherwise PyTorch's. Padding never wins.

    Example:
        >>> tg.nn.MaxPool3d(3, 2, "same")(torch.rand(1, 3, 8, 8, 8)).shape
        torch.Size([1, 3, 4, 4, 4])
    """

    rank: Final[int] = 3


class AvgPool1d(_AvgPool, torch.nn.AvgPool1d):
    """`torch.nn.AvgPool1d` that also takes TensorFlow's `padding="same"` and `"valid"`.

    The arguments and the result are otherwise PyTorch's. Named padding is never counted.

    Example:
        >>> tg.nn.AvgPool1d(3, 2, "same")(torch.rand(1, 3, 8)).shape
        torch.Size([1, 3, 4])
    """

    rank: Final[int] = 1


class AvgPool2d(_AvgPool, torch.nn.AvgPool2d):
    """`torch.nn.AvgPool2d` that also takes TensorFlow's `padding="same"` and `"valid"`.

    The arguments and the result are otherwise PyTorch's. Named padding is never counted.

    Example:
        >>> tg.nn.AvgPool2d(3, 2, "same")(torch.rand(1, 3, 8, 8)).shape
        torch.Size([1, 3, 4, 4])
    """

    rank: Final[int] = 2


class AvgPool3d(_AvgPool, torch.nn.AvgPool3d):
    """`torch.nn.AvgPool3d` that also takes TensorFlow's `padding="same"` and `"valid"`.

    The arguments and the result are otherwise PyTorch's. Named padding is never counted.

    Example:
        >>> tg.nn.AvgPool3d(3, 2, "same")(torch.rand(1, 3, 8, 8, 8)).shape
        torch.Size([1, 3, 4, 4, 4])
    """

    rank: Final[int] = 3
