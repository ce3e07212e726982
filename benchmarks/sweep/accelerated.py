"""Time random calls of stock PyTorch with `accelerate` off and on, each pass apart."""

import argparse
import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

import torch_gradops as tg

from ..case import Op
from ..measure import Task, median_times, switched
from ..report import hardware
from . import draws
from .draws import Dice
from .timings import SLOWER, Timing, summary, worst

Call = tuple[str, str, Op, list[Tensor]]  # the kind, a description, the op and its inputs


def interpolate(dice: Dice) -> Call:
    draw = draws.interpolate(dice)
    return (
        draw.name.split(", ")[-1].replace("antialias", "antialiased"),
        draw.name,
        draw.stock,
        draw.inputs,
    )


def pool(dice: Dice) -> Call:
    kind, taps = dice.choice(["max", "avg"]), dice.choice([2, 2, 3, 3, 5, 9])
    stride, padding = dice.choice([1, 2, taps]), dice.choice([0, taps // 2])
    while min((shape := dice.shape())[2:]) < taps:
        pass
    op = partial(getattr(F, f"{kind}_pool2d"), kernel_size=taps, stride=stride, padding=padding)
    name = f"{shape}, window {taps}, stride {stride}, padding {padding}"
    return f"{kind} pooling", name, op, [dice.tensor(shape)]


def conv(dice: Dice) -> Call:
    kind = dice.choice(["depthwise", "stem", "dense", "dense", "transposed"])
    shape, filter_shape, stride = draws.convolution(dice, kind)
    groups = 1 if kind == "transposed" else shape[1] // filter_shape[1]
    function = F.conv_transpose2d if kind == "transposed" else F.conv2d
    op = partial(function, stride=stride, padding=filter_shape[2] // 2, groups=groups)
    name = f"{shape} with {filter_shape}, stride {stride}"
    return kind, name, op, [dice.tensor(shape), dice.tensor(filter_shape)]


FAMILIES = {"interpolate": interpolate, "pool": pool, "conv": conv}


def is_taken(task: Task) -> bool:
    tg.accelerated_calls(reset=True)
    switched(task, True)()
    return any(counts.ours for counts in tg.accelerated_calls().values())


def measure(task: Task, device: torch.device) -> list[float]:
    tasks = [switched(task, True), switched(task, False)]
    ours, stock = median_times(tasks, device, rounds=2)
    return median_times(tasks, device, rounds=5) if stock / ours < SLOWER else [ours, stock]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), help=" ".join(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=100, help="per family")
    parser.add_argument("--worst", type=int, default=15, help="how many cases to list")
    options = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    numbered = [(family, n) for family in options.families for n in range(options.cases)]
    timings, passes = [], 0
    for family, number in tqdm(numbered, leave=False, disable=None):
        dice = Dice(f"{options.seed} {family} {number}", device)
        kind, name, op, inputs = FAMILIES[family](dice)
        result = op(*inputs)
        backward = partial(torch.autograd.grad, result, inputs, torch.randn_like(result), True)
        for way, task in (("forward", partial(op, *inputs)), ("backward", backward)):
            passes += 1
            if is_taken(task):
                timings.append(Timing(f"{kind}, {way}", f"{name}, {dice}", *measure(task, device)))
    share = math.floor(100 * len(timings) / passes)
    print(f"{hardware(device)}. Seed {options.seed}. We took {share}% of {passes} passes.\n")
    print(summary(timings), worst(timings, options.worst), sep="\n")


if __name__ == "__main__":
    main()
