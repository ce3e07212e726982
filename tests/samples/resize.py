from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

import torch_gradops as tg

from ..reference import resize as reference
from .sample import BadCall, Sample

OPS = {
    tg.resize_nearest_neighbor: partial(reference.resize, "nearest"),
    tg.resize_bilinear: partial(reference.resize, "bilinear"),
    tg.resize_nearest_neighbor_grad: partial(reference.resize_grad, "nearest"),
    tg.resize_bilinear_grad: partial(reference.resize_grad, "bilinear"),
}


class TallerAndNarrower(nn.Module):
    def __init__(self, op, align_corners, half_pixel_centers, data_format):
        super().__init__()
        self.op = op
        self.align_corners, self.half_pixel_centers = align_corners, half_pixel_centers
        self.data_format = data_format
        self.axis = data_format.index("H")

    def forward(self, x):
        return self.op(
            x,
            (2 * x.shape[self.axis] + 1, x.shape[self.axis + 1] - 2),
            align_corners=self.align_corners,
            half_pixel_centers=self.half_pixel_centers,
            data_format=self.data_format,
        )


def sample(op, *attributes):
    planar = attributes[-1] == "NCHW"
    return Sample(
        "-".join([op.__name__, *map(str, attributes)]),
        TallerAndNarrower(op, *attributes),
        TallerAndNarrower(OPS[op], *attributes),
        lambda n, h, w: [torch.randn((n, 3, h, w) if planar else (n, h, w, 3))],
        image_axes=((2, 3) if planar else (1, 2),),
        moves=op is tg.resize_nearest_neighbor,
    )


class Lanczos(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = tg.nn.Resize(method="lanczos3", antialias=True)

    def forward(self, x):
        return self.layer(x, (x.shape[2] + 3, x.shape[3] - 2))


class Interpolate(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op


class Bicubic(Interpolate):
    def forward(self, x):
        return self.op(x, scale_factor=1.5, mode="bicubic")


class Trilinear(Interpolate):
    def forward(self, x):
        return self.op(x, [5, x.shape[3] - 1, 2 * x.shape[4]], mode="trilinear", align_corners=True)


def planes(n, h, w):
    return [torch.randn(n, 3, h, w)]


SAMPLES = [
    Sample(
        "Resize",
        Lanczos(),
        lambda x: reference.lanczos3(x, (x.shape[2] + 3, x.shape[3] - 2)),
        planes,
    ),
    Sample("interpolate-bicubic", Bicubic(tg.interpolate), Bicubic(F.interpolate), planes),
    Sample(
        "interpolate-trilinear",
        Trilinear(tg.interpolate),
        Trilinear(F.interpolate),
        lambda n, h, w: [torch.randn(n, 2, 3, h, w)],
        image_axes=((3, 4),),
    ),
    sample(tg.resize_nearest_neighbor, False, False, "NCHW"),
    sample(tg.resize_nearest_neighbor, True, False, "NHWC"),
    sample(tg.resize_bilinear, False, True, "NCHW"),
    sample(tg.resize_bilinear, False, False, "NHWC"),
    sample(tg.resize_nearest_neighbor_grad, False, True, "NCHW"),
    sample(tg.resize_bilinear_grad, True, False, "NHWC"),
]


def bad_calls(name, op):
    tensor, size = ("grad", "input_size") if name.endswith("grad") else ("input", "size")

    def bad(label, words, shape=(1, 2, 3, 4), to=(5, 6), **options):
        def call(device):
            return op(torch.zeros((), device=device).expand(shape), to, **options)

        return BadCall(f"{name}-{label}", call, ValueError, (name, *words))

    flags = ("align_corners", "half_pixel_centers")
    yield bad("flags", (*flags, "both"), **dict.fromkeys(flags, True))
    yield bad("format", ("data_format", "NHWC", "nhwc"), data_format="nhwc")
    yield bad("rank", (tensor, "4-D", "[2, 3, 4]"), shape=(2, 3, 4))
    for to in ([0, 3], [3, -1], [3], [3, 3, 3], [2**24, 1], [2**62, 2**62]):
        yield bad(f"size{to}", (size, "from 1 to", str(to)), to=to)
    for shape in ([1, 0, 2, 2], [1, 2, 0, 2], [1, 1, 1, 2**24]):
        yield bad(f"shape{shape}", (tensor, "from 1 to", str(shape)), shape=shape)


def bad_layer(label, words, make):
    return BadCall(
        f"resize-{label}",
        lambda device: make()(torch.ones(1, 1, 2, 2, device=device)),
        ValueError,
        words,
    )


BAD_CALLS = [
    bad_layer(
        "method", ("resize", "method", "lanczos3", "cubic"), lambda: tg.nn.Resize((3, 3), "cubic")
    ),
    bad_layer("no size", ("Resize", "size", "neither"), tg.nn.Resize),
    bad_layer(
        "corners",
        ("Resize", "align_corners", "bicubic"),
        lambda: tg.nn.Resize((3, 3), "bicubic", align_corners=True),
    ),
    bad_layer(
        "factor",
        ("interpolate_grad", "scale_factor", "4 into 2", "0.01"),
        lambda: (
            lambda x: torch.ops.torch_gradops.interpolate_grad(
                x, [4, 4], [0.01, 0.01], "bilinear", False, False
            )
        ),
    ),
    *(
        call
        for op in OPS
        for home in (tg, torch.ops.torch_gradops)
        for call in bad_calls(op.__name__, getattr(home, op.__name__))
    ),
    BadCall(
        "resize_nearest_neighbor_grad-integers",
        lambda device: tg.resize_nearest_neighbor_grad(
            torch.ones(1, 1, 2, 2, device=device).long(), (1, 1)
        ),
        TypeError,
        ("resize_nearest_neighbor_grad", "grad", "float32", "Long"),
    ),
    BadCall(
        "interpolate-overflow",
        lambda device: tg.interpolate(torch.ones(1, 1, 2, 2, 2, device=device), 2**23),
        ValueError,
        ("interpolate", "the result", "2^57", str(2**23)),
    ),
    BadCall(
        "resize_bilinear-fractional size",
        lambda device: tg.resize_bilinear(torch.ones(1, 1, 2, 2, device=device), (2.5, 3)),
        RuntimeError,
        ("resize_bilinear", "int", "'size'", "2.5"),
    ),
]
