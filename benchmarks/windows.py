"""Windows over signals and volumes, against PyTorch in its better layout, and a 3-D network."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

import torch
import torch.nn.functional as F

import torch_gradops as tg

from .case import LAYOUTS, Op, noise
from .measure import compare, each, switched, wall_times
from .mednext import MedNeXt
from .models import KINDS, REST, shares, step
from .report import markdown, milliseconds


@dataclass
class Row:
    group: str
    name: str
    shapes: list[tuple[int, ...]]
    ours: Op
    eager: Op


def convolution(
    group: str,
    shape: tuple[int, ...],
    taps: int,
    stride: int | tuple[int, ...] = 1,
    filters: int = 0,
) -> Row:
    """With no `filters`, the layer is depthwise. An even window is causal."""
    rank, causal = len(shape) - 2, taps % 2 == 0
    weights = (filters, shape[1], *[taps] * rank) if filters else (shape[1], 1, *[taps] * rank)
    ours = partial(getattr(tg, f"conv{rank}d"), strides=stride)
    stock = partial(getattr(F, f"conv{rank}d"), stride=stride, groups=shape[1] // weights[1])
    name = f"{taps} taps{', causal' * causal}, stride {stride}" + f", {filters} filters" * (
        filters > 0
    )
    if causal:
        return Row(
            group,
            name,
            [shape, weights],
            partial(ours, padding="CAUSAL"),
            lambda x, w: stock(x, w, padding=taps - 1)[..., : shape[2]],
        )
    ours = partial(ours, padding="EXPLICIT", explicit_paddings=[0] * 4 + [taps // 2] * 2 * rank)
    return Row(group, name, [shape, weights], ours, partial(stock, padding=taps // 2))


def pool(kind: str, shape: tuple[int, ...], taps: int, stride: int) -> Row:
    rank = len(shape) - 2
    options = {"count_include_pad": False} if kind == "Avg" else {}
    ours, stock = (
        getattr(home, f"{kind}Pool{rank}d")(taps, stride, (taps - 1) // 2, **options)
        for home in (tg.nn, torch.nn)
    )
    group = "long 2-D pools" if rank == 2 else "pooling"
    return Row(group, f"{kind.lower()}, {taps} taps, stride {stride}", [shape], ours, stock)


depthwise, stem = partial(convolution, "depthwise"), partial(convolution, "3-D stems")
ROWS = [
    depthwise((1, 32, 48, 48, 48), 3),
    depthwise((1, 64, 24, 24, 24), 5),
    depthwise((1, 108, 13, 40, 40), 3, (1, 2, 2)),
    depthwise((2, 48, 20, 28, 28), 7),
    depthwise((2, 256, 8, 8, 8), 3),
    depthwise((8, 256, 1000), 31),
    depthwise((4, 768, 1024), 4),
    depthwise((16, 80, 3000), 5, 2),
    stem((1, 1, 64, 64, 64), 3, filters=32),
    stem((2, 4, 40, 48, 48), 3, filters=24),
    stem((1, 3, 16, 112, 112), 7, 2, filters=64),
    pool("Max", (1, 64, 16, 56, 56), 3, 2),
    pool("Avg", (1, 32, 64, 64, 64), 2, 2),
    pool("Max", (2, 16, 48, 64, 64), 2, 2),
    pool("Avg", (2, 48, 16, 28, 28), 3, 1),
    pool("Max", (16, 128, 4000), 3, 2),
    pool("Avg", (8, 64, 8000), 9, 4),
    *(pool("Max", (1, 8, 512, 512), taps, 1) for taps in (15, 31, 63)),
]


def times(row: Row, device: torch.device) -> tuple[list[float], list[float], float]:
    """Return our time and PyTorch's in each layout, and the memory floor."""
    results = []
    for layout in LAYOUTS:
        inputs = [noise(row.shapes[0], device, torch.float32, layout)]
        inputs += [noise(shape, device, torch.float32) for shape in row.shapes[1:]]
        results.append(compare({"ours": row.ours, "eager": row.eager}, inputs))
    ours, eager, floor = (
        [result[name].forward + result[name].backward for result in results]
        for name in ("ours", "eager", "floor")
    )
    return ours, eager, min(floor)


def layer_tables(device: torch.device) -> list[str]:
    lines, gains = [], defaultdict(list)
    for row in each(ROWS, "windows", lambda row: f"{row.group} {row.name}"):
        ours, eager, floor = times(row, device)
        gains[row.group].append([min(eager) / time for time in ours])
        cells = [f"{milliseconds(time)} ({min(eager) / time:.1f}x)" for time in ours]
        shape = "x".join(map(str, row.shapes[0]))
        lines.append(
            [row.group, row.name, shape, *map(milliseconds, eager), *cells, milliseconds(floor)]
        )
    sides = [
        f"{who}, {layout}" for who in ("PyTorch", "ours") for layout in ("planar", "channels last")
    ]
    means = [
        [group, *(f"{geometric_mean(column):.1f}x" for column in zip(*rows, strict=True))]
        for group, rows in gains.items()
    ]
    return [
        "Milliseconds for forward plus backward in float32. Each ratio is against PyTorch's better "
        "layout.\n\n" + markdown(["group", "layer", "input", *sides, "floor"], lines),
        markdown(["geometric mean", *sides[2:]], means),
    ]


def network_table(device: torch.device) -> str:
    side, lines = 64 if device.type == "cpu" else 128, []
    layouts = {"planar": torch.contiguous_format, "channels last": torch.channels_last_3d}
    for name in each(layouts, "MedNeXt-S", lambda name: f"MedNeXt {name}"):
        model = MedNeXt().to(device, memory_format=layouts[name])
        x = torch.randn(1, 1, side, side, side, device=device).to(memory_format=layouts[name])
        task = partial(step, model, x)
        before, after = wall_times([switched(task, False), switched(task, True)], device)
        cells = [milliseconds(before), f"{milliseconds(after)} ({before / after:.2f}x)"]
        lines.append([name, *cells, *shares(switched(task, True), device)])
    return (
        f"## A training step\n\nA MedNeXt-S-like network on one volume of side {side}, forward "
        "plus backward, in milliseconds. The shares are of the accelerated step.\n\n"
        + markdown(["layout", "stock", "accelerated", *KINDS, REST], lines)
    )


def extra_tables(device: torch.device) -> list[str]:
    return [*layer_tables(device), network_table(device)]
