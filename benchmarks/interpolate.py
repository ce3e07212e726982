"""Every mode of `interpolate`, against `F.interpolate`."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F

import torch_gradops as tg

from .case import LAYOUTS, Case, noise

# Input shapes and output sizes for a batch of one. A GPU gets eight.
SIGNALS = [((64, 4000), (16000,)), ((2, 480000), (160000,))]
IMAGES = [((64, 56, 56), (224, 224)), ((3, 720, 1280), (224, 398)), ((21, 97, 130), (161, 217))]
VOLUMES = [((16, 24, 32, 32), (48, 64, 64)), ((2, 96, 128, 128), (40, 56, 56))]
MODES = {
    "linear": ({"mode": "linear"}, SIGNALS),
    "bilinear": ({"mode": "bilinear"}, IMAGES),
    "trilinear": ({"mode": "trilinear"}, VOLUMES),
    "bicubic": ({"mode": "bicubic"}, IMAGES),
    "bilinear, antialias": ({"mode": "bilinear", "antialias": True}, IMAGES),
    "bicubic, antialias": ({"mode": "bicubic", "antialias": True}, IMAGES),
    "area": ({"mode": "area"}, SIGNALS[1:] + IMAGES[1:] + VOLUMES[1:]),
    "nearest": ({"mode": "nearest"}, SIGNALS[:1] + IMAGES[1:] + VOLUMES[:1]),
    "nearest-exact": ({"mode": "nearest-exact"}, SIGNALS[1:] + IMAGES[:2] + VOLUMES[1:]),
}


def cases(device: torch.device) -> Iterator[Case]:
    for group, (options, workloads) in MODES.items():
        for sides, size in workloads:
            shape = (8 if device.type == "cuda" else 1, *sides)
            for layout in LAYOUTS if len(size) > 1 else ["NCHW"]:
                make = partial(noise, shape, device, torch.float32, layout)
                name = f"{'x'.join(map(str, shape))} to {'x'.join(map(str, size))}, {layout}"
                ops = (partial(op, size=size, **options) for op in (tg.interpolate, F.interpolate))
                yield Case(group, name, lambda make=make: [make()], *ops)
