"""Bilinear and nearest resizing, against `F.interpolate`."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
import torch.nn.functional as F

import torch_gradops as tg

from .case import LAYOUTS, Case, dtypes_for, noise, short_name
from .report import markdown

# name: (input shape, output size) on a GPU, then on the CPU
WORKLOADS = {
    "deeplab_logits": (((8, 21, 65, 65), (513, 513)), ((1, 21, 65, 65), (513, 513))),
    "decoder_x4": (((8, 256, 32, 32), (128, 128)), ((1, 256, 32, 32), (128, 128))),
    "fpn_x2": (((8, 256, 100, 168), (200, 336)), ((1, 256, 50, 84), (100, 168))),
    "segformer_logits": (((4, 150, 128, 128), (512, 512)), ((1, 150, 64, 64), (256, 256))),
    "fid_299": (((64, 3, 256, 256), (299, 299)), ((8, 3, 256, 256), (299, 299))),
    "video_down": (((16, 3, 1080, 1920), (432, 768)), ((1, 3, 1080, 1920), (432, 768))),
    "pyramid_bins": (((8, 512, 6, 6), (64, 64)), ((1, 512, 6, 6), (64, 64))),
}


def pair(mode: str, size: tuple[int, int], corners: bool = False) -> tuple[Callable, Callable]:
    """Return our op and PyTorch's, with the same coordinate rule."""
    if mode == "nearest":
        return (lambda x: tg.resize_nearest_neighbor(x, size)), (lambda x: F.interpolate(x, size))
    return (
        lambda x: tg.resize_bilinear(x, size, corners, not corners),
        lambda x: F.interpolate(x, size, mode=mode, align_corners=corners),
    )


def cases(device: torch.device) -> Iterator[Case]:
    for mode, name, dtype, layout in product(
        ("bilinear", "nearest"), WORKLOADS, dtypes_for(device), LAYOUTS
    ):
        shape, size = WORKLOADS[name][device.type == "cpu"]
        make = partial(noise, shape, device, dtype, layout)
        yield Case(
            mode,
            f"{name}, {short_name(dtype)}, {layout}",
            lambda make=make: [make()],
            *pair(mode, size, corners=name == "deeplab_logits"),
        )


def extra_tables(device: torch.device) -> list[str]:
    rows = []
    for mode, recorded in product(("bilinear", "nearest"), (False, True)):
        tiny = torch.randn(1, 3, 8, 8, device=device, requires_grad=recorded)
        timers = [timeit.Timer(partial(op, tiny)) for op in pair(mode, (16, 16))]
        rounds = [[timer.timeit(2000) / 2000 for timer in timers] for _ in range(20)]
        ours, eager = map(min, zip(*rounds, strict=True))
        times = (f"{ours * 1e6:.2f}", f"{eager * 1e6:.2f}", f"{ours / eager:.2f}")
        rows.append([mode, "yes" if recorded else "no", *times])
    header = ["mode", "requires_grad", "ours", "eager", "ratio"]
    return ["## A tiny call\n\nMicroseconds for 1x3x8x8 to 16x16.\n\n" + markdown(header, rows)]
