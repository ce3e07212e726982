"""StridedSlice, its gradient and `sliced`."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import torch_gradops as tg

from .. import recorded, torchscript
from ..checks import assert_same, both_ways
from ..reference.slice import positions, take

kernels = pytest.mark.kernels


@kernels
@pytest.mark.parametrize(
    ("shape", "entries", "masks", "dy", "expected"),
    [
        ([], ([], [], []), {}, 0.5, 0.5),
        ([3], ([0], [0], [1]), {}, [], [0, 0, 0]),
        ([3, 0], ([1, 0], [3, 0], [1, 1]), {}, [[], []], [[], [], []]),
        ([3, 3], ([1, 1], [3, 3], [1, 1]), {}, [[5, 6], [8, 9]], [[0, 0, 0], [0, 5, 6], [0, 8, 9]]),
        (
            [3, 3],
            ([0, 2], [2, 0], [1, -1]),
            {},
            [[1, 2], [3, 4]],
            [[0, 2, 1], [0, 4, 3], [0, 0, 0]],
        ),
        ([3, 3], ([2, 2], [0, 1], [-1, -2]), {}, [[1], [2]], [[0, 0, 0], [0, 0, 2], [0, 0, 1]]),
        (
            [3, 1, 3],
            ([0, 0, 0, 2], [0, 3, 1, -4], [1, 2, 1, -3]),
            {"new_axis_mask": 1, "shrink_axis_mask": 4},
            [[[1], [2]]],
            [[[0, 0, 1]], [[0, 0, 0]], [[0, 0, 2]]],
        ),
        (
            [4, 4],
            ([0, 0, 0, 1, 0], [0, 3, 0, 4, 0], [1, 2, 1, 2, 1]),
            {"new_axis_mask": 21},
            [[[[[1], [2]]], [[[3], [4]]]]],
            [[0, 1, 0, 2], [0, 0, 0, 0], [0, 3, 0, 4], [0, 0, 0, 0]],
        ),
    ],
)
def test_known_gradients(shape, entries, masks, dy, expected, device):
    dy = torch.tensor(dy, dtype=torch.float32, device=device)
    assert tg.strided_slice_grad(shape, *entries, dy, **masks).tolist() == expected


def test_what_converters_get_wrong(device):
    x = torch.arange(27, device=device).view(3, 3, 3)
    assert_same(tg.strided_slice(x, [-1], [0], shrink_axis_mask=1), x[2])
    assert_same(tg.strided_slice(x, [0], [1], new_axis_mask=7), x[None])


@kernels
@pytest.mark.parametrize("case", recorded.load("strided_slice"))
def test_recorded_from_tensorflow(case, device):
    op, arrays = partial(tg.strided_slice, **case["attrs"]), recorded.arrays_on(device, case)
    if case.get("error"):
        with pytest.raises((ValueError, IndexError), match="strided_slice"):
            op(arrays["input"])
    else:
        assert_same(
            both_ways(op, [arrays["input"]], arrays["grad_output"]),
            [arrays["output"], arrays["grad_input"]],
        )


@pytest.mark.parametrize("begin", [-(2**63), -(2**62) - 1, 2, 2**63 - 1])
@pytest.mark.parametrize("end", [-(2**63), 2**63 - 1])
@pytest.mark.parametrize("step", [-(2**63), -1, 1, 2**63 - 1])
def test_int64_limits_clamp_as_in_python(begin, end, step, device):
    x = torch.arange(1.0, 6, device=device)
    expected = both_ways(lambda x: take(x, slice(begin, end, step)), [x])
    for form in (list, torch.tensor):
        entries = [form([value]) for value in (begin, end, step)]
        assert_same(
            both_ways(lambda x, entries=entries: tg.strided_slice(x, *entries), [x]), expected
        )
    assert_same(
        tg.sliced(x)[begin * 4 : end * 4 : step],
        x.new_tensor(x.tolist()[begin * 4 : end * 4 : step]),
    )


def random_index(rng, shape):
    def item(n):
        if rng.random() < 0.12:
            return rng.randrange(-n, n)
        low, high = rng.choice([None, rng.randint(0, n // 3)]), rng.choice([None, -1, n + 2])
        step = rng.choice([None, None, 1, 2, 3, 9, -1, -1, -2])
        return slice(high, low, step) if step and step < 0 else slice(low, high, step)

    items = [item(n) for n in shape]
    if rng.random() < 0.5:
        first = rng.randint(0, len(items))
        items[first : rng.randint(first, len(items))] = [...]
    if rng.random() < 0.3:
        items.insert(rng.randint(0, len(items)), None)
    return tuple(items)


@kernels
@pytest.mark.seeds(300)
def test_sliced_equals_numpy(seed, device):
    rng = random.Random(seed)
    rank = rng.choice([0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 9])
    shape = [rng.choice([1, 2, 3, 3, 4, 8] if rank < 9 else [1, 2, 3]) for _ in range(rank)]
    if 0 < rank < 9:
        shape[rng.randrange(rank)] = rng.choice([33, 400, max(120000 // int(np.prod(shape)), 1)])
    dtype = rng.choice([torch.uint8, torch.int16, torch.float32, torch.int64, torch.complex128])
    order = rng.sample(range(rank), rank) if rng.random() < 0.3 else list(range(rank))
    x = (
        torch.randint(1, 250, [shape[i] for i in order])
        .to(device, dtype)
        .permute(np.argsort(order).tolist())
    )
    index = random_index(rng, shape)
    result = tg.sliced(x)[index]
    assert_same(result, take(x, index))

    with RecordEntries() as recorder:
        tg.sliced(x)[index]
    expected = torch.zeros(x.numel(), dtype=dtype, device=device)
    expected[positions(shape, index).flatten()] = result.flatten()
    assert_same(
        torch.ops.torch_gradops.strided_slice_grad(result, shape, *recorder.entries),
        expected.view(shape),
    )


class RecordEntries(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.entries = args[1:]
        return func(*args, **(kwargs or {}))


def test_sliced_compiles_whole_and_traces(device):
    def op(x):
        return tg.sliced(x)[..., x.shape[1] - 2 :: -2, None, 2]

    compiled = torch.compile(op, backend="aot_eager", fullgraph=True, dynamic=True)
    traced = torchscript.trace(op, torch.randn(2, 5, 4, device=device))
    for shape in ((2, 7, 4), (3, 12, 5)):
        x = torch.randn(shape, device=device)
        assert_same(both_ways(compiled, [x]), both_ways(op, [x]))
        assert_same(traced(x), take(x, np.s_[..., -2::-2, None, 2]))


class RunTimeEntries(nn.Module):
    def forward(self, x, end, strides):
        part = tg.strided_slice(x, [0, 4], end, strides, begin_mask=1)
        return tg.strided_slice_grad(x.shape, [0, 4], end, strides, 2 * part, begin_mask=1), part


CONVERTERS = {
    "script": lambda module, _: torchscript.script(module),
    "trace": torchscript.trace,
    "compile": lambda module, _: torch.compile(module, fullgraph=True),
    "export": lambda module, example: torch.export.export(module, example).module(),
}


@pytest.mark.parametrize("converter", CONVERTERS)
def test_entries_may_be_known_only_at_run_time(converter, device):
    x = torch.randn(6, 9, device=device, requires_grad=True)

    def arguments(end, strides):
        return x, *torch.tensor([end, strides], dtype=torch.int32, device=device)

    converted = CONVERTERS[converter](RunTimeEntries(), arguments([3, 8], [1, 1]))
    for entries in (([3, 8], [1, 1]), ([-1, 100], [2, 3]), ([1, -8], [-1, -2]), ([0, 5], [1, 1])):
        results = [module(*arguments(*entries)) for module in (converted, RunTimeEntries())]
        assert_same(*results)
        assert_same(*(torch.autograd.grad(whole.sum() + part.sum(), x) for whole, part in results))


def test_channels_last_needs_no_conversion(device):
    convolution = nn.Conv2d(4, 8, 3).to(device, memory_format=torch.channels_last)
    x = torch.randn(2, 4, 12, 12, device=device).contiguous(memory_format=torch.channels_last)
    features, end = convolution(x), torch.tensor([2, 6, -1, 0], device=device)
    upstream = torch.ones(2, 6, 8, 9, device=device)
    with torch.profiler.profile() as profiler:
        part = tg.strided_slice(features, [0, 0, 1, -1], end, [1, 1, 1, -1])
        (grad,) = torch.autograd.grad(part, features, upstream)
        again = tg.strided_slice_grad(features.shape, [0, 0, 1, -1], end, [1, 1, 1, -1], part)
    names = {event.name for event in profiler.events()}
    assert not names & {"aten::contiguous", "aten::clone", "aten::zero_", "aten::fill_"}
    assert all(t.is_contiguous(memory_format=torch.channels_last) for t in (part, grad, again))


@pytest.mark.large
def test_past_2_to_the_31_elements(device):
    x = (
        torch.randint(256, (70000, 1, 1), dtype=torch.uint8, device=device)
        .expand(-1, 2, 16400)
        .contiguous()
    )
    x[-1, 1, -2] += 1
    entries = ([0, 0, 0], [0, 0, 0], [-1, 1, -1])
    flipped = tg.strided_slice(x, *entries, 7, 7)
    assert flipped.numel() > 2**31
    assert_same(flipped[:2], x[-2:].flip(0, 2))
    assert torch.equal(tg.strided_slice_grad(x.shape, *entries, flipped, 7, 7), x)


@pytest.mark.large
@pytest.mark.parametrize("axis", range(4))
def test_axes_past_65535(axis, device):
    x = torch.randn([140000 if i == axis else 3 for i in range(4)], device=device)
    index = np.s_[::-1, 1:, ::2, ::-2]
    assert_same(
        both_ways(lambda x: tg.sliced(x)[index], [x]), both_ways(lambda x: take(x, index), [x])
    )
