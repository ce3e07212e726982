"""Running out of memory, and running for a long time."""

import os
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from ..checks import assert_same, both_ways, run_python
from ..every_family import EveryFamily
from ..samples import SAMPLES

pytestmark = pytest.mark.skipif(
    "libasan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer manages memory itself"
)


def process_bytes(kind):
    pages = Path("/proc/self/statm").read_text().split()
    return int(pages[["mapped", "resident"].index(kind)]) * resource.getpagesize()


@contextmanager
def only_spare(spare, device):
    """Let the process take just this many more bytes from the system."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare) / total)
    else:
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (process_bytes("mapped") + spare, limits[1]))
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_per_process_memory_fraction(1.0)
        else:
            resource.setrlimit(resource.RLIMIT_AS, limits)


def run_out_of_memory(device):
    """Give each op more and more room, so that it fails at one allocation after another."""
    # This process has no fixtures, and the bits are compared.
    torch.backends.cudnn.deterministic = True
    for sample in SAMPLES:
        module = sample.module.to(device)
        inputs = [x.to(device) for x in sample.make(2, 200, 200)]
        expected = both_ways(module, inputs)
        upstream = torch.ones_like(expected[0])
        failures = 0
        while True:
            try:
                with only_spare(int(2**18 * 1.6**failures), device):
                    both_ways(module, inputs, upstream)
                break
            except (MemoryError, RuntimeError):
                failures += 1
                assert failures < 20, sample.name
        assert failures > 0, sample.name
        assert_same(both_ways(module, inputs), expected)


def test_the_call_after_running_out_of_memory_works(device):
    # Freed memory goes back to the system at once, or the heap's spare room would hide the limit.
    run = run_python(
        "-c",
        f"import torch, {__name__} as tests; tests.run_out_of_memory(torch.device('{device}'))",
        env=os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"},
        cwd=Path(__file__).parents[2],
    )
    assert run.returncode == 0, run.stderr[-3000:]


def test_memory_stays_flat_over_10000_steps(device):
    model, x = EveryFamily().to(device), torch.randn(1, 3, 4, 4, device=device)

    def used_after(steps):
        for _ in range(steps):
            model(x).square().sum().backward()
        on_gpu = torch.cuda.memory_allocated() if device.type == "cuda" else 0
        return process_bytes("resident") + on_gpu

    warm = used_after(200)
    assert used_after(10_000) - warm < 10_000 * 32  # less than the smallest block a step could leak
