"""PyTorch's own tools and settings, used on our ops and layers."""

import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models.feature_extraction import create_feature_extractor

import torch_gradops as tg

from .. import torchscript
from ..checks import assert_near, assert_same
from ..every_family import EveryFamily


def flops(layer, x):
    with FlopCounterMode(display=False) as counter:
        result = layer(x)
        if result.requires_grad:
            result.sum().backward()
    return counter.get_total_flops()


def test_flops_of_a_forward_pass():
    with torch.no_grad():
        assert flops(tg.nn.Conv2d(16, 16, 3), torch.randn(1, 16, 32, 32)) == 4_147_200


@pytest.mark.parametrize("name", ["Conv2d", "ConvTranspose2d"])
def test_flops_of_a_training_step_are_pytorchs(name):
    x = torch.randn(2, 4, 9, 12, requires_grad=True)
    ours, stock = (getattr(home, name)(4, 6, (3, 2), 2, 1) for home in (tg.nn, nn))
    assert flops(ours, x) == flops(stock, x) > 0


def test_flops_in_tensorflows_formats():
    x, w = torch.randn(2, 9, 12, 4), torch.randn(3, 3, 4, 2, requires_grad=True)
    forward = 2 * (2 * 7 * 10) * w.numel()
    assert flops(lambda x: tg.depthwise_conv2d(x, w, data_format="NHWC"), x) == 2 * forward


def test_fx_traces_a_whole_model_and_saves_it():
    model, x = EveryFamily(), torch.randn(2, 3, 9, 10)
    traced = torch.fx.symbolic_trace(model)
    for converted in (traced, pickle.loads(pickle.dumps(traced))):
        assert_same(converted(x), model(x))
    features = create_feature_extractor(model, {"stem": "early", "crf": "late"})(x)
    assert_same(features["early"], model.stem(x))


class FollowsSizes(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = tg.nn.ConvTranspose2d(3, 3, 3, 2, "same")
        self.down = tg.nn.Conv2d(3, 3, 4, 2, "same", padding_mode="reflect")

    def forward(self, x):
        y = self.up(self.down(x), x.shape[2:])
        y = tg.interpolate(tg.sliced(y)[..., x.shape[2] // 2 :, ::-1], x.shape[2:], mode="bilinear")
        return y + tg.avg_pool2d(x, x.shape[2:], 1, "VALID")


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("convert", [lambda m, _: torch.fx.symbolic_trace(m), torchscript.trace])
def test_sizes_taken_from_a_shape_are_followed(convert):
    model, x = FollowsSizes(), torch.randn(2, 3, 15, 8)
    assert_same(convert(model, torch.randn(1, 3, 10, 11))(x), model(x))


class ToHeight(nn.Module):
    def __init__(self, op, **options):
        super().__init__()
        self.op, self.options = op, options

    def forward(self, x):
        return self.op(x, scale_factor=40 / x.shape[2], **self.options)


def exported(model, x):
    sides = dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)
    return torch.export.export(model, (x,), dynamic_shapes=[sides]).module()


def compiled(model, x):
    torch.compiler.reset()
    converted = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    converted(x)
    return torch.compiler.set_stance("fail_on_recompile")(lambda x: converted(x))


@pytest.mark.parametrize("convert", [torchscript.trace, exported, compiled])
@pytest.mark.parametrize(
    "options", [{"mode": "bilinear", "recompute_scale_factor": True}, {"mode": "area"}], ids=str
)
def test_a_computed_scale_factor_is_followed(convert, options):
    x = torch.randn(2, 3, 80, 60)
    result = convert(ToHeight(tg.interpolate, **options), torch.randn(2, 3, 20, 30))(x)
    assert result.shape == (2, 3, 40, 30)
    assert_near(result, ToHeight(F.interpolate, **options)(x))


def test_a_trace_refuses_a_scale_factor_that_it_would_freeze():
    with pytest.raises(ValueError, match=r"interpolate: .* recompute_scale_factor=True"):
        torchscript.trace(ToHeight(tg.interpolate), torch.randn(2, 3, 20, 30))


@pytest.mark.parametrize(
    ("layer", "arguments"),
    [
        (tg.nn.Conv2d, (3, 3, 3, 2, "same")),
        (tg.nn.ConvTranspose2d, (3, 3, 3, 2, "same")),
        (tg.nn.CrfRnn, (3,)),
    ],
)
def test_skip_init(layer, arguments):
    made, blank = layer(*arguments), nn.utils.skip_init(layer, *arguments, dtype=torch.float64)
    assert {x.dtype for x in blank.parameters()} == {torch.float64}
    blank.load_state_dict(made.state_dict())
    assert_same(blank.float().state_dict(), made.state_dict())


def test_a_lattice_loads_plainly_and_moves(device):
    features, file = torch.randn(1, 3, 40, requires_grad=True), io.BytesIO()
    lattice = tg.build_lattice(features)
    torch.save(lattice, file)
    assert_same(torch.load(io.BytesIO(file.getvalue())), lattice)
    moved, values = lattice.to(device, torch.float64), torch.randn(1, 2, 40)
    assert [x.dtype for x in moved] == [torch.float64, *[torch.int32] * 4]
    result = tg.lattice_filter(values.to(device), moved)
    assert result.requires_grad
    assert_near(result, tg.lattice_filter(values, lattice))


def test_the_default_device_is_not_used(device):
    logits, image = torch.randn(2, 3, 5, 6, device=device), torch.rand(2, 3, 5, 6, device=device)
    model = EveryFamily().to(device)

    def run():
        weights = {"spatial_weight": [1, 2, 3], "bilateral_weight": [[1, 0, 2]] * 3}
        refined = tg.dense_crf(logits, image, theta_beta=0.5, **weights)
        return refined, model(logits), model.crf.thetas(), model.state_dict()

    expected = run()
    with torch.device("meta"):
        results = run()
    assert_same(results, expected)


def test_weights_in_a_list_keep_their_gradients(device):
    logits, image = torch.randn(2, 5, 6, device=device), torch.rand(1, 5, 6, device=device)
    weight = torch.tensor(2.0, requires_grad=True)
    listed, stacked = (
        torch.autograd.grad(tg.dense_crf(logits, image, 2, 9, 1, 1, given)[0].sum(), weight)
        for given in ([weight, 1], torch.stack([weight, torch.tensor(1.0)]))
    )
    assert_near(*listed, *stacked)


@pytest.mark.parametrize("name", ["logits_from_labels", "_require_range", "_lattice_graph"])
def test_ops_that_wait_for_the_gpu_stay_out_of_cuda_graphs(name):
    assert torch.Tag.cudagraph_unsafe in getattr(torch.ops.torch_gradops, name).default.tags
