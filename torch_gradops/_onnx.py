"""What the families' `onnx` modules share.

Those write our ops as standard ONNX operators. Each function there takes the arguments of the
public one that it is named after.
"""

from collections.abc import Callable
from typing import Any, NoReturn

from torch import Tensor


def lacks(op: str) -> Callable[..., NoReturn]:
    """Return the ONNX form of an op that has none."""

    def refuse(*_: Any) -> NoReturn:
        raise NotImplementedError(f"{op}: ONNX has no operator for it")

    return refuse


def planar(images: Tensor, data_format: str) -> Tensor:
    return images.movedim(-1, 1) if data_format.endswith("C") else images


def restored(images: Tensor, data_format: str) -> Tensor:
    return images.movedim(1, -1) if data_format.endswith("C") else images
