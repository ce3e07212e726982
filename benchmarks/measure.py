"""Times and peak memory, on the CPU and on CUDA."""

import math
import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import TypeVar

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile
from tqdm import tqdm

from .case import Op

Task = Callable[[], object]
Item = TypeVar("Item")


@dataclass
class Settings:
    only: str = ""  # a regular expression that picks rows
    deadline: float = math.inf  # after which no row starts
    quick: bool = False  # a first look, with fewer and shorter rounds


SETTINGS = Settings()


def each(items: Iterable[Item], title: str, label: Callable[[Item], str] = str) -> Iterator[Item]:
    """Yield the rows that were asked for, while there is time."""
    chosen = [item for item in items if re.search(SETTINGS.only, label(item))]
    for done, item in enumerate(tqdm(chosen, title, leave=False, disable=None)):
        if done > 0 and time.monotonic() > SETTINGS.deadline:
            print(f"{title}: out of time after {done} of {len(chosen)} rows.\n")
            return
        yield item


def _rounds(usual: int) -> range:
    return range(2 if SETTINGS.quick else usual)


@dataclass
class Result:
    forward: float  # seconds
    backward: float
    peak_bytes: int = 0

    @property
    def total(self) -> float:
        return self.forward + self.backward


@cache
def _cache_flusher(device: torch.device) -> Tensor:
    return torch.empty(256 << 20, dtype=torch.uint8, device=device)


def _time_once(task: Task, device: torch.device) -> float:
    if device.type == "cpu":
        start = time.perf_counter()
        task()
        return time.perf_counter() - start
    # The launches queue behind a spin, so the events leave out Python's time.
    begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    _cache_flusher(device).zero_()
    torch.cuda._sleep(2_000_000)
    begin.record()
    task()
    end.record()
    end.synchronize()
    return begin.elapsed_time(end) / 1e3


def median_times(tasks: Sequence[Task], device: torch.device, rounds: int = 5) -> list[float]:
    """Time the tasks in turns, so that a busy spell of the machine slows all of them alike."""
    samples: list[list[float]] = [[] for _ in tasks]
    for _ in _rounds(rounds):
        for task, times in zip(tasks, samples, strict=True):
            task()
            deadline = time.perf_counter() + (0.004 if SETTINGS.quick else 0.02)
            times.append(_time_once(task, device))
            while time.perf_counter() < deadline:
                times.append(_time_once(task, device))
    return [statistics.median(times) for times in samples]


def wall_times(tasks: Sequence[Task], device: torch.device, rounds: int = 7) -> list[float]:
    """Time long tasks by the clock, which includes their waits for the host.

    Each is timed on the second of two calls, as in a loop over many inputs.
    """

    def finish(task: Task) -> float:
        task()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    samples: list[list[float]] = [[] for _ in tasks]
    for _ in _rounds(rounds):
        for task, times in zip(tasks, samples, strict=True):
            start = finish(task)
            times.append(finish(task) - start)
    return [statistics.median(times) for times in samples]


def switched(task: Task, enabled: bool) -> Task:
    """Make a task run with `accelerate` on or off, so that the two can take turns."""
    switch = torch.ops.torch_gradops._accelerate.default  # less the set-up for `torch.compile`

    def run() -> None:
        switch(enabled)
        task()
        switch(False)

    return run


def peak_bytes(task: Task, device: torch.device) -> int:
    """Return the most memory that PyTorch's allocator holds for the task at one time."""
    if device.type == "cuda":
        before = torch.cuda.memory_allocated(device)
        torch.cuda.reset_peak_memory_stats(device)
        task()
        return torch.cuda.max_memory_allocated(device) - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        task()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in events), initial=0))


def _traffic(read: Sequence[Tensor], written: Sequence[Tensor]) -> Task:
    """Make a task that only moves the bytes which any implementation must move."""
    sources = [torch.zeros(-(-tensor.nbytes // 4), device=tensor.device) for tensor in read]
    targets = [torch.empty(-(-tensor.nbytes // 4), device=tensor.device) for tensor in written]
    return lambda: ([s.sum() for s in sources], [t.fill_(1) for t in targets])


def compare(ops: dict[str, Op], inputs: Sequence[Tensor]) -> dict[str, Result]:
    """Time each op's forward and backward, and the memory floor of the first."""
    device = inputs[0].device
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    outputs = {name: op(*inputs) for name, op in ops.items()}
    upstream = torch.randn_like(next(iter(outputs.values())))

    def backward(output: Tensor) -> object:
        return torch.autograd.grad(output, leaves, upstream, retain_graph=True)

    tasks: list[Task] = []
    for name, op in ops.items():
        tasks += [lambda op=op: op(*inputs), lambda name=name: backward(outputs[name])]
    tasks += [_traffic(inputs, [upstream]), _traffic([upstream], leaves)]
    times = iter(median_times(tasks, device))
    results = {name: Result(next(times), next(times)) for name in [*ops, "floor"]}
    for name, op in ops.items():
        results[name].peak_bytes = peak_bytes(lambda op=op: backward(op(*inputs)), device)
    return results
