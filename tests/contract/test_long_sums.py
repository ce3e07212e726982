"""A sum of millions of terms is as accurate as a short one, in every op and either way.

The terms are all alike, since rounding errors then add up rather than cancel.
"""

import math
import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import torch_gradops as tg

from ..checks import LAYOUTS, assert_near, assert_same, both_ways, log_uniform, thread_count

pytestmark = pytest.mark.kernels


def assert_as_in_float64(op, *inputs):
    upstream = torch.full_like(op(*inputs), 0.3)
    exact = both_ways(
        op, [x.double() if x.is_floating_point() else x for x in inputs], upstream.double()
    )
    for actual, expected in zip(both_ways(op, inputs, upstream), exact, strict=True):
        assert_near(actual, expected)


def tenths(device, *shape):
    return torch.full(shape, 0.1, device=device)


def test_the_mean_of_a_million_ones(device):
    assert tg.interpolate(torch.ones(1, 1, 10**6, device=device), 1, mode="area").item() == 1


@pytest.mark.parametrize("layout", ["channels_last", "unaligned"])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "area", "lanczos3"])
@pytest.mark.parametrize("sides", [(2, 30_000), (30_000, 2), (300, 200)], ids=str)
def test_resizes_either_way(sides, method, layout, device):
    resize, lay = partial(tg.resize, method=method, antialias=True), LAYOUTS[layout]
    assert_as_in_float64(partial(resize, size=(2, 2)), lay(tenths(device, 1, 2, *sides)))
    assert_as_in_float64(partial(resize, size=sides), lay(tenths(device, 1, 2, 2, 2)))


def test_volumes_either_way(device):
    large, small = tenths(device, 1, 1, 120, 60, 3), tenths(device, 1, 1, 2, 1, 3)
    assert_as_in_float64(partial(tg.interpolate, size=small.shape[2:], mode="area"), large)
    assert_as_in_float64(partial(tg.interpolate, size=large.shape[2:], mode="trilinear"), small)


@pytest.mark.parametrize("op", [tg.avg_pool2d, tg.max_pool2d])
def test_long_windows(op, device):
    x = tenths(device, 1, 1, 1, 6000)
    x[..., 3000] = 0.2  # the maximum of every window
    assert_as_in_float64(partial(op, ksize=(1, 3001), strides=1, padding="VALID"), x)


@pytest.mark.seeds(40)
def test_random_long_windows_match_pytorch(seed, device):
    rng = random.Random(seed)
    axis, channels = rng.randrange(2), rng.choice([1, 1, 3, 20, 600])
    sides, ksize, strides = [rng.randint(2, 4)] * 2, [rng.randint(1, 2)] * 2, [1, 1]
    ksize[axis], strides[axis] = (
        rng.randint(40, 300),
        log_uniform(rng, 400 if channels > 20 else 30),
    )
    sides[axis] = ksize[axis] + log_uniform(rng, 300)
    x = torch.randn(rng.randint(1, 2), channels, *sides, device=device)
    x = rng.choice([*LAYOUTS.values()])(x.to(rng.choice([torch.float32, torch.bfloat16])))
    ours = both_ways(partial(tg.avg_pool2d, ksize=ksize, strides=strides, padding="VALID"), [x])
    expected = both_ways(lambda x: F.avg_pool2d(x, ksize, strides), [x.cpu().double()])
    for actual, wanted in zip(ours, expected, strict=True):
        assert_near(actual, wanted)


@pytest.mark.parametrize("spike", [1e30, math.inf, math.nan])
def test_a_spike_leaves_no_trace_in_later_windows(spike, device):
    x = torch.ones(1, 1, 1, 2000, device=device)
    x[..., 700] = spike
    means = tg.avg_pool2d(x, (1, 301), 1, "SAME").flatten()
    assert_near(torch.cat([means[:550], means[851:]]), torch.ones(1699))
    assert_near(means[550:851], torch.full((301,), spike / 301))


@pytest.mark.parametrize("shape", [(1, 1, 700, 700), (1, 5, 300, 300), (40, 70, 7, 7)], ids=str)
@pytest.mark.parametrize("layout", ["channels_last", "unaligned"])
def test_global_means_do_not_depend_on_the_thread_count(shape, layout, device):
    x = LAYOUTS[layout](1 + torch.randn(shape, device=device))
    mean = partial(tg.interpolate, size=1, mode="area")
    results = both_ways(mean, [x])
    expected = both_ways(lambda x: x.mean((2, 3), True), [x.double()])
    for actual, wanted in zip(results, expected, strict=True):
        assert_near(actual, wanted)
    with thread_count(5):
        assert_same(both_ways(mean, [x]), results)


@pytest.mark.parametrize("channels", [1, 5])
def test_a_vertex_with_every_pixel(channels, device):
    x = tenths(device, channels, 400, 400)
    guide = torch.zeros(1, 400, 400, dtype=torch.uint8, device=device)
    assert_near(tg.bilateral_filter(x, guide, 1e5, 1), x)
    assert_as_in_float64(lambda x: tg.high_dim_filter(x, guide, False, theta_gamma=1e5), x)


@pytest.mark.parametrize(
    ("shape", "filter_shape"),
    [
        ((1, 1, 1, 17_001), (1, 1, 1, 17_000)),
        ((1, 40_000, 1, 2), (2, 40_000, 1, 1)),
        ((1, 2, 1, 2), (40_000, 2, 1, 1)),
    ],
    ids=str,
)
def test_convolutions_with_many_terms(shape, filter_shape, device):
    op = partial(tg.conv2d, use_cudnn_on_gpu=False)
    assert_as_in_float64(op, tenths(device, *shape), tenths(device, *filter_shape))


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_filters_gradient_over_many_pixels(inputs, device):
    x = tenths(device, 1, 2, 1000, 1000)
    gradient = tg.conv2d_backprop_filter(x, (2, inputs, 1, 1), x, use_cudnn_on_gpu=False)
    assert_near(gradient, torch.full((2, inputs, 1, 1), 1e6 * x.flatten()[0].item() ** 2))
