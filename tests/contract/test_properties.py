"""What must hold for random calls of every linear op, at sizes where a reference is too slow."""

import math
import random
from functools import partial

import pytest
import torch

import torch_gradops as tg

from ..checks import LAYOUTS, assert_near, assert_same, both_ways, log_uniform, thread_count

METHODS = "nearest bilinear bicubic area lanczos3 lanczos5 gaussian mitchellcubic"


def random_shape(rng, axes=2, most=40_000):
    while True:
        sides = [log_uniform(rng, (20_000, 500, 40)[axes - 1]) for _ in range(axes)]
        shape = [log_uniform(rng, 5), log_uniform(rng, 150), *sides]
        if math.prod(shape) <= most:
            return shape


def random_size(rng, shape):
    while True:
        size = [max(round(side * 20 ** rng.uniform(-1, 1)), 1) for side in shape[2:]]
        if math.prod(shape[:2] + size) <= 150_000:
            return size


def resize(rng):
    shape = random_shape(rng)
    size, method = random_size(rng, shape), rng.choice(METHODS.split())
    return shape, partial(tg.resize, size=size, method=method, antialias=rng.random() < 0.5)


def interpolate(rng):
    axes = rng.randint(1, 3)
    shape = random_shape(rng, axes)
    mode = rng.choice(["nearest", "area", ("linear", "bilinear", "trilinear")[axes - 1]])
    corners = rng.random() < 0.5 if "linear" in mode else None
    return shape, partial(
        tg.interpolate, size=random_size(rng, shape), mode=mode, align_corners=corners
    )


def pool(rng):
    ksize, strides = ([log_uniform(rng, most) for _ in "yx"] for most in (9, 4))
    op = rng.choice([tg.max_pool2d, tg.avg_pool2d])
    return random_shape(rng), partial(op, ksize=ksize, strides=strides, padding="SAME")


def conv(rng):
    shape, transposed = random_shape(rng, most=4000), rng.random() < 0.3
    depth = shape[1] if transposed else rng.choice([1, shape[1]])
    outputs = shape[1] if depth == 1 and not transposed else log_uniform(rng, 20)
    taps = rng.choice([[1, 1], [rng.randint(1, 4) for _ in "yx"]])
    weights = torch.randn([depth, outputs, *taps] if transposed else [outputs, depth, *taps])
    op = partial(
        tg.conv2d_transpose if transposed else tg.conv2d,
        strides=rng.choice([1, [rng.randint(1, 3) for _ in "yx"]]),
        padding="SAME",
        use_cudnn_on_gpu=False,
    )
    return shape, lambda x: op(x, (weights * 8).round().div(8).to(x))


def sliced(rng):
    shape = random_shape(rng, rng.randint(1, 3), 150_000)
    steps = [rng.choice([1, 1, -1, 2, -3]) for _ in shape]
    starts = [rng.choice([None, rng.randrange(side)]) for side in shape]
    index = tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))
    return shape, lambda x: tg.sliced(x)[index]


def lattice(rng):
    shape = random_shape(rng, rng.randint(2, 3), 5000)
    guide = torch.randint(256, (shape[0], rng.randint(1, 4), *shape[2:]), dtype=torch.uint8)
    arguments = rng.random() < 0.7, *(log_uniform(rng, 100) for _ in range(3)), rng.random() < 0.5
    return shape, lambda x: tg.high_dim_filter(x, guide.to(x.device), *arguments)


@pytest.fixture(params=[resize, interpolate, pool, conv, sliced, lattice])
def draw(request):
    return request.param


@pytest.mark.kernels
@pytest.mark.seeds(15)
def test_backward_is_the_adjoint(draw, seed, device):
    shape, op = draw(random.Random(seed))
    x = torch.randn(shape, dtype=torch.float64, device=device)
    upstream = torch.randn_like(op(x))
    y, grad = both_ways(op, [x], upstream)
    difference = (y * upstream).sum() - (x * grad).sum()
    assert difference.abs() <= 1e-13 * (y.norm() * upstream.norm() + x.norm() * grad.norm())


@pytest.mark.kernels
@pytest.mark.seeds(15)
def test_strides_and_16_bits_change_only_the_rounding(draw, seed, device):
    rng = random.Random(-seed - 1)
    shape, op = draw(rng)
    dtype = rng.choice([torch.float32, torch.float16, torch.bfloat16])
    first, second = rng.choices([*LAYOUTS.values()], k=2)
    x = first(torch.randn(shape, device=device).to(dtype))
    upstream = second(torch.randn_like(op(x)))
    expected = both_ways(op, [x.float().contiguous()], upstream.float().contiguous())
    for actual, wanted in zip(both_ways(op, [x], upstream), expected, strict=True):
        assert_near(actual, wanted)


@pytest.mark.seeds(15)
def test_the_thread_count_changes_no_bit(draw, seed):
    shape, op = draw(random.Random(f"threads {seed}"))
    x = torch.randn(shape)
    results = []
    for count in (1, 3):
        with thread_count(count):
            results.append(both_ways(op, [x]))
    assert_same(*results)
