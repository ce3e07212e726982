"""ONNX export: standard operators, and our results from onnxruntime at other sizes."""

import onnxruntime
import pytest
import torch
from torch import nn

import torch_gradops as tg

pytestmark = pytest.mark.filterwarnings("ignore")


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.filter, self.bias = nn.Parameter(torch.randn(3, 2, 3, 3)), nn.Parameter(torch.randn(3))
        self.layers = nn.ModuleList(
            [
                tg.nn.Conv2d(3, 6, 4, stride=3, padding="same", groups=3),
                tg.nn.Conv2d(3, 2, 3, padding=(1, 2)),
                tg.nn.ConvTranspose2d(3, 2, 3, stride=2, padding="same"),
                tg.nn.ConvTranspose2d(3, 6, 3, stride=2, padding=1, output_padding=1, groups=3),
                tg.accelerate(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Upsample(scale_factor=2))),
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


@pytest.mark.parametrize("function", [resizes, convolutions, pools_and_slices])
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
        ("resize", lambda _, x: tg.resize(x, (5, 5), "lanczos3")),
        ("resize_bilinear_grad", lambda _, x: tg.resize_bilinear_grad(x, (5, 5))),
    ],
)
def test_what_onnx_lacks_is_refused_by_name(name, function):
    with pytest.raises(torch.onnx.OnnxExporterError, match=f"{name}: ONNX has no operator"):
        export(function)
