"""`torch.nn`'s convolution layers, with TensorFlow's padding and our kernels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._conv import conv2d, conv2d_transpose, same_padding

Pair = int | tuple[int, int]


def _as_batch(layer: str, input: Tensor, channels: int) -> Tensor:
    # The operator would take a multiple of the channels as that many more groups.
    if input.dim() not in (3, 4) or (not torch.jit.is_tracing() and input.shape[-3] != channels):
        raise ValueError(
            f"{layer}: input must be [batch, {channels}, height, width], with or without the "
            f"batch, got shape {list(input.shape)}"
        )
    return input if input.dim() == 4 else input.unsqueeze(0)


def _both_ends(padding: list[int]) -> list[int]:
    return [0, 0, 0, 0, padding[0], padding[0], padding[1], padding[1]]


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
        **kwargs: Any,
    ) -> None:
        amounts = 0 if isinstance(padding, str) else padding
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


class Conv2d(_NamedPadding, torch.nn.Conv2d):
    """`torch.nn.Conv2d` whose `padding="same"` is TensorFlow's, and allowed at any stride."""

    def _pad_with_pixels(self, batch: Tensor) -> Tensor:
        amounts: list[int] = []
        for axis in (1, 0):
            if not isinstance(self.padding, str):
                amounts += [self.padding[axis], self.padding[axis]]
            elif self.padding == "same":
                span = (self.kernel_size[axis] - 1) * self.dilation[axis] + 1
                amounts += same_padding(batch.shape[2 + axis], span, self.stride[axis])
            else:
                amounts += [0, 0]
        return F.pad(batch, amounts, self.padding_mode)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        batch = _as_batch("Conv2d", input, self.in_channels)
        amounts: list[int] | None = None
        if self.padding_mode != "zeros":
            batch, rule = self._pad_with_pixels(batch), "VALID"
        elif isinstance(self.padding, str):
            rule = self.padding
        else:
            rule, amounts = "EXPLICIT", _both_ends(list(self.padding))
        result = conv2d(batch, weight, bias, list(self.stride), rule, amounts, list(self.dilation))
        return result if input.dim() == 4 else result.squeeze(0)


class ConvTranspose2d(_NamedPadding, torch.nn.ConvTranspose2d):
    """`torch.nn.ConvTranspose2d` that also takes Keras's `padding="same"` and `"valid"`.

    With either name the result has Keras's size, unless `forward` is given an `output_size`.
    """

    def _side(self, axis: int, side: int) -> int:
        stride = self.stride[axis]
        excess = (self.kernel_size[axis] - 1) * self.dilation[axis] + 1 - stride
        if isinstance(self.padding, str):
            excess = 0 if self.padding == "same" else max(excess, 0)
        else:
            excess += self.output_padding[axis] - 2 * self.padding[axis]
        return side * stride + excess

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        batch = _as_batch("ConvTranspose2d", input, self.in_channels)
        if output_size is None:
            sides = [self._side(0, batch.shape[2]), self._side(1, batch.shape[3])]
        else:
            sides = list(output_size[-2:])
        amounts: list[int] | None = None
        if isinstance(self.padding, str):
            rule = self.padding
        else:
            rule, amounts = "EXPLICIT", _both_ends(list(self.padding))
            # A dilated layer's output_padding may pass its stride, and so make room for windows.
            rows = self.output_padding[0] // self.stride[0]
            columns = self.output_padding[1] // self.stride[1]
            if output_size is None and rows + columns > 0:
                batch = F.pad(batch, [0, columns, 0, rows])
        shape = [batch.shape[0], self.out_channels, sides[0], sides[1]]
        strides, dilations = list(self.stride), list(self.dilation)
        result = conv2d_transpose(
            batch, self.weight, self.bias, shape, strides, rule, amounts, dilations
        )
        return result if input.dim() == 4 else result.squeeze(0)
