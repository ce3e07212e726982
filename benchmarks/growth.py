"""How time and memory grow with ten times the images, or ten times the pixels."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import torch_gradops as tg

from .case import noise
from .measure import each, peak_bytes, wall_times
from .report import markdown, milliseconds
from .scenes import guide

SHAPE = (1, 21, 512, 512)
FACTORS = ((1, 1, 1, 1), (10, 1, 1, 1), (1, 1, 5, 2))


def _scaled(x: Tensor, factor: float) -> list[int]:
    return [int(side * factor) for side in x.shape[2:]]


# Each takes the values and a photo of their size.
OPS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "a copy, for comparison": lambda x, _: x * 1,
    "`resize_bilinear`": lambda x, _: tg.resize_bilinear(x, _scaled(x, 1.5)),
    "`resize_nearest_neighbor`": lambda x, _: tg.resize_nearest_neighbor(x, _scaled(x, 1.5)),
    "`resize`, lanczos3": lambda x, _: tg.resize(x, _scaled(x, 0.4), "lanczos3", antialias=True),
    "`conv2d`, depthwise": lambda x, _: tg.conv2d(x, x.new_ones(21, 1, 3, 3), padding="SAME"),
    "`conv2d`, dense": lambda x, _: tg.conv2d(x, x.new_ones(32, 21, 3, 3), None, 2, "SAME"),
    "`max_pool2d`": lambda x, _: tg.max_pool2d(x, 3, 2, "SAME"),
    "`avg_pool2d`": lambda x, _: tg.avg_pool2d(x, 3, 2, "SAME"),
    "`sliced`": lambda x, _: tg.sliced(x)[..., ::2, ::-1],
    "`bilateral_filter`": lambda x, photo: tg.bilateral_filter(x, photo, 80, 13),
    "`dense_crf`": tg.dense_crf,
}


def measure(name: str, factors: tuple[int, ...], device: torch.device) -> tuple[float, int]:
    """Return the seconds and the peak bytes of forward plus backward."""
    x = noise([n * k for n, k in zip(SHAPE, factors, strict=True)], device, torch.float32)
    op = partial(OPS[name], x, guide("astronaut").to(device).repeat(factors))
    upstream = torch.randn_like(op())

    def task() -> object:
        return torch.autograd.grad(op(), x, upstream)

    return wall_times([task], device, rounds=5)[0], peak_bytes(task, device)


def row(name: str, device: torch.device) -> list[str]:
    (seconds, size), *larger = (measure(name, factors, device) for factors in FACTORS)
    ratios = [f"{time / seconds:.1f} / {peak / size:.1f}" for time, peak in larger]
    return [name, milliseconds(seconds), f"{size / 2**20:.0f}", *ratios]


def extra_tables(device: torch.device) -> list[str]:
    header = ["op", "ms", "peak MiB", "ten times the images", "ten times the pixels"]
    rows = [row(name, device) for name in each(OPS, "growth")]
    return [
        f"Forward plus backward on float32 {list(SHAPE)}. The last two columns are how many times "
        "the time / the memory grow.\n\n" + markdown(header, rows)
    ]
