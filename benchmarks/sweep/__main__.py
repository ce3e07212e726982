"""Time random calls, forward plus backward, beside the best alternative. List the worst first."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.jit._trace import trace
from tqdm import tqdm

from ..case import Op
from ..measure import median_times
from ..report import hardware
from .draws import FAMILIES, Dice, Draw
from .timings import SLOWER, Timing, summary, worst

INTERFACES: dict[str, Callable[[Op, list[Tensor]], Op]] = {
    "eager": lambda op, _: op,
    "torchscript": lambda op, inputs: trace(op, inputs, check_trace=False),
    "compile": lambda op, _: torch.compile(op),
}


def both_ways(op: Op, inputs: list[Tensor], leaves: list[Tensor], upstream: Tensor) -> object:
    return torch.autograd.grad(op(*inputs), leaves, upstream) if leaves else op(*inputs)


def measure(draw: Draw, interface: str, device: torch.device) -> list[float]:
    torch.compiler.reset()
    upstream = torch.randn_like(draw.ours(*draw.inputs))
    leaves = [tensor for tensor in draw.inputs + draw.held if tensor.requires_grad]
    stock_interface = "eager" if interface == "torchscript" and not draw.stock_traces else interface
    tasks = [
        partial(both_ways, INTERFACES[via](op, draw.inputs), draw.inputs, leaves, upstream)
        for op, via in ((draw.ours, interface), (draw.stock, stock_interface))
        if op is not None
    ]
    tasks += [draw.outside] if draw.outside else []
    ours, rival = median_times(tasks, device, rounds=3)
    # The first calls may still be growing the heap, so a loss is timed again, for longer.
    return median_times(tasks, device, rounds=9) if rival / ours < SLOWER else [ours, rival]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), help=" ".join(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=50, help="per family")
    parser.add_argument("--worst", type=int, default=15, help="how many cases to list")
    parser.add_argument("--huge", action="store_true", help="images of 4 to 40 million elements")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--via", choices=INTERFACES, default="eager", help="for both sides")
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    warnings.simplefilter("ignore")  # the tracer's, about sizes that never change here
    timings = []
    # The lattice's rival would take minutes on a huge input.
    families = [f for f in options.families if not (options.huge and f in ("lattice", "crf"))]
    numbered = [*product(families, range(options.cases))]
    for family, number in tqdm(numbered, leave=False, disable=None):
        dice = Dice(f"{options.seed} {family} {number}", options.device, options.huge)
        draw = FAMILIES[family](dice)
        times = measure(draw, options.via, options.device)
        timings.append(Timing(draw.op, f"{draw.name}, {dice}", *times))
    print(f"{hardware(options.device)}. Seed {options.seed}, through {options.via}.\n")
    print(summary(timings), worst(timings, options.worst), sep="\n")


if __name__ == "__main__":
    main()
