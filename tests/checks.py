"""Comparisons that several test files use."""

import subprocess
import sys
from contextlib import contextmanager

import torch

import torch_gradops as tg

# The largest error allowed, as a share of the largest expected value. The 16-bit figures leave
# room for one rounding of the result, and none for sums in 16 bits.
TOLERANCE = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}
FLOATS = list(TOLERANCE)


def assert_near(actual, expected, dtype=None, slack=0):
    expected = expected.detach().cpu().double()
    finite = expected[expected.isfinite()]
    scale = float(finite.abs().max()) if finite.numel() else 0.0
    torch.testing.assert_close(
        actual.detach().cpu().double(),
        expected,
        rtol=0,
        atol=(TOLERANCE[dtype or actual.dtype] + slack) * scale,
        equal_nan=True,
    )


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


def is_dense(tensor):
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.is_contiguous() or (
        tensor.dim() in formats and tensor.is_contiguous(memory_format=formats[tensor.dim()])
    )


def offset_by_one(x):
    return x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x)


def reversed_strides(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


LAYOUTS = {
    "channels_last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 1 else x,
    "permuted": reversed_strides,
    "expanded": lambda x: x[:1].expand_as(x) if x.dim() else x,
    "gapped": lambda x: torch.stack([x, x], -1)[..., 1],
    "unaligned": offset_by_one,
}


def log_uniform(rng, most):
    return int((most + 1) ** rng.random())


def both_ways(op, inputs, upstream=None):
    """Return the result and the gradients of all floating inputs, under a seeded upstream."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    result = op(*inputs)
    if upstream is None:
        noise = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
        upstream = noise.bfloat16().to(result)  # exact in every type
    leaves = [x for x in inputs if x.requires_grad]
    return [result.detach(), *torch.autograd.grad(result, leaves, upstream)]


def assert_matches_reference(op, reference, inputs):
    exact = [x.cpu().double() if x.is_floating_point() else x.cpu() for x in inputs]
    for actual, expected in zip(both_ways(op, inputs), both_ways(reference, exact), strict=True):
        assert_near(actual, expected)


@contextmanager
def thread_count(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def acceleration(enabled):
    tg.accelerate(enabled=enabled)
    try:
        yield
    finally:
        tg.accelerate(enabled=False)


def events(task):
    """Return the names that `torch.profiler` shows for a task."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        task()
    return {event.name for event in profiler.events()}


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
