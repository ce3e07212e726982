"""Slicing, against indexing plus `flip` or `contiguous`, so that both make a new tensor."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torch_gradops as tg

from .case import Case, Op, dtypes_for, noise, short_name

# name: index, then the input's shape on a GPU and on the CPU
WORKLOADS = {
    "crop": (np.s_[:, :, 8:-8, 8:-8], (32, 64, 128, 128), (4, 64, 128, 128)),
    "subsample": (np.s_[:, :, ::2, ::2], (32, 64, 128, 128), (4, 64, 128, 128)),
    "bgr": (np.s_[:, :, :, ::-1], (64, 512, 512, 3), (4, 512, 512, 3)),
    "reverse_time": (np.s_[:, ::-1], (64, 1024, 512), (8, 1024, 512)),
    "volume": (np.s_[:, 4:-4, ::2, ::-1, 1:-1], (4, 32, 64, 64, 64), (1, 16, 64, 64, 64)),
    "first_token": (np.s_[:, 0], (64, 512, 1024), (8, 512, 1024)),
}


def _flips_apart(index: tuple[Any, ...]) -> tuple[list[int], tuple[Any, ...]]:
    flips = [axis for axis, item in enumerate(index) if item == np.s_[::-1]]
    return flips, tuple(np.s_[:] if axis in flips else item for axis, item in enumerate(index))


def put_in_zeros(shape: list[int], index: tuple[Any, ...]) -> Op:
    """Return PyTorch's counterpart of `strided_slice_grad`."""
    flips, forwards = _flips_apart(index)

    def eager(dy: Tensor) -> Tensor:
        result = dy.new_zeros(shape)
        result[forwards] = dy.flip(flips) if flips else dy
        return result

    return eager


def pair(index: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return our op and PyTorch's, for an index whose only negative steps are `::-1`."""
    flips, forwards = _flips_apart(index)

    def eager(x: Tensor) -> Tensor:
        return x[forwards].flip(flips) if flips else x[forwards].clone()

    return (lambda x: tg.sliced(x)[index]), eager


def cases(device: torch.device) -> Iterator[Case]:
    for name, dtype in product(WORKLOADS, dtypes_for(device)):
        index, *shapes = WORKLOADS[name]
        make = partial(noise, shapes[device.type == "cpu"], device, dtype)
        yield Case(
            "slice", f"{name}, {short_name(dtype)}", lambda make=make: [make()], *pair(index)
        )
