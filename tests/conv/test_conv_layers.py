"""The transposed convolution, and the two layers that stand in for `torch.nn`'s."""

from functools import partial

import pytest
import torch
from torch import nn

import torch_gradops as tg

from .. import recorded, torchscript
from ..checks import assert_near, both_ways
from ..reference import conv as reference
from ..samples.conv import nchw, nhwc, oihw


@pytest.mark.parametrize("case", recorded.load("conv2d_transpose"))
def test_transposes_recorded_from_tensorflow(case, device):
    arrays, op = recorded.arrays_on(device, case), partial(tg.conv2d_transpose, **case["attrs"])
    shape = case["attrs"].get("output_size")
    for call in (
        partial(op, data_format="NHWC", filter_format="HWIO"),
        lambda x, w: nhwc(op(nchw(x).contiguous(), oihw(w), output_size=shape and shape[1:3])),
    ):
        results = both_ways(call, [arrays["input"], arrays["filter"]], arrays["grad_output"])
        expected = [arrays[name] for name in ("output", "grad_input", "grad_filter")]
        torch.testing.assert_close(results, expected, rtol=0, atol=5e-5)


def outcome(layer, x, **options):
    layer.zero_grad()
    result = layer(x, **options)
    result.sin().sum().backward()
    return [result, *(weight.grad for weight in layer.parameters())]


def assert_same_outcome(layer, other, x, **options):
    for pair in zip(outcome(layer, x, **options), outcome(other, x, **options), strict=True):
        assert_near(*pair)


# The arguments after the channels, in torch.nn's order.
LAYERS = [
    ("Conv2d", (3,), {}),
    ("Conv2d", ((3, 2), 2, (1, 2), (2, 1), 2, False), {}),
    ("Conv2d", (4,), {"padding": "same", "groups": 4}),
    ("Conv2d", (3, 2), {"padding": "valid"}),
    ("Conv2d", (3, 2, (1, 2)), {"padding_mode": "reflect"}),
    ("Conv2d", ((4, 3),), {"padding": "same", "padding_mode": "circular", "dilation": (1, 2)}),
    ("ConvTranspose2d", (3,), {}),
    ("ConvTranspose2d", (3, 2, 1, 1), {}),
    ("ConvTranspose2d", ((4, 2), (2, 3), (1, 0), (0, 2), 2, False, (1, 2)), {}),
    ("ConvTranspose2d", (3, 1, 1, (2, 1)), {"dilation": 3}),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "arguments", "options"), LAYERS, ids=str)
def test_layers_stand_in_for_pytorchs(name, arguments, options, device):
    stock, layer = (
        getattr(home, name)(4, 8, *arguments, **options, device=device) for home in (nn, tg.nn)
    )
    layer.load_state_dict(stock.state_dict())
    assert isinstance(layer, type(stock))
    assert repr(layer) == repr(stock)
    for module in (layer, torchscript.script(layer)):
        for shape in ((2, 4, 7, 8), (4, 6, 9)):
            assert_same_outcome(module, stock, torch.randn(shape, device=device))


def test_output_size_is_pytorchs(device):
    stock, layer = (home.ConvTranspose2d(2, 3, 3, 2, 1, device=device) for home in (nn, tg.nn))
    layer.load_state_dict(stock.state_dict())
    x = torch.randn(1, 2, 4, 4, device=device)
    for size in ([7, 8], torch.Size([1, 3, 8, 7])):
        assert_same_outcome(layer, stock, x, output_size=size)


@pytest.mark.parametrize("side", [7, 8])
def test_same_is_tensorflows_at_any_stride(side, device):
    x = torch.randn(1, 2, side, side + 1, device=device)
    layer = tg.nn.Conv2d(2, 3, 3, stride=2, padding="SAME", device=device)
    exact = [t.cpu().double() for t in (x, layer.weight, layer.bias)]
    assert_near(layer(x), reference.conv(*exact, 2, "SAME"))
    # Every mode pads by the same amounts, so replicating a border of zeros changes nothing.
    x[..., [0, -1], :] = x[..., [0, -1]] = 0
    expected = layer(x)
    layer.padding_mode = "replicate"
    assert_near(layer(x), expected)


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("taps", [1, 3])
def test_named_padding_gives_keras_sizes(padding, taps, device):
    layer = tg.nn.ConvTranspose2d(2, 3, taps, 2, padding, device=device)
    x = torch.randn(1, 2, 4, 5, device=device)
    assert_near(layer(x), tg.conv2d_transpose(x, layer.weight, layer.bias, None, 2, padding))


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("form", ["trace", "compile", "export"])
def test_converted_layers_follow_the_image_size(form, device):
    model = nn.Sequential(
        tg.nn.Conv2d(3, 4, 3, 2, "same"),
        tg.nn.ConvTranspose2d(4, 4, 3, 2, "same", groups=2),
        tg.nn.Conv2d(4, 2, 3, padding=1),
    ).to(device)
    x = torch.randn(2, 3, 11, 13, device=device)
    sides = {2: torch.export.Dim("height", min=5), 3: torch.export.Dim("width", min=5)}
    converted = {
        "trace": lambda: torchscript.trace(model, [x]),
        "compile": lambda: torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True),
        "export": lambda: torch.export.export(model, (x,), dynamic_shapes=[sides]).module(),
    }[form]()
    assert_near(converted(x), model(x))
    with torch.compiler.set_stance("fail_on_recompile"):
        other = torch.randn(2, 3, 18, 10, device=device)
        assert_near(converted(other), model(other))


@pytest.mark.parametrize("layer", [tg.nn.Conv2d, tg.nn.ConvTranspose2d])
def test_bad_arguments_of_layers(layer):
    with pytest.raises(ValueError, match=rf"{layer.__name__}: padding .*same.*'full'"):
        layer(2, 4, 3, padding="full")
    with pytest.raises(ValueError, match=rf"{layer.__name__}: input .*batch, 2, .*\[1, 4, 5, 5\]"):
        layer(2, 4, 3)(torch.zeros(1, 4, 5, 5))


def test_output_padding_is_refused_with_a_named_padding():
    with pytest.raises(ValueError, match=r"output_padding must be 0 .*\(1, 1\)"):
        tg.nn.ConvTranspose2d(2, 4, 3, 2, "same", 1)
