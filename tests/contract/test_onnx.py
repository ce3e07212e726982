"""ONNX export: standard operators, and our results from onnxruntime at other sizes."""

import random
import threading
from functools import partial

import onnxruntime
import pytest
import torch
from torch import nn

import torch_gradops as tg

from ..checks import assert_same
from ..resize.test_interpolate import disputed_call, random_options

pytest.importorskip("onnxscript")  # which the exporter needs
pytestmark = pytest.mark.filterwarnings("ignore")


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.crf = function, tg.nn.CrfRnn(3, theta_beta=1)
        self.filter, self.bias = nn.Parameter(torch.randn(3, 2, 3, 3)), nn.Parameter(torch.randn(3))
        self.layers = nn.ModuleList(
            [
                tg.nn.Conv2d(3, 6, 4, stride=3, padding="same", groups=3),
                tg.nn.Conv2d(3, 2, 3, padding=(1, 2)),
                tg.nn.ConvTranspose2d(3, 2, 3, stride=2, padding="same"),
                tg.nn.ConvTranspose2d(3, 6, 3, stride=2, padding=1, output_padding=1, groups=3),
            ]
        )

    def forward(self, x):
        return self.function(self, x)


def export(function):
    sides = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    model = Calls(function).eval()
    return model, torch.onnx.export(
        model, (torch.randn(2, 3, 16, 18),), dynamic_shapes=[sides], verbose=False
    )


def resizes(_, x):
    size, last = (x.shape[2] + 9, 11), x.movedim(1, 3)
    rules = [(False, False), (True, False), (False, True)]
    return [
        *(
            op(x, size, *flags)
            for op in (tg.resize_nearest_neighbor, tg.resize_bilinear)
            for flags in rules
        ),
        *(
            tg.resize(last, size, method, True, "NHWC")
            for method in ("nearest", "bilinear", "bicubic")
        ),
        tg.resize(x, size),
        tg.resize(x, size, "bicubic"),
        *(tg.interpolate(x, scale_factor=1.5, mode=mode) for mode in ("nearest", "nearest-exact")),
        *(tg.interpolate(x, size, mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
        tg.interpolate(x, size, mode="bilinear", antialias=True),
        *(tg.interpolate(x, scale_factor=1.3, mode=mode) for mode in ("bilinear", "bicubic")),
        tg.interpolate(x, scale_factor=32 / x.shape[2], recompute_scale_factor=True),
    ]


def convolutions(model, x):
    weights, last = (model.filter, model.bias), {"data_format": "NHWC", "filter_format": "HWIO"}
    uneven = {
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, 0, 0, 2, 0, 0, 1],
        "filter_format": "HWIO",
    }
    smaller = tg.conv2d(x.movedim(1, 3), *weights, 2, "SAME", dilations=(1, 2), **last)
    return [
        smaller,
        tg.conv2d(x, *weights, (1, 2), **uneven),
        tg.depthwise_conv2d(x, model.filter, None, 2, "SAME"),
        tg.conv2d_backprop_input(
            x.shape[2:], model.filter, smaller, 2, "SAME", dilations=(1, 2), **last
        ),
        tg.conv2d_transpose(x, *weights, strides=3, filter_format="HWIO"),
        tg.conv2d_transpose(x, *weights, strides=2, **uneven),
        *(layer(x) for layer in model.layers),
    ]


def pools_and_slices(_, x):
    return [
        *(
            op(x - 3, 3, 2, padding)
            for op in (tg.max_pool2d, tg.avg_pool2d)
            for padding in ("SAME", "VALID")
        ),
        tg.max_pool2d(x.movedim(1, 3) - 3, (2, 3), 1, "SAME", "NHWC"),
        tg.sliced(x)[..., ::-2, None, 1:-3],
        tg.sliced(x)[-1, :, x.shape[2] - 2 : 1 : -1],
    ]


def signals_and_volumes(model, x):
    signal, volume = x.flatten(2), torch.stack([x, x.flip(3), 2 * x], 2)
    taps, cube = model.filter[0], torch.stack([model.filter, -model.filter])
    pads = [0, 0, 0, 0, 1, 0, 0, 1, 1, 1]
    return (
        tg.conv1d(signal, taps, None, 2, "CAUSAL", dilations=2, filter_format="WIO"),
        tg.conv1d_transpose(
            signal.movedim(1, 2), taps, None, None, 2, "SAME", None, 1, "NWC", "WIO"
        ),
        tg.conv3d(volume, cube, None, (1, 2, 2), "SAME", filter_format="DHWIO"),
        tg.conv3d_transpose(volume, cube, None, None, 2, "EXPLICIT", pads, filter_format="DHWIO"),
        *(op(signal - 3, 3, 2, "SAME", dilations=3) for op in (tg.max_pool1d, tg.avg_pool1d)),
        *(
            op(volume - 3, 2, 2, "EXPLICIT", explicit_paddings=pads)
            for op in (tg.max_pool3d, tg.avg_pool3d)
        ),
    )


@pytest.mark.parametrize("function", [resizes, convolutions, pools_and_slices, signals_and_volumes])
def test_onnxruntime_gives_our_results(function):
    model, program = export(function)
    assert {node.domain for node in program.model_proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for sides in ((16, 18), (14, 14), (37, 26)):
        x = torch.randn(2, 3, *sides)
        results = map(torch.from_numpy, session.run(None, {"x": x.numpy()}))
        torch.testing.assert_close(list(results), model(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("high_dim_filter", lambda _, x: tg.high_dim_filter(x, x, True)),
        ("dense_crf", lambda _, x: tg.dense_crf(x, x, theta_beta=1)),
        ("CrfRnn", lambda model, x: model.crf(x, x)),
        ("logits_from_labels", lambda _, x: tg.logits_from_labels(x[:, 0] > 0, 2, 0.7)),
        ("resize", lambda _, x: tg.resize(x, (5, 5), "lanczos3")),
        ("resize_bilinear_grad", lambda _, x: tg.resize_bilinear_grad(x, (5, 5))),
    ],
)
def test_what_onnx_lacks_is_refused_by_name(name, function):
    with pytest.raises(torch.onnx.OnnxExporterError, match=f"{name}: ONNX has no operator"):
        export(function)


class Each(nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def forward(self, *inputs):
        return [call(x) for call, x in zip(self.calls, inputs, strict=True)]


def in_onnx_and_eager(calls, inputs):
    model = Each(calls).eval()
    program = torch.onnx.export(model, tuple(inputs), verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    feeds = {arg.name: x.numpy() for arg, x in zip(session.get_inputs(), inputs, strict=True)}
    return [*map(torch.from_numpy, session.run(None, feeds))], model(*inputs)


@pytest.mark.seeds(1)
def test_nearest_picks_eagers_pixels(seed):
    rng = random.Random(seed)
    draws = [disputed_call(rng, "cpu") for _ in range(30)]
    draws = [(x, options) for x, options in draws if min(x.shape[2:]) > 1]
    draws.append((torch.arange(5.0).view(1, 1, 5), {"scale_factor": 1.1}))
    calls = [partial(tg.interpolate, **options) for _, options in draws]
    assert_same(*in_onnx_and_eager(calls, [x for x, _ in draws]))


@pytest.mark.seeds(1)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
def test_random_blends_equal_eager(dtype, seed):
    rng, calls = random.Random(seed), []
    while len(calls) < 14:
        options = random_options(rng, 2)
        by_factor = "scale_factor" in options and not options["recompute_scale_factor"]
        refused = options.get("antialias") and (by_factor or options["align_corners"])
        if "bi" in options["mode"] if dtype == torch.uint8 else not refused:
            calls.append(partial(tg.interpolate, **options))
    inputs = [torch.randint(256, (1, 3, rng.randint(3, 30), 19)).to(dtype) for _ in calls]
    tolerance = 0 if dtype == torch.uint8 else 255e-5
    torch.testing.assert_close(*in_onnx_and_eager(calls, inputs), rtol=0, atol=tolerance)


def test_flat_images_and_infinities():
    white, spike = torch.full((1, 1, 32, 32), 255, dtype=torch.uint8), torch.ones(1, 1, 5, 5)
    spike[..., 2, 2:4] = torch.inf
    calls = [
        partial(tg.resize, size=(224, 224)),
        partial(tg.resize, size=(5, 10)),
        partial(tg.resize, size=(5, 5), method="bicubic"),
    ]
    assert_same(*in_onnx_and_eager(calls, [white, spike, spike.clone()]))


def test_an_export_leaves_other_threads_alone():
    image, results = torch.rand(1, 3, 8, 8), []
    resize = partial(tg.resize, image, (5, 5), antialias=True)

    def meanwhile(_, x):
        thread = threading.Thread(target=lambda: results.append(resize()))
        thread.start()
        thread.join()
        return x + 1

    export(meanwhile)
    assert_same(results[0], resize())
