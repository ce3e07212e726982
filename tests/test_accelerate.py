"""`accelerate`, on models that were written without it in mind."""

import copy
import io
import pickle
import threading

import pytest
import timm
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.nn.functional import interpolate as renamed
from torch.utils.checkpoint import checkpoint
from torchvision.models import segmentation

import torch_gradops as tg

from . import torchscript
from .checks import assert_near, assert_same


def segformer():
    config = transformers.SegformerConfig(depths=[1] * 4, decoder_hidden_size=16, num_labels=3)
    return transformers.SegformerForSemanticSegmentation(config)


# name: how to make it, and the calls that must reach us
MODELS = {
    "deeplabv3": (
        lambda: segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None),
        {"interpolate", "conv2d"},
    ),
    "lraspp": (
        lambda: segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
        {"interpolate", "conv2d"},
    ),
    "tf_efficientnet_b0": (lambda: timm.create_model("tf_efficientnet_b0"), {"conv2d"}),
    "convnext": (lambda: timm.create_model("convnext_atto"), {"conv2d"}),
    "segformer": (segformer, {"interpolate", "conv2d"}),
}


def first_tensor(output):
    return output if torch.is_tensor(output) else next(iter(output.values()))


def operators(task):
    with torch.profiler.profile() as profiler:
        task()
    return {event.name for event in profiler.events()}


def our_calls(task):
    return {
        name for name in ("interpolate", "conv2d") if f"torch_gradops::{name}" in operators(task)
    }


def outputs_and_gradients(model, x):
    output = first_tensor(model(x))
    return output, torch.autograd.grad(
        output.square().sum(), [*model.parameters()], allow_unused=True
    )


@pytest.mark.parametrize("name", MODELS)
def test_foreign_models_give_stock_results(name, device):
    make, calls = MODELS[name]
    stock = make().to(device).double().eval()
    model, x = copy.deepcopy(stock), torch.randn(2, 3, 49, 64, device=device).double()
    parameters = list(model.parameters())
    assert tg.accelerate(model) is model
    assert all(new is old for new, old in zip(model.parameters(), parameters, strict=True))
    assert tg.accelerated_modules(pickle.loads(pickle.dumps(model))) == tg.accelerated_modules(
        model
    )
    assert_same(model.state_dict(), stock.state_dict())
    assert type(model(x)) is type(stock(x))
    assert our_calls(lambda: model(x)) == calls
    assert not any("upsample" in name for name in operators(lambda: model(x)))

    (output, grads), (expected, expected_grads) = (
        outputs_and_gradients(m, x) for m in (model, stock)
    )
    assert_near(output, expected)
    assert_near(
        *(
            torch.cat([g.flatten() for g in some if g is not None])
            for some in (grads, expected_grads)
        )
    )

    model, x = model.float(), x.float()
    assert_near(first_tensor(model(x)), expected)
    with torch.autocast(device.type, torch.bfloat16):
        assert outputs_and_gradients(model, x)[0].dtype == first_tensor(stock.float()(x)).dtype


def test_a_foreign_model_scripts_and_compiles_whole():
    model, x = tg.accelerate(MODELS["lraspp"][0]().eval()), torch.randn(1, 3, 32, 32)
    assert_near(torchscript.script(model)(x)["out"], model(x)["out"])
    assert_same(torch.compile(model, backend="eager", fullgraph=True)(x)["out"], model(x)["out"])


def helper(x, like):
    return renamed(x, like.shape[2:], mode="bilinear")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.blocks = nn.ModuleList(
            [nn.Conv2d(8, 8, 3, padding="same", groups=8), nn.Conv2d(8, 8, 1)]
        )
        self.up = nn.Upsample(scale_factor=2)
        self.blur = nn.Parameter(torch.randn(8, 1, 2, 2))

    def forward(self, x):
        y = self.stem(x)
        for block in self.blocks:
            y = block(y).tanh()
        return helper(F.conv2d(self.up(y), self.blur, groups=8), x)


def test_the_user_sees_what_was_rerouted_and_can_undo_it():
    model, x = tg.accelerate(tg.accelerate(Net())), torch.randn(2, 3, 12, 14)
    assert tg.accelerated_modules(model) == {
        "": ["conv2d", "interpolate"],
        "stem": ["conv2d"],
        "blocks.0": ["conv2d"],
        "up": ["interpolate"],
    }
    assert repr(model) == repr(Net())
    tg.accelerate(model, enabled=False)
    assert [type(m) for m in model.modules()] == [type(m) for m in Net().modules()]
    assert not tg.accelerated_modules(model)
    assert not our_calls(lambda: model(x))


def saved_and_loaded(model, _):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


SIDES = [{2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}]
CONVERTERS = {
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "save": saved_and_loaded,
    "trace": torchscript.trace,
    "compile": lambda model, _: torch.compile(model, backend="aot_eager", fullgraph=True),
    "export": lambda model, x: torch.export.export(model, (x,), dynamic_shapes=SIDES).module(),
    "checkpoint": lambda model, _: lambda x: checkpoint(model, x, use_reentrant=False),
}


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("converter", CONVERTERS)
def test_converted_models_stay_accelerated(converter, device):
    stock = Net().to(device)
    converted = CONVERTERS[converter](
        tg.accelerate(copy.deepcopy(stock)), torch.randn(2, 3, 12, 14, device=device)
    )
    x = torch.randn(2, 3, 17, 10, device=device, requires_grad=True)
    assert_near(
        *(torch.autograd.grad(model(x).square().sum(), x)[0] for model in (converted, stock))
    )
    assert {"torch_gradops::_interpolate", "torch_gradops::conv2d"} <= operators(
        lambda: converted(x)
    )


def test_hooks_run_and_nothing_leaks():
    model, seen = Net(), []

    def hook(*_):
        other = threading.Thread(target=lambda: seen.append(torch._C._len_torch_function_stack()))
        other.start()
        other.join()

    model.up.register_forward_hook(hook)
    tg.accelerate(model)(torch.randn(1, 3, 8, 8))
    with pytest.raises(RuntimeError, match="channels"):
        model(torch.randn(1, 6, 8, 8))
    assert seen == [0]
    assert torch._C._len_torch_function_stack() == 0


def test_what_we_cannot_do_stays_stock():
    layer = tg.accelerate(nn.Conv2d(3, 3, 3, groups=3))
    assert not our_calls(lambda: layer(torch.randn(3, 8, 8)))
    with pytest.raises(RuntimeError, match="Kernel size"):
        layer(torch.randn(1, 3, 2, 8))
    assert tg.accelerate(nn.Upsample(2**24))(torch.ones(1, 1, 2)).shape == (1, 1, 2**24)
    assert torch.fx.symbolic_trace(tg.accelerate(Net()))(torch.randn(1, 3, 8, 8)).shape == (
        1,
        8,
        8,
        8,
    )
