"""`interpolate`, held to `torch.nn.functional.interpolate`."""

import math
import random
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import torch_gradops as tg

from .. import torchscript
from ..checks import LAYOUTS, assert_near, assert_same, both_ways

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def random_options(rng, axes):
    mode = rng.choice(
        ["nearest", "nearest-exact", "area", LINEAR[axes], *["bicubic", "bilinear"] * (axes == 2)]
    )
    options = {"mode": mode}
    if "linear" in mode or mode == "bicubic":
        options |= {
            "align_corners": rng.choice([None, False, True]),
            "antialias": axes == 2 and rng.random() < 0.5,
        }
    if rng.random() < 0.5:
        return options | {"size": [rng.randint(1, 60 // axes) for _ in range(axes)]}
    factors = [rng.choice([0.35, 0.5, 1, 1.5, 1.7, 2, 3.3]) for _ in range(axes)]
    return options | {
        "scale_factor": factors,
        "recompute_scale_factor": rng.choice([None, False, True]),
    }


def true_adjoint(op, x, upstream):
    """Transpose PyTorch's forward. Its own backward is not always that."""
    basis = torch.eye(x[0, 0].numel()).to(x).view(-1, 1, *x.shape[2:])
    if x.movedim(1, -1).is_contiguous():  # the layout and the channels choose PyTorch's kernel
        basis = LAYOUTS["channels_last"](basis.expand(-1, min(x.shape[1], 4), *x.shape[2:]))
    return (upstream.flatten(2) @ op(basis)[:, 0].flatten(1).T).view(x.shape)


@pytest.mark.kernels
@pytest.mark.seeds(300)
def test_random_calls_agree_with_pytorch(seed, device):
    rng = random.Random(seed)
    axes = rng.choice([1, 2, 2, 2, 3])
    shape = [
        rng.randint(1, 2),
        rng.choice([1, 3, 20]),
        *(rng.randint(3, (50, 22, 7)[axes - 1]) for _ in range(axes)),
    ]
    x = torch.randn(shape, dtype=torch.float64)
    if axes > 1 and rng.random() < 0.5:
        x = x.contiguous(memory_format=FORMATS[x.dim()])
    options = random_options(rng, axes)
    dtype = rng.choice([torch.float32, torch.float64])
    stock, x = partial(F.interpolate, **options), x.to(device, dtype)
    expected = stock(x)
    upstream = torch.randn_like(expected)
    result, grad = both_ways(
        partial(tg.interpolate, **options), [x.to(device)], upstream.to(device)
    )
    assert_near(result, expected)
    assert_near(grad, true_adjoint(stock, x, upstream))
    if axes > 1 and min(shape[1], *result.shape[2:]) > 1:
        assert result.stride() == expected.stride()


def pytorchs_samples():
    pytest.importorskip("expecttest")  # which PyTorch's samples import
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        if info.name == "nn.functional.interpolate" and info.supports_autograd:
            yield from info.sample_inputs("cpu", torch.float64)


def test_pytorchs_own_samples(device):
    samples = list(pytorchs_samples())
    assert len(samples) > 50
    for sample in samples:
        ours, stock = (
            lambda x, op=op, s=sample: op(x, *s.args, **s.kwargs)
            for op in (tg.interpolate, F.interpolate)
        )
        x = sample.input.to(device)
        result, grad = both_ways(ours, [x], stock(x))
        assert_near(result, stock(x))
        assert_near(grad, true_adjoint(stock, x, stock(x)))


def outcome(op, x, options):
    try:
        return op(x, **options)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 2, 4, 4), {}),
        ((1, 2, 4, 4), {"size": 3, "scale_factor": 2}),
        ((1, 2, 4, 4), {"size": [3]}),
        ((1, 2, 4, 4), {"size": [3, 2.5]}),
        ((1, 2, 4, 4), {"size": [3, 0]}),
        ((1, 2, 4, 4), {"size": [3, 0], "mode": "area"}),
        ((1, 2, 4, 4), {"size": (np.int64(3), torch.tensor(5))}),
        ((1, 2, 4, 4), {"size": 3, "recompute_scale_factor": True}),
        ((1, 2, 4, 4), {"scale_factor": (2, 2, 2)}),
        ((1, 2, 4, 4), {"scale_factor": 0.1}),
        ((1, 2, 4, 4), {"scale_factor": -1}),
        ((1, 2, 4, 4), {"size": 3, "align_corners": False}),
        ((1, 2, 4, 4), {"size": 3, "antialias": True}),
        ((1, 2, 4, 4), {"size": 3, "mode": "linear"}),
        ((1, 2, 4, 4), {"size": 3, "mode": "cubic"}),
        ((1, 2, 4, 4), {"size": 3, "mode": "inter-area"}),
        ((1, 2, 4), {"size": 3, "mode": "bilinear"}),
        ((4, 4), {"size": 3}),
        ((1, 1, 2, 2, 2, 2), {"size": 3}),
        ((0, 2, 4, 4), {"size": 3, "mode": "bicubic"}),
        ((1, 0, 4, 4), {"size": 3}),
        ((1, 2, 0, 4), {"size": 3}),
    ],
    ids=str,
)
def test_same_results_and_refusals_at_the_edges(shape, options, device):
    x = torch.randn(shape, device=device)
    ours, stock = (outcome(op, x, options) for op in (tg.interpolate, F.interpolate))
    if isinstance(stock, type):
        assert ours is stock
    else:
        assert_near(ours, stock)


@pytest.mark.skipif(
    not hasattr(torch.ops.aten, "_upsample_lanczos2d_aa"), reason="PyTorch lacks it"
)
def test_lanczos(device):
    x, options = (
        torch.randn(2, 3, 30, 9).double(),
        {"size": (11, 20), "mode": "lanczos", "antialias": True},
    )
    assert_near(tg.interpolate(x.to(device), **options), F.interpolate(x, **options))


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int64, torch.bfloat16, torch.float16], ids=str
)
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "area", "trilinear"])
@pytest.mark.parametrize("autocast", [False, True])
def test_same_result_types(dtype, mode, autocast, device):
    x = torch.ones(
        (1, 2, 4, 4, 4) if mode in ("area", "trilinear") else (1, 2, 4, 4),
        dtype=dtype,
        device=device,
    )
    with torch.autocast(device.type, torch.bfloat16, autocast):
        ours, stock = (
            outcome(op, x, {"size": 3, "mode": mode}) for op in (tg.interpolate, F.interpolate)
        )
    # Ours also takes 16-bit types where PyTorch has no kernel for them.
    assert getattr(ours, "dtype", ours) == getattr(
        stock, "dtype", dtype if x.is_floating_point() else stock
    )


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("shape", "dtype", "options", "pixel", "source"),
    [
        ((99, 99), torch.float32, {"scale_factor": 1.01}, 4, 3),
        ((70, 70), torch.float32, {"scale_factor": 2.01}, 4, 1),
        ((5,), torch.float32, {"scale_factor": 2.1}, 4, 1),
        ((62, 62), torch.float64, {"size": 224}, 112, 31),
    ],
    ids=str,
)
def test_pixels_on_which_pytorchs_cpu_kernels_disagree(shape, dtype, options, pixel, source):
    columns = torch.arange(shape[-1], dtype=dtype).expand(1, 1, *shape).contiguous()
    assert tg.interpolate(columns, **options).flatten()[pixel] == source


def disputed_call(rng, device):
    """Draw an image of numbered pixels, and a nearest resize that is apt to round at an edge."""
    axes = rng.choice([1, 2, 2, 3])
    sides = [rng.randint(2, 5) for _ in range(axes)]
    sides[rng.randrange(axes)] = long = rng.choice([32, 62, 70, 99, rng.randint(2, 200)])
    options = {"mode": rng.choice(["nearest", "nearest-exact"])}
    if rng.random() < 0.5:
        count = rng.choice([224, 656, 2 * rng.randint(1, 300)])
        options["size"] = [count if side == long else 3 for side in sides]
    else:
        options["scale_factor"] = rng.choice([1.003, 1.01, 1.1, 2.003, 2.01, 2.1, 0.7])
    shape = (2, rng.choice([1, 3, 4]), *sides)
    x = torch.arange(math.prod(shape), device=device).view(shape)
    layout = rng.choice([LAYOUTS["channels_last"], LAYOUTS["channels_last"], torch.clone])
    x = layout(x.to(rng.choice([torch.float32, torch.float64])))
    return x if rng.random() < 0.8 else x[:, :, 1:], options


@pytest.mark.kernels
@pytest.mark.seeds(30)
def test_nearest_picks_pytorchs_pixels_and_gives_them_the_gradient(seed, device):
    rng = random.Random(seed)
    for _ in range(10):
        x, options = disputed_call(rng, device)
        if 1 in x.shape[2:] and options.get("scale_factor") == 0.7:
            continue  # nothing would be left
        expected = F.interpolate(x, **options)
        upstream = torch.randint(9, expected.shape).to(expected)
        result, grad = both_ways(partial(tg.interpolate, **options), [x], upstream)
        assert_same(result, expected)
        totals = x.new_zeros(int(x.max()) + 1)
        totals.index_add_(0, expected.flatten().long(), upstream.flatten())
        assert_same(grad, totals[x.long()])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("factors", [(1.1, 1.1), (1.1, 2.0)], ids=str)
@pytest.mark.parametrize("antialias", [False, True])
def test_a_factor_that_leaves_a_side_as_it_is(mode, factors, antialias, device):
    x = torch.randn(1, 1, 9, 9, dtype=torch.float64, device=device, requires_grad=True)
    options = {"scale_factor": factors, "mode": mode, "antialias": antialias}
    assert_near(tg.interpolate(x, **options), F.interpolate(x, **options))
    assert torch.autograd.gradcheck(partial(tg.interpolate, **options), x)


def test_every_form_of_size_scripts():
    def model(x):
        x = tg.interpolate(tg.interpolate(x, 5), (6, 7), mode="area")
        return tg.interpolate(tg.interpolate(x, scale_factor=2), scale_factor=(0.5, 1.5))

    x = torch.randn(1, 2, 3, 4)
    assert_same(torchscript.script(model)(x), model(x))
