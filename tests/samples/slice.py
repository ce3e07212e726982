import numpy as np
import torch
from torch import nn

import torch_gradops as tg

from ..reference.slice import put, take
from .sample import BadCall, Sample


class FlipAndCrop(nn.Module):
    def forward(self, x):
        return tg.strided_slice(x, [0, -1, 0, 1], [0, 0, 0, x.shape[3] - 1], [1, -1, -2, 1], 5, 7)


class Spread(nn.Module):
    def forward(self, dy):
        shape = [dy.shape[0], 4, 2 * dy.shape[2], dy.shape[3] + 3]
        return tg.strided_slice_grad(shape, [0, 1, 0, -2], [0, 0, 0, 1], [1, 1, 2, -1], dy, 4, 6, 1)


def spread(dy):
    n, _, h, w = dy.shape
    return put([n, 4, 2 * h, w + 3], np.s_[..., 1:, ::2, -2:1:-1], dy)


def images(n, h, w):
    return [torch.randn(n, 3, h, w)]


SAMPLES = [
    Sample(
        "strided_slice",
        FlipAndCrop(),
        lambda x: take(x, np.s_[:, ::-1, ::-2, 1:-1]),
        images,
        moves=True,
    ),
    Sample("strided_slice_grad", Spread(), spread, images, moves=True),
]


def bad_calls():
    def both(label, error, words, begin, end, strides, **masks):
        def forward(device):
            return tg.strided_slice(torch.ones(4, 3, device=device), begin, end, strides, **masks)

        def gradient(device):
            return tg.strided_slice_grad(
                [4, 3], begin, end, strides, torch.ones(1, device=device), **masks
            )

        yield BadCall(f"strided_slice-{label}", forward, error, ("strided_slice:", *words))
        yield BadCall(
            f"strided_slice_grad-{label}", gradient, error, ("strided_slice_grad:", *words)
        )

    pair, wide, narrow = [1, 1], torch.tensor([1, 1]), torch.tensor([1, 1]).int()
    yield from both("zero stride", ValueError, ("strides[1]", "zero"), pair, pair, [1, 0])
    yield from both(
        "ellipses", ValueError, ("ellipsis_mask", "0 and 1"), pair, pair, pair, ellipsis_mask=3
    )
    yield from both(
        "index", IndexError, ("begin[1]", "size 3", "-4"), [0, -4], pair, pair, shrink_axis_mask=2
    )
    yield from both(
        "index stride",
        ValueError,
        ("strides[0]", "positive", "-1"),
        pair,
        pair,
        [-1, 1],
        shrink_axis_mask=1,
    )
    yield from both("lengths", ValueError, ("one length", "[1]"), [1], pair, pair)
    yield from both("too many", IndexError, ("2 axes", "3"), [0] * 3, [1] * 3, None)
    yield from both("mixed", TypeError, ("begin and strides", "int64", "int32"), wide, pair, narrow)
    yield from both(
        "floats", TypeError, ("end", "int32 or int64", "float32"), pair, wide.float(), pair
    )
    yield from both("matrix", ValueError, ("end", "1-D", "[1, 2]"), pair, wide[None], pair)

    def grad(label, words, shape):
        def call(device):
            return tg.strided_slice_grad(shape, [0], [2], [1], torch.ones(2, 2, device=device))

        return BadCall(
            f"strided_slice_grad-{label}", call, ValueError, ("strided_slice_grad", *words)
        )

    yield grad("dy", ("dy", "[2, 3]", "[2, 2]"), [4, 3])
    yield grad("negative", ("shape", "negative", "[-4, 2]"), [-4, 2])
    yield grad("overflow", ("the result", "2^57"), [2**62, 2])
    for index in ([0, 1], True, 1.5, np.array([0]), torch.tensor([0])):
        yield BadCall(
            f"sliced-{index!r}",
            lambda device, index=index: tg.sliced(torch.ones(3, device=device))[index],
            TypeError,
            ("sliced", "integer", repr(index)),
        )


BAD_CALLS = list(bad_calls())
