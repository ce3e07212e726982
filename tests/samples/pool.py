import torch
from torch import nn

import torch_gradops as tg

from ..reference import conv as reference
from .conv import blank, nchw, nhwc, raw
from .sample import BadCall, Sample


class Pool(nn.Module):
    """Lopsided on both axes: an even window at stride 1, and an odd one at stride 2."""

    def __init__(self, op, data_format):
        super().__init__()
        self.op, self.data_format = op, data_format

    def forward(self, x):
        return self.op(x, (2, 3), (1, 2), "SAME", self.data_format)


SAMPLES = [
    Sample(
        "max_pool2d",
        Pool(tg.max_pool2d, "NCHW"),
        lambda x: reference.max_pool2d(x, (2, 3), (1, 2), "SAME"),
        lambda n, h, w: [torch.randn(n, 3, h, w)],
    ),
    Sample(
        "avg_pool2d-NHWC",
        Pool(tg.avg_pool2d, "NHWC"),
        lambda x: nhwc(reference.avg_pool2d(nchw(x), (2, 3), (1, 2), "SAME")),
        lambda n, h, w: [torch.randn(n, h, w, 3)],
        image_axes=((1, 2),),
    ),
]


def bad_calls(name):
    def bad(label, words, error=ValueError, shape=(1, 2, 4, 4), dtype=None, **changes):
        attributes = {"ksize": [2], "strides": [2], "padding": "VALID"} | changes

        def call(device):
            return getattr(raw, name)(blank(device, *shape, dtype=dtype), **attributes)

        return BadCall(f"{name}-{label}", call, error, (f"{name}:", *words))

    yield bad("ksize", ("ksize", "from 1 to", "[0]"), ksize=[0])
    yield bad("ksize on channels", ("ksize", "channel", "[1, 2, 2, 1]"), ksize=[1, 2, 2, 1])
    yield bad("strides", ("strides", "from 1 to", "[2, -1]"), strides=[2, -1])
    yield bad("padding", ("padding", "SAME", "EXPLICIT"), padding="EXPLICIT")
    yield bad("format", ("data_format", "NHWC", "CHW"), data_format="CHW")
    yield bad("rank", ("input", "4-D", "[2, 4, 4]"), shape=(2, 4, 4))
    yield bad("window", ("window", "height", "9", "on 4"), ksize=[9])
    yield bad("integers", ("input", "float32", "Long"), TypeError, dtype=torch.long)


def max_grad(indices):
    return raw.max_pool2d_grad(blank(indices.device, 1, 1, 2, 2), indices, [4, 4], [2], [2], "SAME")


BAD_CALLS = [
    *bad_calls("max_pool2d"),
    *bad_calls("avg_pool2d"),
    BadCall(
        "avg_pool2d_grad-shape",
        lambda device: raw.avg_pool2d_grad(blank(device, 1, 1, 2, 2), [6, 4], [2], [2], "SAME"),
        ValueError,
        ("avg_pool2d_grad:", "grad", "[1, 1, 3, 2]", "got [1, 1, 2, 2]"),
    ),
    BadCall(
        "max_pool2d_grad-shape",
        lambda device: max_grad(blank(device, 1, 1, 2, 1, dtype=torch.long)),
        ValueError,
        ("max_pool2d_grad:", "indices", "[1, 1, 2, 2]", "[1, 1, 2, 1]"),
    ),
    BadCall(
        "max_pool2d_grad-range",
        lambda _: max_grad(torch.tensor([[[[0, 2], [8, 16]]]])),
        IndexError,
        ("max_pool2d_grad:", "indices", "from 0 to 15", "0 to 16"),
    ),
]
