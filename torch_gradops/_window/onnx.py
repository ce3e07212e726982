"""A sliding window, for the ONNX forms of convolution and pooling."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .._sizes import as_ints
from .rules import named_padding, span_of


def per_side(values: Any, data_format: str) -> list[int]:
    numbers, rank = as_ints(values), len(data_format) - 2
    first = 2 if data_format[1] == "C" else 1
    return numbers[first : first + rank] if len(numbers) > rank else (numbers * rank)[:rank]


def pad_sides(x: Tensor, pairs: list[list[Any]], value: float = 0) -> Tensor:
    return F.pad(x, [amount for pair in reversed(pairs) for amount in pair], value=value)


class Window:
    """A window's attributes, with one entry for each side."""

    def __init__(
        self, taps: Any, strides: Any, padding: str, explicit: Any, dilations: Any, data_format: str
    ) -> None:
        self.taps, self.padding = list(taps), padding.lower()
        self.strides = per_side(strides, data_format)
        self.dilations = per_side(dilations, data_format)
        self.spans = [span_of(*side) for side in zip(taps, self.dilations, strict=True)]
        ends = (per_side(explicit[end::2] if explicit else 0, data_format) for end in (0, 1))
        self.explicit = [list(pair) for pair in zip(*ends, strict=True)]

    def pads(self, sides: Any) -> list[list[Any]]:
        """Return the amounts before and after each side."""
        if self.padding == "explicit":
            return self.explicit
        axes = zip(sides, self.spans, self.strides, strict=True)
        return [named_padding(self.padding, *axis) for axis in axes]

    def padded(self, x: Tensor, value: float = 0) -> Tensor:
        return pad_sides(x, self.pads(x.shape[2:]), value)
