"""TensorFlow's rules for sizes and padding, for the work that is done outside the operators."""

import torch


def span_of(taps: int, dilation: int) -> int:
    return (taps - 1) * dilation + 1


def named_padding(name: str, side: int, span: int, stride: int) -> list[int]:
    """Return the amounts before and after a side for "same", "causal" or "valid"."""
    if name != "same":
        return [span - 1 if name == "causal" else 0, 0]
    total = span - 1 - (side - 1) % stride
    # A trace would freeze the comparison.
    total = (total + abs(total)) // 2 if torch.jit.is_tracing() else max(total, 0)
    return [total // 2, total - total // 2]


def transposed_side(name: str, side: int, span: int, stride: int, cut: int) -> int:
    """Return a transposed convolution's side, as Keras does. "explicit" padding takes off `cut`."""
    if name == "explicit":
        return (side - 1) * stride + span - cut
    return side * stride + (max(span - stride, 0) if name == "valid" else 0)
