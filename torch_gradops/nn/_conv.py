"""`torch.nn`'s convolution layers, with TensorFlow's padding and our kernels."""

from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._conv import conv1d, conv1d_transpose, conv2d, conv2d_transpose, conv3d, conv3d_transpose
from .._recording import recorded
from .._window.rules import named_padding, span_of, transposed_side
from ._window import as_batch, padding_name, padding_numbers, padding_rule

# Each layer gets its attributes from PyTorch's class of the same name.
if TYPE_CHECKING:
    from torch.nn.modules.conv import _ConvNd as _Layer
else:
    _Layer = torch.nn.Module

Sides = int | tuple[int, ...]


# The layers' work is in these two functions, since `torch.fx` cannot trace their branches.
@recorded()
def _convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    in_channels: int,
    kernel_size: list[int],
    stride: list[int],
    padding: str | list[int],
    dilation: list[int],
    padding_mode: str,
) -> Tensor:
    rank = len(kernel_size)
    batch = as_batch("Conv", input, rank, in_channels)
    rule, amounts = padding_rule(padding)
    if padding_mode != "zeros":
        numbers = padding_numbers(padding)
        ends: list[int] = []
        for axis in range(rank - 1, -1, -1):
            if len(numbers) == 0:
                span = span_of(kernel_size[axis], dilation[axis])
                ends += named_padding(rule, batch.shape[2 + axis], span, stride[axis])
            else:
                ends += [numbers[axis], numbers[axis]]
        batch, rule, amounts = F.pad(batch, ends, padding_mode), "VALID", None
    # TorchScript cannot keep functions in a table.
    if rank == 1:
        result = conv1d(batch, weight, bias, stride, rule, amounts, dilation)
    elif rank == 2:
        result = conv2d(batch, weight, bias, stride, rule, amounts, dilation)
    else:
        result = conv3d(batch, weight, bias, stride, rule, amounts, dilation)
    return result if input.dim() == batch.dim() else result.squeeze(0)


@recorded()
def _convolve_transposed(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    output_size: list[int] | None,
    channels: list[int],
    kernel_size: list[int],
    stride: list[int],
    padding: str | list[int],
    output_padding: list[int],
    dilation: list[int],
) -> Tensor:
    rank = len(kernel_size)
    batch = as_batch("ConvTranspose", input, rank, channels[0])
    rule, amounts = padding_rule(padding)
    numbers, shape = padding_numbers(padding), [batch.shape[0], channels[1]]
    extra: list[int] = []
    for axis in range(rank):
        span = span_of(kernel_size[axis], dilation[axis])
        cut = 0 if len(numbers) == 0 else 2 * numbers[axis] - output_padding[axis]
        side = transposed_side(rule.lower(), batch.shape[2 + axis], span, stride[axis], cut)
        shape.append(side if output_size is None else output_size[axis - rank])
        # A dilated layer's output_padding may pass its stride, and so make room for windows.
        extra.insert(0, output_padding[axis] // stride[axis])
        extra.insert(0, 0)
    if output_size is None and sum(extra) > 0:
        batch = F.pad(batch, extra)
    if rank == 1:
        result = conv1d_transpose(batch, weight, bias, shape, stride, rule, amounts, dilation)
    elif rank == 2:
        result = conv2d_transpose(batch, weight, bias, shape, stride, rule, amounts, dilation)
    else:
        result = conv3d_transpose(batch, weight, bias, shape, stride, rule, amounts, dilation)
    return result if input.dim() == batch.dim() else result.squeeze(0)


class _NamedPadding(_Layer):
    """Keeps a padding's name from PyTorch's constructors, which refuse it at most strides."""

    padding: str | tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sides,
        stride: Sides = 1,
        padding: str | Sides = 0,
        *args: Any,
        device: torch.types.Device = None,  # `skip_init` looks for this name
        **kwargs: Any,
    ) -> None:
        geometry: tuple[Any, ...] = kernel_size, stride, 0 if isinstance(padding, str) else padding
        kwargs |= {} if device is None else {"device": device}
        super().__init__(in_channels, out_channels, *geometry, *args, **kwargs)
        if not isinstance(padding, str):
            return
        causal = ("causal",) if isinstance(self, torch.nn.Conv1d) else ()
        self.padding = padding_name(self, padding, ("same", "valid", *causal))
        if any(self.output_padding):
            raise ValueError(
                f"{type(self).__name__}: output_padding must be 0 with padding={padding!r}, "
                f"got {self.output_padding}. Pass output_size to forward instead."
            )

    def _padding(self) -> str | list[int]:
        return self.padding if isinstance(self.padding, str) else list(self.padding)


class _Conv(_NamedPadding):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _convolve(
            input,
            weight,
            bias,
            self.in_channels,
            list(self.kernel_size),
            list(self.stride),
            self._padding(),
            list(self.dilation),
            self.padding_mode,
        )


class _ConvTranspose(_NamedPadding):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return _convolve_transposed(
            input,
            self.weight,
            self.bias,
            output_size,
            [self.in_channels, self.out_channels],
            list(self.kernel_size),
            list(self.stride),
            self._padding(),
            list(self.output_padding),
            list(self.dilation),
        )


class Conv1d(_Conv, torch.nn.Conv1d):
    """`torch.nn.Conv1d` whose `padding="same"` is TensorFlow's, and allowed at any stride.

    The arguments and the result are otherwise PyTorch's. `padding="causal"` pads before alone.

    Example:
        >>> tg.nn.Conv1d(3, 8, 3, stride=2, padding="same")(torch.rand(1, 3, 8)).shape
        torch.Size([1, 8, 4])
    """


class Conv2d(_Conv, torch.nn.Conv2d):
    """`torch.nn.Conv2d` whose `padding="same"` is TensorFlow's, and allowed at any stride.

    The arguments and the result are otherwise PyTorch's.

    Example:
        >>> tg.nn.Conv2d(3, 8, 3, stride=2, padding="same")(torch.rand(1, 3, 8, 8)).shape
        torch.Size([1, 8, 4, 4])
    """


class Conv3d(_Conv, torch.nn.Conv3d):
    """`torch.nn.Conv3d` whose `padding="same"` is TensorFlow's, and allowed at any stride.

    The arguments and the result are otherwise PyTorch's.

    Example:
        >>> tg.nn.Conv3d(3, 8, 3, stride=2, padding="same")(torch.rand(1, 3, 8, 8, 8)).shape
        torch.Size([1, 8, 4, 4, 4])
    """


class ConvTranspose1d(_ConvTranspose, torch.nn.ConvTranspose1d):
    """`torch.nn.ConvTranspose1d` that also takes Keras's `padding="same"` and `"valid"`.

    With either name the result has Keras's size, unless `forward` is given an `output_size`.

    Example:
        >>> tg.nn.ConvTranspose1d(8, 3, 3, 2, "same")(torch.rand(1, 8, 4)).shape
        torch.Size([1, 3, 8])
    """


class ConvTranspose2d(_ConvTranspose, torch.nn.ConvTranspose2d):
    """`torch.nn.ConvTranspose2d` that also takes Keras's `padding="same"` and `"valid"`.

    With either name the result has Keras's size, unless `forward` is given an `output_size`.

    Example:
        >>> tg.nn.ConvTranspose2d(8, 3, 3, 2, "same")(torch.rand(1, 8, 4, 4)).shape
        torch.Size([1, 3, 8, 8])
    """


class ConvTranspose3d(_ConvTranspose, torch.nn.ConvTranspose3d):
    """`torch.nn.ConvTranspose3d` that also takes Keras's `padding="same"` and `"valid"`.

    With either name the result has Keras's size, unless `forward` is given an `output_size`.

    Example:
        >>> tg.nn.ConvTranspose3d(8, 3, 3, 2, "same")(torch.rand(1, 8, 4, 4, 4)).shape
        torch.Size([1, 3, 8, 8, 8])
    """
