"""What the convolution and pooling layers share."""

import torch
from torch import Tensor


def as_batch(layer: str, input: Tensor, rank: int, channels: int | None = None) -> Tensor:
    """Add the batch axis if `input` lacks it. `layer` is the class's name up to its rank."""
    fits = input.dim() in (rank + 1, rank + 2)
    # The operator would take a multiple of the channels as that many more groups.
    if fits and channels is not None and not torch.jit.is_tracing():
        fits = input.shape[-rank - 1] == channels
    if not fits:
        sides = ", ".join(["depth", "height", "width"][3 - rank :])
        count = "channels" if channels is None else str(channels)
        raise ValueError(
            f"{layer}{rank}d: input must be [batch, {count}, {sides}], with or without the "
            f"batch, got shape {list(input.shape)}"
        )
    return input if input.dim() == rank + 2 else input.unsqueeze(0)


def padding_numbers(padding: str | list[int]) -> list[int]:
    """Return no numbers for a name. TorchScript cannot load a function that branches on a union."""
    numbers: list[int] = []
    return numbers if isinstance(padding, str) else padding


def padding_rule(padding: str | list[int]) -> tuple[str, list[int] | None]:
    """Return the operators' `padding` and `explicit_paddings` for a layer's padding."""
    if isinstance(padding, str):
        return padding, None
    amounts = [0, 0, 0, 0]
    for amount in padding:
        amounts += [amount, amount]
    return "EXPLICIT", amounts


def padding_name(layer: torch.nn.Module, padding: str, names: tuple[str, ...]) -> str:
    if padding.lower() not in names:
        known = ", ".join(f'"{name}"' for name in names)
        raise ValueError(
            f"{type(layer).__name__}: padding must be {known} or numbers, got {padding!r}"
        )
    return padding.lower()
