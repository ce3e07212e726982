"""Under `accelerate`, each of ATen's operators gives what it gave before, down to the strides."""

import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_gradops as tg

from ..checks import FLOATS, LAYOUTS, acceleration, assert_near, assert_same, log_uniform
from ..resize.test_interpolate import disputed_call, random_options

pytestmark = pytest.mark.filterwarnings("ignore")


def outcome(op, args, kwargs):
    """Return the results, the gradients and what was saved for them, or the error."""
    args, kwargs = tree_map_only(
        torch.Tensor, lambda x: x.detach().requires_grad_(x.is_floating_point()), (args, kwargs)
    )
    leaves = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x) and x.requires_grad]
    saved = []
    try:
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
            results = tree_leaves(op(*args, **kwargs))
        if results[0].requires_grad:
            noise = torch.randn(results[0].shape, generator=torch.Generator().manual_seed(1))
            upstream = torch.empty_like(results[0]).copy_(noise.bfloat16())
            results += torch.autograd.grad(results[0], leaves, upstream)
    except Exception as error:
        return type(error), str(error).partition("\nException raised")[0]
    return results, [(x.shape, x.dtype) for x in saved]


def coordinate_slack(op, x):
    """PyTorch's own forward and backward round a float32 position to neighbouring numbers."""
    blends = getattr(op, "func", None) is F.interpolate and x.dtype != torch.float64
    return max(x.shape[2:]) * 2**-22 if blends else 0


def assert_nothing_changes(op, *args, **kwargs):
    """Return whether any of the work ran on our kernels."""
    stock = outcome(op, args, kwargs)
    tg.accelerated_calls(reset=True)
    with acceleration(True):
        ours = outcome(op, args, kwargs)
    taken = any(counts.ours for counts in tg.accelerated_calls().values())
    if isinstance(stock[0], type) or isinstance(ours[0], type):
        assert ours == stock
        return taken
    assert ours[1] == stock[1]
    layouts = [[(x.shape, x.dtype, x.stride()) for x in side[0]] for side in (ours, stock)]
    assert layouts[0] == layouts[1]
    # PyTorch's own 16-bit sums are too rough to compare with.
    narrow = ours[0][0].is_floating_point() and ours[0][0].dtype.itemsize == 2
    if narrow and taken:
        widen = partial(tree_map_only, torch.Tensor, torch.Tensor.float)
        exact = outcome(op, widen(args), widen(kwargs))[0]
    for actual, old, wide in zip(
        ours[0], stock[0], exact if narrow and taken else stock[0], strict=True
    ):
        if not actual.is_floating_point():
            assert_same(actual, old)
        elif not torch.equal(actual, old):
            assert_near(actual, wide, slack=coordinate_slack(op, args[0]))
    return taken


def image(rng, shape, device):
    layouts = [torch.clone, LAYOUTS["channels_last"]] * 3 + [*LAYOUTS.values()]
    x = torch.randn(shape, device=device).to(rng.choice([torch.float32, *FLOATS]))
    return rng.choice(layouts)(x)


def resize(rng, device):
    if rng.random() < 0.25:
        x, options = disputed_call(rng, device)
        return partial(F.interpolate, **options), x
    axes = rng.choice([1, 2, 2, 2, 3])
    sides = [rng.randint(1, (300, 40, 9)[axes - 1]) for _ in range(axes)]
    x = image(rng, [rng.randint(1, 3), rng.choice([1, 3, 20]), *sides], device)
    return partial(F.interpolate, **random_options(rng, axes)), x


def pool(rng, device):
    axes = rng.choice([1, 2, 2, 2, 3])
    shape = [rng.randint(1, 3), rng.choice([1, 3, 20])][rng.random() < 0.15 :]
    x = image(rng, shape + [log_uniform(rng, (300, 70, 20)[axes - 1]) for _ in range(axes)], device)
    kind = rng.choice(["max", "avg", "adaptive_avg"])
    op = getattr(F, f"{kind}_pool{axes}d")
    if kind == "adaptive_avg":
        return partial(op, output_size=[rng.randint(1, 12) for _ in range(axes)]), x
    taps = [rng.randint(1, 5) for _ in range(axes)]
    options = {
        "kernel_size": taps,
        "stride": rng.choice([taps, 1, 2, [rng.randint(1, 4) for _ in taps]]),
        "padding": rng.choice([0, 1, [rng.randint(0, k // 2) for k in taps]]),
        "ceil_mode": rng.random() < 0.4,
    }
    if kind == "avg":
        options["count_include_pad"] = rng.random() < 0.5
        if axes > 1 and rng.random() < 0.1:
            options["divisor_override"] = 3
        return partial(op, **options), x
    if rng.random() < 0.5:  # ties, and windows with no number or several NaNs
        x = x.round().masked_fill(x < -0.7, rng.choice([torch.nan, -torch.inf]))
    return partial(op, **options, dilation=rng.choice([1, 1, 1, 2]), return_indices=True), x


def convolution(rng, device):
    axes, transposed = rng.choice([1, 2, 2, 2, 3, 3]), rng.random() < 0.3
    groups, inputs, outputs = rng.choice(
        [
            (rng.randint(2, 40), 1, rng.choice([1, 1, 2])),
            (1, rng.randint(1, 4), rng.randint(1, 40)),
            (rng.randint(1, 3), rng.randint(2, 40), rng.choice([1, 3, 17, 70])),
        ]
    )
    taps = rng.choice([[1] * axes, [3] * axes, [rng.randint(1, 5) for _ in range(axes)]])
    sides = [rng.randint(1, (500, 40, 11)[axes - 1]) for _ in range(axes)]
    channels = groups * (outputs if transposed else inputs)
    x = image(rng, [rng.choice([1, 2, 17]), channels, *sides], device)
    weight = torch.randn(groups * outputs, inputs, *taps).to(x)
    weight = rng.choice([torch.clone, LAYOUTS["channels_last"]])(weight)
    bias = rng.choice([None, torch.randn(groups * (inputs if transposed else outputs)).to(x)])
    options = {
        "stride": [rng.choice([1, 1, 2, 3]) for _ in taps],
        "padding": [rng.randint(0, 3) for _ in taps],
        # Stock PyTorch cannot be trusted with oneDNN's two faults, which have a test of their own.
        "dilation": [1 if x.dtype == torch.bfloat16 else rng.choice([1, 1, 2]) for _ in taps],
        "groups": groups,
    }
    if max(taps) == 1 and inputs < 16:
        options["stride"] = 1
    if transposed:
        options["output_padding"] = rng.choice([0, 0, 1])
    op = getattr(F, f"conv{'_transpose' * transposed}{axes}d")
    return partial(op, **options), x, weight, bias


@pytest.mark.seeds(8)
@pytest.mark.parametrize("draw", [resize, pool, convolution])
def test_random_calls(draw, seed, device):
    rng, taken = random.Random(seed), 0
    for _ in range(40):
        op, *tensors = draw(rng, device)
        try:
            taken += assert_nothing_changes(op, *tensors)
        except AssertionError as error:
            described = [(x.dtype, x.shape, x.stride()) for x in tensors if x is not None]
            raise AssertionError(f"{op} {described} {error}") from error
    assert taken > 0 or device.type == "cuda"


def is_ours(name):
    name = name.lower().replace("_", "")
    kinds = ("interpolate", "upsample", "avgpool", "maxpool", "conv1d", "conv2d", "convtranspose")
    return any(kind in name for kind in kinds) and not any(
        kind in name for kind in ("fractional", "lazy", "adaptivemax", "backward")
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_pytorchs_own_operator_samples(dtype, device):
    pytest.importorskip("expecttest")  # which PyTorch's samples import
    from torch.testing._internal.common_methods_invocations import op_db

    taken = errors = 0
    for info in op_db:
        if not is_ours(info.name) or not info.supports_dtype(dtype, device.type):
            continue
        refused = (
            [x.sample_input for x in info.error_inputs(device)] if info.error_inputs_func else []
        )
        errors += len(refused)
        for sample in [*info.sample_inputs(device, dtype), *refused]:
            taken += assert_nothing_changes(info.op, sample.input, *sample.args, **sample.kwargs)
    assert errors > 50
    assert taken > (200 if device.type == "cpu" else 0)


def test_pytorchs_own_module_samples(device):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_modules import module_db

    taken = 0
    options = {"device": device, "dtype": torch.float32, "requires_grad": False, "training": True}
    for info in filter(lambda info: is_ours(info.name), module_db):
        samples = info.module_inputs_func(info, **options)
        if info.module_error_inputs_func:
            samples += [
                x.module_error_input for x in info.module_error_inputs_func(info, **options)
            ]
        for sample in samples:
            if sample.forward_input is None:
                continue  # the constructor is what fails
            made, given = sample.constructor_input, sample.forward_input

            def run(*args, info=info, made=made, **kwargs):
                torch.manual_seed(0)
                return info.module_cls(*made.args, **made.kwargs).to(device)(*args, **kwargs)

            taken += assert_nothing_changes(run, *given.args, **given.kwargs)
    assert taken > (20 if device.type == "cpu" else 0)


@pytest.mark.parametrize("wanted", ["all", "bias"])
@pytest.mark.parametrize(
    ("layer", "shape", "dtype"),
    [
        (partial(torch.nn.Conv2d, 8, 16, 1, stride=2), (2, 8, 96, 128), torch.float32),
        (partial(torch.nn.Conv2d, 12, 8, 1, stride=2), (4, 12, 96, 582), torch.float32),
        (partial(torch.nn.Conv2d, 75, 1, 3, dilation=(2, 1)), (4, 75, 41, 156), torch.bfloat16),
        (partial(torch.nn.Conv2d, 64, 64, 3, dilation=2), (2, 64, 40, 40), torch.bfloat16),
    ],
    ids=["strided pointwise", "wide strided pointwise", "dilated head", "dilated"],
)
def test_layers_that_crash_onednn_take_our_kernels(layer, shape, dtype, wanted):
    layer, x = layer().to(dtype), LAYOUTS["channels_last"](torch.randn(shape).to(dtype))
    layer.weight.requires_grad_(wanted == "all")
    leaves = [p for p in layer.parameters() if p.requires_grad]
    with acceleration(True):
        result = layer(x)
        upstream = torch.randn_like(result)
        tg.accelerated_calls(reset=True)
        grads = torch.autograd.grad(result, leaves, upstream)
    assert tg.accelerated_calls() == {"convolution_backward": (1, 0)}
    expected = torch.autograd.grad(layer.double()(x.double()), leaves, upstream.double())
    for actual, exact in zip(grads, expected, strict=True):
        assert_near(actual, exact)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("op", "axes"),
    [
        (partial(F.adaptive_avg_pool2d, output_size=(3, 4)), 2),
        (partial(F.adaptive_avg_pool3d, output_size=(3, 4, 2)), 3),
        (lambda x: torch.ops.aten.upsample_linear1d(x, [30], False), 1),
        (lambda x: torch.ops.aten.upsample_bicubic2d(x, [30, 7], False), 2),
        (lambda x: torch.ops.aten.upsample_trilinear3d(x, [13, 7, 20], True), 3),
    ],
    ids=["adaptive 2-D", "adaptive 3-D", "linear", "bicubic", "trilinear"],
)
def test_deterministic_backward_passes_are_ours(op, axes, device, request):
    x = torch.randn(4, 8, *[10] * axes)
    expected, _ = outcome(op, [x], {})
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)
    with acceleration(True):
        tg.accelerated_calls(reset=True)
        first, second = (outcome(op, [x.to(device)], {})[0] for _ in range(2))
    assert [n for name, n in tg.accelerated_calls().items() if "backward" in name] == [(2, 0)]
    assert_same(first, second)
    assert_near(first[1], expected[1])
