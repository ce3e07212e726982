"""`torch.nn`'s convolution layers, with TensorFlow's padding and our kernels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._conv import conv2d, conv2d_transpose
from .._recording import recorded
from .._sizes import same_padding

Pair = int | tuple[int, int]


def _as_batch(layer: str, input: Tensor, channels: int) -> Tensor:
    # The operator would take a multiple of the channels as that many more groups.
    if input.dim() not in (3, 4) or (not torch.jit.is_tracing() and input.shape[-3] != channels):
        raise ValueError(
            f"{layer}: input must be [batch, {channels}, height, width], with or without the "
            f"batch, got shape {list(input.shape)}"
        )
    return input if input.dim() == 4 else input.unsqueeze(0)


def _rule(padding: str | list[int]) -> tuple[str, list[int] | None]:
    """Return the operators' `padding` and `explicit_paddings` for a layer's padding."""
    if isinstance(padding, str):
        return padding, None
    return "EXPLICIT", [0, 0, 0, 0, padding[0], padding[0], padding[1], padding[1]]


def _span(weight_side: int, dilation: int) -> int:
    return (weight_side - 1) * dilation + 1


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
    batch = _as_batch("Conv2d", input, in_channels)
    rule, amounts = _rule(padding)
    if padding_mode != "zeros":
        ends: list[int] = []
        for axis in (1, 0):
            if not isinstance(padding, str):
                ends += [padding[axis], padding[axis]]
            elif padding == "same":
                span = _span(kernel_size[axis], dilation[axis])
                ends += same_padding(batch.shape[2 + axis], span, stride[axis])
            else:
                ends += [0, 0]
        batch, rule, amounts = F.pad(batch, ends, padding_mode), "VALID", None
    result = conv2d(batch, weight, bias, stride, rule, amounts, dilation)
    return result if input.dim() == 4 else result.squeeze(0)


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
    batch = _as_batch("ConvTranspose2d", input, channels[0])
    shape = [batch.shape[0], channels[1]]
    for axis in (0, 1):
        excess = _span(kernel_size[axis], dilation[axis]) - stride[axis]
        if isinstance(padding, str):
            excess = 0 if padding == "same" else max(excess, 0)
        else:
            excess += output_padding[axis] - 2 * padding[axis]
        side = batch.shape[2 + axis] * stride[axis] + excess
        shape.append(side if output_size is None else output_size[axis - 2])
    # A dilated layer's output_padding may pass its stride, and so make room for windows.
    rows, columns = output_padding[0] // stride[0], output_padding[1] // stride[1]
    if output_size is None and rows + columns > 0:
        batch = F.pad(batch, [0, columns, 0, rows])
    rule, amounts = _rule(padding)
    result = conv2d_transpose(batch, weight, bias, shape, stride, rule, amounts, dilation)
    return result if input.dim() == 4 else result.squeeze(0)


class _NamedPadding(torch.nn.Module):
    """Keeps a padding's name from PyTorch's constructors, which refuse it at most strides."""

    padding: str | tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: str | Pair = 0,
        *args: Any,
        device: torch.types.Device = None,  # `skip_init` looks for this name
        **kwargs: Any,
    ) -> None:
        amounts = 0 if isinstance(padding, str) else padding
        kwargs |= {} if device is None else {"device": device}
        super().__init__(in_channels, out_channels, kernel_size, stride, amounts, *args, **kwargs)
        if not isinstance(padding, str):
            return
        self.padding, layer = padding.lower(), type(self).__name__
        if self.padding not in ("same", "valid"):
            raise ValueError(
                f'{layer}: padding must be "same", "valid" or numbers, got {padding!r}'
            )
        if any(self.output_padding):  # type: ignore[arg-type]
            raise ValueError(
                f"{layer}: output_padding must be 0 with padding={padding!r}, got "
                f"{self.output_padding}. Pass output_size to forward instead."
            )

    def _padding(self) -> str | list[int]:
        return self.padding if isinstance(self.padding, str) else list(self.padding)


class Conv2d(_NamedPadding, torch.nn.Conv2d):
    """`torch.nn.Conv2d` whose `padding="same"` is TensorFlow's, and allowed at any stride."""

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


class ConvTranspose2d(_NamedPadding, torch.nn.ConvTranspose2d):
    """`torch.nn.ConvTranspose2d` that also takes Keras's `padding="same"` and `"valid"`.

    With either name the result has Keras's size, unless `forward` is given an `output_size`.
    """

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
