"""Time random calls beside stock PyTorch, and list the worst first.

Run `python -m benchmarks.sweep`.
"""

import argparse
import math
import random
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

import torch_gradops as tg

from .case import LAYOUTS, Case, noise, short_name
from .measure import median_times
from .report import hardware, markdown, milliseconds
from .slice import pair as slice_pair

MOST_ELEMENTS = 4_000_000
DTYPES = (torch.float32, torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64)
Make = Callable[..., Tensor]


def log_uniform(rng: random.Random, most: float) -> int:
    return int((most + 1) ** rng.random())


def image_shape(rng: random.Random, least_side: int = 1) -> list[int]:
    while True:
        sides = [least_side - 1 + log_uniform(rng, 1500) for _ in range(2)]
        shape = [log_uniform(rng, 16), log_uniform(rng, 512), *sides]
        if math.prod(shape) <= MOST_ELEMENTS:
            return shape


def resize_case(rng: random.Random, make: Make) -> Case:
    shape, size = image_shape(rng), [MOST_ELEMENTS] * 2
    while math.prod(shape[:2] + size) > MOST_ELEMENTS:
        size = [max(round(side * 12 ** rng.uniform(-1, 1)), 1) for side in shape[2:]]
    mode = rng.choice(["nearest", "nearest-exact", "bilinear", "bilinear", "bicubic", "area"])
    options = {"size": size, "mode": mode}
    ops = (partial(op, **options) for op in (tg.interpolate, F.interpolate))
    return Case("interpolate", f"{shape} to {size}, {mode}", lambda: [make(shape)], *ops)


def slice_case(rng: random.Random, make: Make) -> Case:
    shape = image_shape(rng)
    choices = [slice(None), slice(None), slice(None, None, -1), slice(None, None, 2)]
    index = tuple(rng.choice([*choices, slice(side // 8, side - side // 8)]) for side in shape)
    text = ", ".join(":".join(str(v or "") for v in (i.start, i.stop, i.step)) for i in index)
    return Case("slice", f"{shape}[{text}]", lambda: [make(shape)], *slice_pair(index))


def conv_case(rng: random.Random, make: Make) -> Case:
    kind, kernel, stride = (
        rng.choice(["depthwise", "stem", "dense"]),
        rng.choice([1, 3, 3, 5, 7]),
        rng.choice([1, 1, 2]),
    )
    while True:
        shape = image_shape(rng)
        shape[1] = rng.choice([1, 3]) if kind == "stem" else shape[1]
        groups, filters = (
            (shape[1], shape[1]) if kind == "depthwise" else (1, log_uniform(rng, 256))
        )
        filter_shape, pixels = (
            [filters, shape[1] // groups, kernel, kernel],
            math.prod(shape) // shape[1],
        )
        if pixels * math.prod(filter_shape) < 2e8 and pixels * filters <= MOST_ELEMENTS:
            break
    pads = [0] * 4 + [kernel // 2] * 4
    return Case(
        f"conv2d, {kind}",
        f"{shape} with {filter_shape}, stride {stride}",
        lambda: [make(shape), make(filter_shape)],
        lambda x, w: tg.conv2d(x, w, None, stride, "EXPLICIT", pads),
        lambda x, w: F.conv2d(x, w, None, stride, kernel // 2, 1, groups),
    )


def pool_case(rng: random.Random, make: Make) -> Case:
    shape, name = image_shape(rng, 3), rng.choice(["max_pool2d", "avg_pool2d"])
    window = rng.choice([2, 3]), rng.choice([1, 2])
    ours, stock = (
        (lambda x: getattr(tg, name)(x, *window, "VALID")),
        (lambda x: getattr(F, name)(x, *window)),
    )
    return Case(
        "pooling",
        f"{name} of {shape}, window and stride {window}",
        lambda: [make(shape)],
        ours,
        stock,
    )


FAMILIES = {"resize": resize_case, "slice": slice_case, "conv": conv_case, "pool": pool_case}


def both_ways(op: Callable[..., Tensor], inputs: list[Tensor], upstream: Tensor) -> object:
    return torch.autograd.grad(op(*inputs), inputs, upstream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=50, help="per family")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--compile", action="store_true", help="both sides, with torch.compile")
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    results = []
    for family, number in tqdm(
        [(f, n) for f in options.families for n in range(options.cases)], leave=False, disable=None
    ):
        rng = random.Random(f"{options.seed} {family} {number}")
        dtype, layout = rng.choice(DTYPES), rng.choice(list(LAYOUTS))
        case = FAMILIES[family](
            rng, partial(noise, device=options.device, dtype=dtype, layout=layout)
        )
        ops, inputs = [case.ours, case.eager], case.inputs()
        if options.compile:
            torch.compiler.reset()
            ops = [torch.compile(op) for op in ops]
        upstream = torch.randn_like(case.eager(*inputs))
        ours, stock = median_times(
            [partial(both_ways, op, inputs, upstream) for op in ops], options.device, rounds=3
        )
        results.append(
            (stock / ours, case.group, f"{case.name}, {short_name(dtype)}, {layout}", ours, stock)
        )

    groups = {
        group: [r[0] for r in results if r[1] == group] for group in sorted({r[1] for r in results})
    }
    print(f"{hardware(options.device)}. Forward plus backward.\n")
    summary = (
        [
            group,
            str(len(r)),
            f"{geometric_mean(r):.1f}x",
            f"{min(r):.2f}x",
            str(sum(x < 1 / 1.1 for x in r)),
        ]
        for group, r in groups.items()
    )
    print(markdown(["op", "cases", "mean speed", "worst", "over 10% slower"], summary))
    worst = (
        [f"{ratio:.2f}x", group, name, *map(milliseconds, times)]
        for ratio, group, name, *times in sorted(results)[:25]
    )
    print(markdown(["speed", "op", "case", "ours, ms", "stock, ms"], worst))


if __name__ == "__main__":
    main()
