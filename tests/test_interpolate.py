"""`interpolate`, held to `torch.nn.functional.interpolate`."""

import random
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import torch_gradops as tg

from . import torchscript
from .checks import assert_near, assert_same, both_ways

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
    basis = torch.eye(x[0, 0].numel(), dtype=x.dtype).view(-1, 1, *x.shape[2:])
    return (upstream.flatten(2) @ op(basis).flatten(1).T).view(x.shape)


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
    dtype = (
        torch.float32
        if "nearest" in options["mode"]
        else rng.choice([torch.float32, torch.float64])
    )
    stock, x = partial(F.interpolate, **options), x.to(dtype)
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
        result, grad = both_ways(ours, [sample.input.to(device)], stock(sample.input).to(device))
        assert_near(result, stock(sample.input))
        assert_near(grad, true_adjoint(stock, sample.input, stock(sample.input)))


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


def test_the_rule_where_pytorch_disagrees_with_itself(device):
    """Nearest ignores a factor that leaves a side as it is, and bicubic does not."""
    x = torch.randn(1, 1, 99, 9, device=device)
    assert_same(tg.interpolate(x, scale_factor=1.01), x)
    cubic = partial(tg.interpolate, scale_factor=1.1, mode="bicubic")
    x = x[..., :9, :].double().requires_grad_()
    assert_near(cubic(x), F.interpolate(x.cpu(), scale_factor=1.1, mode="bicubic"))
    assert torch.autograd.gradcheck(cubic, x)


def test_every_form_of_size_scripts():
    def model(x):
        x = tg.interpolate(tg.interpolate(x, 5), (6, 7), mode="area")
        return tg.interpolate(tg.interpolate(x, scale_factor=2), scale_factor=(0.5, 1.5))

    x = torch.randn(1, 2, 3, 4)
    assert_same(torchscript.script(model)(x), model(x))
