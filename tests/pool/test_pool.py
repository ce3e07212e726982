"""Max and average pooling with TensorFlow's padding."""

import math
import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import torch_gradops as tg

from .. import recorded
from ..checks import FLOATS, assert_matches_reference, assert_same, both_ways
from ..reference import conv as reference
from ..samples.conv import nchw, nhwc

NAMES = ["max_pool2d", "avg_pool2d"]


def test_padding_never_wins_and_is_never_counted(device):
    x = torch.tensor([-1.0, -2, -3, -6], device=device).view(1, 1, 1, 4)
    assert tg.max_pool2d(x, (1, 3), 2, "SAME").flatten().tolist() == [-1, -3]
    assert tg.avg_pool2d(x, (1, 3), 2, "same").flatten().tolist() == [-2, -4.5]


def test_padding_loses_even_to_negative_infinity(device):
    x = torch.full((1, 1, 3, 3), -math.inf, device=device)
    pool = partial(tg.max_pool2d, ksize=3, strides=2, padding="SAME")
    _, gradient = both_ways(pool, [x], torch.ones(1, 1, 2, 2, device=device))
    assert gradient.sum() == 4


@pytest.mark.kernels
@pytest.mark.parametrize(
    "shape", [(1, 1, 9, 4), (1, 2, 9, 1300), (2, 20, 9, 8), (19, 3, 9, 5), (3, 2, 99, 99)], ids=str
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("strides", [1, 2, 3])
def test_ties_and_nans_go_as_in_pytorch(shape, layout, strides, device):
    x = torch.randint(3, shape, device=device).float().contiguous(memory_format=layout)
    x[..., 1, 2], x[..., 2, 1], x[..., 5:, :] = math.nan, math.nan, -math.inf
    ours = partial(tg.max_pool2d, ksize=3, strides=strides, padding="VALID")
    assert_same(both_ways(ours, [x]), both_ways(lambda x: F.max_pool2d(x, 3, strides), [x]))


@pytest.mark.parametrize("case", recorded.load("pool"))
def test_recorded_from_tensorflow(case, device):
    op, arrays = partial(getattr(tg, case["op"]), **case["attrs"]), recorded.arrays_on(device, case)
    for call in (partial(op, data_format="NHWC"), lambda x: nhwc(op(nchw(x).contiguous()))):
        results = both_ways(call, [arrays["input"]], arrays["grad_output"])
        expected = [arrays["output"], arrays["grad_input"]]
        torch.testing.assert_close(results, expected, rtol=0, atol=1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.seeds(80)
def test_random_windows_match_the_reference(seed, name, device):
    rng = random.Random(seed)
    ksize, strides = ([rng.randint(1, most) for _ in "yx"] for most in (7, 4))
    padding = rng.choice(["SAME", "SAME", "VALID"])
    longest = (14, rng.choice([14, 14, 90, 1100]))
    sides = [
        rng.randint(1 if padding == "SAME" else k, most)
        for k, most in zip(ksize, longest, strict=True)
    ]
    channels = rng.randint(1, 20 if sides[1] <= 14 else 4)
    x = torch.randn(rng.randint(1, 2), channels, *sides).to(device, rng.choice(FLOATS))
    x = x.contiguous(memory_format=rng.choice([torch.contiguous_format, torch.channels_last]))
    attributes = {"ksize": ksize, "strides": strides, "padding": padding}
    op, exact = (
        partial(f, **attributes) for f in (getattr(tg, name), getattr(reference, name[:-2]))
    )
    assert_matches_reference(op, exact, [x])


@pytest.mark.parametrize("name", NAMES)
def test_a_window_just_too_large_gives_an_empty_result(name, device):
    x = torch.randn(1, 2, 2, 5, device=device)
    result, gradient = both_ways(lambda x: getattr(tg, name)(x, 3, 1, "VALID"), [x])
    assert result.shape == (1, 2, 0, 3)
    assert_same(gradient, torch.zeros_like(x))


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "shape", [(70000, 2, 4, 4), (1, 70000, 4, 4), (1, 2, 140000, 4), (2100, 16, 256, 256)], ids=str
)
def test_large_tensors(shape, name, device):
    x = torch.zeros(shape, device=device, dtype=torch.bfloat16)
    x[-1].normal_()
    pool = partial(
        getattr(tg, name), ksize=3, strides=8 if x.numel() > 2**31 else 2, padding="SAME"
    )
    upstream = torch.randn_like(pool(x))
    expected = both_ways(pool, [x[-1:, -1:]], upstream[-1:, -1:])
    assert_same([t[-1:, -1:] for t in both_ways(pool, [x], upstream)], expected)
