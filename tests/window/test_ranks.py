"""Convolution and pooling of signals and volumes, and pooling's dilation and explicit padding."""

import math
import random
from functools import partial

import pytest
import torch

import torch_gradops as tg

from .. import recorded
from ..checks import (
    FLOATS,
    LAYOUTS,
    assert_matches_reference,
    assert_same,
    both_ways,
    log_uniform,
    thread_count,
)
from ..reference import conv as reference
from ..samples.conv import interleaved, planar

FORMATS = {1: ("NWC", "WIO"), 2: ("NHWC", "HWIO"), 3: ("NDHWC", "DHWIO")}


def test_known_values(device):
    row = lambda *values: torch.tensor([[values]], dtype=torch.float32, device=device)  # noqa: E731
    assert_same(
        tg.conv1d(row(1, 2, 3, 4), row(1, 10), padding="CAUSAL", dilations=2), row(10, 20, 31, 42)
    )
    assert_same(tg.max_pool1d(row(5, 1, 2, 3, 4), 3, 1, "SAME", dilations=2), row(5, 3, 5, 3, 4))
    ones = torch.ones(1, 1, 4, 4, 4, device=device)
    torch.testing.assert_close(tg.avg_pool3d(ones, 3, 2, "SAME"), ones[..., :2, :2, :2])


@pytest.mark.kernels
def test_a_window_that_straddles_the_image_has_no_pixels(device):
    x = torch.ones(1, 1, 1, device=device)
    for pool, expected in ((tg.max_pool1d, -math.inf), (tg.avg_pool1d, 0)):
        call = partial(pool, ksize=2, strides=1, padding="SAME", dilations=2)
        assert [t.item() for t in both_ways(call, [x], x)] == [expected, 0]


@pytest.mark.parametrize("case", recorded.load("windows"))
def test_recorded_from_tensorflow(case, device):
    arrays = recorded.arrays_on(device, case)
    names = [name for name in ("input", "filter") if name in arrays]
    formats = zip(
        ("data_format", "filter_format")[: len(names)],
        FORMATS[arrays["input"].dim() - 2],
        strict=False,
    )
    op = partial(getattr(tg, case["op"]), **case["attrs"], **dict(formats))
    results = both_ways(op, [arrays[name] for name in names], arrays["grad_output"])
    expected = [arrays["output"], *(arrays[f"grad_{name}"] for name in names)]
    torch.testing.assert_close(results, expected, rtol=1e-5, atol=1e-5)


def random_window(rng, rank, most_taps, names):
    """Return the taps, the reference's attributes, and sides that the window fits."""
    taps = [log_uniform(rng, most_taps) for _ in range(rank)]
    strides, dilations = (
        rng.choice([[1] * rank, [rng.choice([1, 2, 2, 3, 4]) for _ in taps]]) for _ in "sd"
    )
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]
    padding = rng.choice([*names, [rng.randrange(span) for span in spans for _ in "ba"]])
    room = [log_uniform(rng, (1500, 60, 12)[rank - 1]) for _ in taps]
    sides = (
        room
        if padding in ("SAME", "CAUSAL")
        else [n + span - 1 for n, span in zip(room, spans, strict=True)]
    )
    return taps, {"strides": strides, "padding": padding, "dilations": dilations}, sides


def in_random_format(rng, op, attributes, x, *others):
    """Return `op` as a function of planar tensors, which it may take in TensorFlow's formats."""
    last, amounts = rng.random() < 0.3, attributes["padding"]
    if not isinstance(amounts, str):
        amounts = [0, 0, *amounts, 0, 0] if last else [0, 0, 0, 0, *amounts]
        attributes = attributes | {"padding": "EXPLICIT", "explicit_paddings": amounts}
    if not last:
        return partial(op, **attributes)
    data_format, filter_format = FORMATS[x.dim() - 2]
    op = partial(op, **attributes, data_format=data_format)
    if not others:
        return lambda x: planar(op(interleaved(x).contiguous()))
    return lambda x, w, b: planar(
        op(interleaved(x).contiguous(), w.movedim((0, 1), (-1, -2)), b, filter_format=filter_format)
    )


def random_image(rng, channels, sides, device):
    x = torch.randn(rng.randint(1, 2), channels, *sides).to(
        device, rng.choice([torch.float32, *FLOATS])
    )
    return rng.choice([torch.clone, LAYOUTS["channels_last"]])(x)


@pytest.mark.kernels
@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.seeds(100)
def test_random_convolutions_match_the_reference(seed, rank, device):
    rng = random.Random(f"{seed} {rank}")
    names = ["SAME", "SAME", "VALID", *["CAUSAL"] * (rank == 1)]
    taps, attributes, sides = random_window(rng, rank, 40 if rank == 1 else 5, names)
    groups, inputs, outputs = rng.choice(
        [
            (log_uniform(rng, 50), 1, rng.choice([1, 1, 1, 2])),
            (1, rng.randint(1, 4), log_uniform(rng, 40)),
            (rng.randint(1, 2), log_uniform(rng, 20), log_uniform(rng, 20)),
        ]
    )
    x = random_image(rng, groups * inputs, sides, device)
    w, b = (
        torch.randn(shape).to(x)
        for shape in ([groups * outputs, inputs, *taps], [groups * outputs])
    )
    op = partial(getattr(tg, f"conv{rank}d"), use_cudnn_on_gpu=False)
    ours = in_random_format(rng, op, attributes, x, w)
    assert_matches_reference(ours, partial(reference.conv, **attributes), [x, w, b])


@pytest.mark.kernels
@pytest.mark.parametrize("width", [5, 61, 64, 200])
@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (8, 1), (7, 2)])
def test_the_gradient_of_a_single_input_channel(taps, stride, width, device):
    x, w = (
        torch.randn(2, 1, 2, 3, width, device=device),
        torch.randn(20, 1, 2, 2, taps, device=device),
    )
    attributes = {"strides": stride, "padding": "SAME"}
    ours = partial(tg.conv3d, **attributes, use_cudnn_on_gpu=False)
    assert_matches_reference(ours, partial(reference.conv, **attributes), [x, w])


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.seeds(25)
def test_the_vendors_route_matches_the_reference(seed, rank, device, request):
    previous = torch.ops.torch_gradops._force_conv_route("vendor")
    request.addfinalizer(lambda: torch.ops.torch_gradops._force_conv_route(previous))
    rng = random.Random(f"vendor {seed} {rank}")
    taps, attributes, sides = random_window(
        rng, rank, 4, ["SAME", "VALID", *["CAUSAL"] * (rank == 1)]
    )
    x = random_image(rng, 16, sides, device).double()
    w, b = (torch.randn(shape).to(x) for shape in ([rng.choice([2, 20]), 16, *taps], []))
    ours = in_random_format(rng, getattr(tg, f"conv{rank}d"), attributes, x, w)
    assert_matches_reference(ours, partial(reference.conv, **attributes), [x, w, b.repeat(len(w))])


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.seeds(60)
def test_random_pools_match_the_reference(seed, rank, kind, device):
    rng = random.Random(f"{seed} {rank}")
    taps, attributes, sides = random_window(rng, rank, (300, 25, 6)[rank - 1], ["SAME", "VALID"])
    x = random_image(rng, log_uniform(rng, 20), sides, device)
    attributes |= {"ksize": taps}
    ours = in_random_format(rng, getattr(tg, f"{kind}{rank}d"), attributes, x)
    exact = partial(getattr(reference, kind), **attributes)
    # A window with no pixels gives minus infinity, which has no distance to compare.
    assert_matches_reference(
        lambda x: ours(x).clamp(min=-99), lambda x: exact(x).clamp(min=-99), [x]
    )


@pytest.mark.kernels
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.seeds(15)
def test_long_windows_break_ties_as_pytorch_does(seed, rank, device):
    rng = random.Random(f"ties {seed} {rank}")
    taps, attributes, sides = random_window(rng, rank, (300, 30, 9)[rank - 1], [])
    sides = [
        max(n, (k - 1) * d + 1)
        for n, k, d in zip(sides, taps, attributes["dilations"], strict=True)
    ]
    x = random_image(rng, log_uniform(rng, 20), sides, device).float().round()
    x = x.masked_fill(torch.rand_like(x) < 1 / math.prod(taps), rng.choice([math.nan, -math.inf]))
    ours, theirs = (
        getattr(home, f"MaxPool{rank}d")(
            taps, attributes["strides"], 0, attributes["dilations"], True
        )
        for home in (tg.nn, torch.nn)
    )
    assert_same(list(ours(x)), list(theirs(x.contiguous())))


@pytest.mark.parametrize(
    "shape", [(1, 1, 300_000), (1, 24, 9000), (1, 1, 40, 40, 40), (1, 24, 9, 30, 30)], ids=str
)
@pytest.mark.parametrize("layout", [torch.clone, LAYOUTS["channels_last"]], ids=["planar", "last"])
@pytest.mark.parametrize("taps", [3, 9])
def test_the_thread_count_changes_no_bit(shape, layout, taps):
    rank, x = len(shape) - 2, layout(torch.randn(shape))
    w = torch.randn(shape[1], 1, *[taps] * rank)
    calls = [(partial(getattr(tg, f"conv{rank}d"), padding="SAME"), [x, w])]
    for kind in ("max", "avg"):
        calls.append(
            (
                partial(getattr(tg, f"{kind}_pool{rank}d"), ksize=taps, strides=1, padding="SAME"),
                [x],
            )
        )
    results = []
    for count in (1, 3):
        with thread_count(count):
            results.append([t for call in calls for t in both_ways(*call)])
    assert_same(*results)
