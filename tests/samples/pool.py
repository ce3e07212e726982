import torch
from torch import nn

import torch_gradops as tg

from ..reference import conv as reference
from .conv import blank, habit, interleaved, nchw, nhwc, planar, raw
from .sample import BadCall, Sample


class Pool(nn.Module):
    """Lopsided on both axes: an even window at stride 1, and an odd one at stride 2."""

    def __init__(self, op, data_format):
        super().__init__()
        self.op, self.data_format = op, data_format

    def forward(self, x):
        return self.op(x, (2, 3), (1, 2), "SAME", self.data_format)


class Dilated(nn.Module):
    def __init__(self, op, data_format):
        super().__init__()
        self.op, self.data_format = op, data_format

    def forward(self, x):
        return self.op(x, 3, 2, "SAME", self.data_format, 2)


class Padded(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, x):
        return self.op(
            x, (2, 3, 2), (1, 2, 2), "EXPLICIT", "NCDHW", 1, [0, 0, 0, 0, 1, 0, 2, 1, 0, 1]
        )


def other_ranks(kind):
    exact = getattr(reference, kind)
    yield Sample(
        f"{kind}1d-NWC",
        Dilated(getattr(tg, f"{kind}1d"), "NWC"),
        lambda x: interleaved(exact(planar(x), 3, 2, "SAME", 2)),
        lambda n, h, w: [torch.randn(n, h * w, 3)],
        image_axes=((1,),),
    )
    yield Sample(
        f"{kind}3d",
        Padded(getattr(tg, f"{kind}3d")),
        lambda x: exact(x, (2, 3, 2), (1, 2, 2), (1, 0, 2, 1, 0, 1)),
        lambda n, h, w: [torch.randn(n, 2, h, 2, w)],
        image_axes=((2, 4),),
    )


SAMPLES = [
    *other_ranks("max_pool"),
    *other_ranks("avg_pool"),
    Sample(
        "max_pool2d",
        Pool(tg.max_pool2d, "NCHW"),
        lambda x: reference.max_pool(x, (2, 3), (1, 2), "SAME"),
        lambda n, h, w: [torch.randn(n, 3, h, w)],
    ),
    Sample(
        "avg_pool2d-NHWC",
        Pool(tg.avg_pool2d, "NHWC"),
        lambda x: nhwc(reference.avg_pool(nchw(x), (2, 3), (1, 2), "SAME")),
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
    yield bad("padding", ("padding", "SAME", "CAUSAL"), padding="CAUSAL")
    yield bad(
        "amounts",
        ("explicit_paddings", "smaller than the window", "2"),
        padding="EXPLICIT",
        explicit_paddings=[0] * 7 + [2],
    )
    yield bad("dilations", ("dilations", "from 1 to", "[0]"), dilations=[0])
    yield bad("format", ("data_format", "NHWC", "CHW"), data_format="CHW")
    yield bad("rank", ("input", "4-D", "[2, 4, 4]", name.replace("2d", "1d")), shape=(2, 4, 4))
    yield bad("window", ("window", "height", "9", "on 4"), ksize=[9])
    yield bad("integers", ("input", "float32", "Long"), TypeError, dtype=torch.long)


def max_grad(indices):
    return raw.max_pool2d_grad(blank(indices.device, 1, 1, 2, 2), indices, [4, 4], [2], [2], "SAME")


BAD_CALLS = [
    habit("no strides", ("strides", "None"), tg.max_pool3d, [1] * 5, then=(2, None, "SAME")),
    habit("nested", ("padding", "EXPLICIT"), tg.avg_pool1d, [1] * 3, then=(2, 2, [[0, 0]] * 3)),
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
        ("max_pool2d_grad:", "indices", "from -1 to 15", "0 to 16"),
    ),
]
