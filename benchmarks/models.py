"""Whole training steps with and without `accelerate`, and where the rest of each step goes."""

import re
from collections import Counter
from functools import partial
from itertools import product
from statistics import geometric_mean

import torch
from torch import Tensor, nn
from torch.autograd.profiler_util import FunctionEvent
from torch.profiler import profile

from .case import LAYOUTS
from .measure import Task, each, switched, wall_times
from .networks import NETWORKS, outputs_of
from .report import markdown, milliseconds

# An operator belongs to the first kind that its name matches, and so does all that it calls.
KINDS = {
    "our kernels": r"torch_gradops::",
    "PyTorch's convolutions": r"aten::_?convolution",
    "matrix products, attention": r"aten::\w*(mm|matmul|attention\w*)$",
    "normalisation": r"aten::\w*_norm",
}
REST = "elementwise, copies and the rest"


def step(model: nn.Module, x: Tensor, deterministic: bool = False) -> None:
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    model.zero_grad()
    with torch.autocast("cuda", torch.bfloat16, enabled=x.is_cuda):
        outputs = outputs_of(model, x)
    sum(part.sum() for part in outputs).backward()
    torch.use_deterministic_algorithms(False)


def kind_of(event: FunctionEvent | None) -> str:
    """Go by the innermost caller that has a kind."""
    if event is None:
        return REST
    # A backward call that we take may still leave one of its gradients to PyTorch.
    if event.name == "torch_gradops::convolution_backward":
        return "PyTorch's convolutions"
    kinds = (kind for kind, pattern in KINDS.items() if re.match(pattern, event.name))
    return next(kinds, None) or kind_of(event.cpu_parent)


def shares(task: Task, device: torch.device) -> list[str]:
    with profile() as profiler:
        task()
    times: Counter[str] = Counter()
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CPU:
            on_gpu = device.type == "cuda"
            times[kind_of(event)] += (
                event.self_device_time_total if on_gpu else event.self_cpu_time_total
            )
    return [f"{times[kind] / times.total():.0%}" for kind in (*KINDS, REST)]


def extra_tables(device: torch.device) -> list[str]:
    rows, breakdown, gains = [], [], []
    for name, layout in each(product(NETWORKS, LAYOUTS), "models", " ".join):
        shape, memory_format = NETWORKS[name].input_shape(device), LAYOUTS[layout]
        model = NETWORKS[name].make().to(device, memory_format=memory_format)
        x = torch.randn(shape, device=device).contiguous(memory_format=memory_format)
        cells = [name, "x".join(map(str, shape)), layout]
        for deterministic in (False, True) if device.type == "cuda" else (False,):
            task = partial(step, model, x, deterministic)
            before, after = wall_times([switched(task, False), switched(task, True)], device)
            cells += [milliseconds(before), f"{milliseconds(after)} ({before / after:.2f}x)"]
            gains += [] if deterministic else [before / after]
        rows.append(cells)
        breakdown.append([name, layout, *shares(switched(partial(step, model, x), True), device)])
    header = ["model", "input", "layout", "stock", "accelerated"]
    header += ["stock, deterministic", "accelerated, deterministic"] * (device.type == "cuda")
    precision = "bfloat16 autocast" if device.type == "cuda" else "float32"
    return [
        f"Milliseconds for forward plus backward of the summed output, {precision}. Geometric mean "
        f"of the speed: {geometric_mean(gains):.2f}x stock in the same layout.\n\n"
        + markdown(header, rows),
        "## Where an accelerated step goes\n\nShares of one step, by `torch.profiler`.\n\n"
        + markdown(["model", "layout", *KINDS, REST], breakdown),
    ]
