"""`accelerate`, under PyTorch's tools and in models that were written without it in mind."""

import copy
import io
import threading
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._inductor import config
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import torch_gradops as tg
from benchmarks.networks import NETWORKS, outputs_of

from .. import torchscript
from ..checks import acceleration, assert_near, assert_same, both_ways, events, run_python

RESIZES = {"upsample_bilinear2d", "upsample_bilinear2d_backward"}
CONVOLUTIONS = {"convolution", "convolution_backward"}


def taken(task):
    """Return a task's result, and the ATen operators of which we took a call."""
    with acceleration(True):
        tg.accelerated_calls(reset=True)
        result = task()
    return result, {op for op, counts in tg.accelerated_calls().items() if counts.ours}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.depthwise = nn.Conv2d(8, 8, 3, padding="same", groups=8)

    def forward(self, x):
        y = self.depthwise(self.stem(x).tanh())
        return F.interpolate(y, x.shape[2:], mode="bilinear").sin()


def test_importing_changes_nothing_and_switching_prints_nothing():
    program = """
import torch
kernels = lambda: torch._C._dispatch_dump("aten::upsample_bilinear2d")
before = kernels()
import torch_gradops as tg
tg.accelerate(enabled=False)
assert kernels() == before
tg.accelerate()
once = kernels()
tg.accelerate(enabled=False), tg.accelerate()
assert kernels() == once != before
"""
    run = run_python("-W", "error::UserWarning", "-c", program, cwd=Path(__file__).parents[2])
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_the_model_is_returned_as_it_is():
    subclasses = []

    class Registered(nn.Upsample):
        def __init_subclass__(cls):
            subclasses.append(cls)

    model = Registered(scale_factor=2)
    with acceleration(False):
        assert tg.accelerate(model) is model
        assert tg.accelerate(model, enabled=False) is model
    assert (type(model), subclasses) == (Registered, [])


def test_false_in_the_models_place_is_refused():
    with pytest.raises(TypeError, match=r"accelerate: model .* got bool.*enabled=False"):
        tg.accelerate(False)


def test_the_counts_and_the_profiler_tell_what_ran():
    x = torch.randn(1, 2, 9, 9)

    def task():
        F.interpolate(x, (20, 20), mode="bilinear"), F.avg_pool2d(x, 2)
        F.avg_pool2d(x, 2, divisor_override=3)
        tg.conv2d(torch.randn(2, 32, 40, 40), torch.randn(32, 32, 3, 3))  # which calls ATen

    shown, _ = taken(partial(events, task))
    expected = {"upsample_bilinear2d": (1, 0), "avg_pool2d": (1, 1)}
    assert tg.accelerated_calls() == expected
    assert {f"torch_gradops::{op}" for op in expected} <= shown
    assert "torch_gradops::upsample_bilinear2d" not in events(task)
    assert tg.accelerated_calls() == expected


@pytest.mark.parametrize("on_in_backward", [False, True])
@pytest.mark.parametrize("on_in_forward", [False, True])
def test_checkpointing_saves_the_same_whatever_the_switch(on_in_forward, on_in_backward, device):
    x = torch.tensor([[[[0.0, 3]]]], device=device, requires_grad=True)
    with acceleration(on_in_forward):
        y = checkpoint(
            lambda x: F.interpolate(x, (1, 2), mode="area").exp(), x, use_reentrant=False
        )
    with acceleration(on_in_backward):
        y.sum().backward()
    assert_near(x.grad, x.exp())


class Tagged(torch.Tensor):
    """A subclass, as MONAI's MetaTensor is."""


def saved_and_loaded(model, _):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def in_a_thread(model, _):
    def run(x):
        results = []
        thread = threading.Thread(target=lambda: results.append(model(x)))
        thread.start()
        thread.join()
        return results[0]

    return run


SIDES = [{2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}]
CONVERTERS = {
    "forward alone": lambda model, _: model.forward,
    "save": saved_and_loaded,
    "script": lambda model, _: torchscript.script(model),
    "trace": torchscript.trace,
    "fx": lambda model, _: torch.fx.symbolic_trace(model),
    "export": lambda model, x: torch.export.export(model, (x,), dynamic_shapes=SIDES).module(),
    "inductor": lambda model, _: torch.compile(model, fullgraph=True, dynamic=True),
    "checkpoint": lambda model, _: partial(checkpoint, model, use_reentrant=False),
    "vmap": lambda model, _: lambda x: torch.vmap(model)(x[:, None])[:, 0],
    "subclass": lambda model, _: lambda x: model(x.as_subclass(Tagged)).as_subclass(torch.Tensor),
    "thread": in_a_thread,
}


@pytest.mark.parametrize("converter", CONVERTERS)
def test_every_way_to_run_a_model_reaches_our_kernels(converter, device):
    torch.compiler.reset()
    model, x = Net().to(device), torch.randn(2, 3, 17, 10, device=device)
    converted = CONVERTERS[converter](model, torch.randn(2, 3, 12, 14, device=device))
    results, ops = taken(lambda: both_ways(converted, [x]))
    assert ops == RESIZES | CONVOLUTIONS
    for actual, expected in zip(results, both_ways(model, [x]), strict=True):
        assert_near(actual, expected)


def test_second_order_and_forward_mode(device):
    model = Net().to(device, torch.float64)
    x = torch.randn(1, 3, 5, 4, device=device, dtype=torch.float64, requires_grad=True)
    with acceleration(True):
        assert torch.autograd.gradcheck(model, x, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(model, x)


def test_flops_are_still_counted():
    model = Net()

    def flops():
        with FlopCounterMode(display=False) as counter:
            model(torch.ones(1, 3, 20, 20)).sum().backward()
        return counter.get_total_flops()

    assert taken(flops) == (flops(), RESIZES | CONVOLUTIONS)


@pytest.mark.filterwarnings("ignore")
def test_quantisation_aware_training_still_finds_its_layers():
    quantization = pytest.importorskip("torch.ao.quantization")
    with acceleration(False):
        model = tg.accelerate(Net())
        model.qconfig = quantization.get_default_qat_qconfig()
        prepared = quantization.prepare_qat(model)
    assert hasattr(prepared.depthwise, "weight_fake_quant")


class Resizes(nn.Module):
    def forward(self, x):
        volume, row = x.unflatten(1, (1, -1)), x[:, :, 0]
        return [
            F.interpolate(x, scale_factor=1.5),
            F.interpolate(
                x, scale_factor=20 / x.shape[2], mode="bicubic", recompute_scale_factor=True
            ),
            F.interpolate(x, (5, 4), mode="bilinear", antialias=True),
            F.interpolate(x, (5, 4), mode="area"),
            F.interpolate(row, 5, mode="area"),
            F.interpolate(volume, scale_factor=2, mode="trilinear", align_corners=True),
            F.interpolate(x, scale_factor=1.01, mode="bicubic"),  # we leave these two to PyTorch
            F.interpolate(x.detach().byte(), 30).float(),
        ]


def test_inductor_keeps_our_resizes_and_the_users_pass(request):
    torch.compiler.reset()
    seen, x = [], torch.rand(2, 4, 9, 11).contiguous(memory_format=torch.channels_last)

    def users(graph):
        seen.append(graph)

    def joined(op, x):
        return torch.cat([y.flatten() for y in op(x)])

    request.addfinalizer(lambda: setattr(config, "pre_grad_custom_pass", None))
    config.pre_grad_custom_pass = users
    compiled = partial(joined, torch.compile(Resizes(), fullgraph=True))
    expected = both_ways(partial(joined, Resizes()), [x])
    results, ops = taken(lambda: both_ways(compiled, [x]))
    forward = ["upsample_nearest2d", "upsample_bicubic2d", "_upsample_bilinear2d_aa"]
    forward += ["_adaptive_avg_pool2d", "upsample_trilinear3d"]
    assert ops == {op + way for op in forward for way in ("", "_backward")}
    assert tg.accelerated_calls()["upsample_bicubic2d"] == (1, 1)
    torch.testing.assert_close(results, expected)
    assert seen
    assert config.pre_grad_custom_pass is users
    # The compiled model obeys the switch too.
    assert "torch_gradops::upsample_nearest2d" not in events(lambda: compiled(x.requires_grad_()))


def test_inductor_with_a_dtensor(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    program = f"""
import os, torch, torch.nn.functional as F, torch_gradops as tg
from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=0, world_size=1)
x = torch.randn(2, 3, 8, 8)
inputs, mesh = (x, torch.randn(3, 1, 3, 3)), init_device_mesh("cpu", (1,))
layer = lambda x, w: F.interpolate(F.conv2d(x, w, groups=3), (4, 4), mode="area")
expected = layer(*inputs)
tg.accelerate()
spread = [DTensor.from_local(x, mesh, [Replicate()]) for x in inputs]
torch.testing.assert_close(torch.compile(layer, fullgraph=True)(*spread).to_local(), expected)
assert tg.accelerated_calls()["convolution"].ours == 1
os._exit(0)
"""
    run = run_python("-c", program, cwd=Path(__file__).parents[2])
    assert run.returncode == 0, run.stderr[-3000:]


def train(model, x, run):
    """Take two steps, and return the last outputs, gradients and the outputs of an EMA copy."""
    torch.manual_seed(1)  # for dropout
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.5), use_buffers=True)
    for _ in range(2):
        optimizer.zero_grad()
        outputs = run(model, x)
        sum(y.double().square().mean() for y in outputs).backward()
        optimizer.step()
        average.update_parameters(model)
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    parts = outputs, gradients, outputs_of(average.eval(), x)
    return [torch.cat([y.detach().flatten() for y in part]) for part in parts]


def checkpointed(model, x):
    return checkpoint(outputs_of, model, x, use_reentrant=False)


def autocast(model, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return outputs_of(model, x)


def distance(actual, expected):
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


@pytest.mark.parametrize("name", NETWORKS)
def test_real_models_train_alike(name, device):
    layout = [torch.contiguous_format, torch.channels_last][[*NETWORKS].index(name) % 2]
    model = NETWORKS[name].make().to(device, memory_format=layout)
    x = torch.randn(3, 3, 49, 64, device=device).contiguous(memory_format=layout)

    def run(way, dtype):
        return train(copy.deepcopy(model).to(dtype), x.to(dtype), way)

    # Float64 is the judge. A deep network magnifies rounding, so the measure is stock's own error.
    exact = run(outputs_of, torch.float64)
    for way, dtype in [(checkpointed, torch.float64), (autocast, torch.float32)]:
        stock = run(way, dtype)
        ours, ops = taken(partial(run, way, dtype))
        assert ops >= CONVOLUTIONS or device.type == "cuda"
        assert [y.dtype for y in ours] == [y.dtype for y in stock]
        for actual, old, wanted in zip(ours, stock, exact, strict=True):
            if dtype == torch.float64:
                assert distance(actual, old) < 1e-7
            elif old.isfinite().all():  # oneDNN's dilated layers may give stock NaNs
                assert distance(actual, wanted) < 2 * distance(old, wanted)
            assert actual.isfinite().all()


@pytest.mark.large
@pytest.mark.parametrize("name", NETWORKS)
def test_real_models_compile(name, device):
    """Slow rather than large: each takes Inductor minutes."""
    torch.compiler.reset()
    model = NETWORKS[name].make().to(device).eval()
    x, compiled = torch.randn(2, 3, 64, 64, device=device), torch.compile(outputs_of)
    results, ops = taken(lambda: train(copy.deepcopy(model), x, compiled))
    eager, eager_ops = taken(lambda: train(copy.deepcopy(model), x, outputs_of))
    assert {op for op in eager_ops if "pool" not in op} <= ops
    stock = train(model, x, outputs_of)
    for ours, ours_eager, expected in zip(results, eager, stock, strict=True):
        assert max(distance(ours, expected), distance(ours_eager, expected)) < 1e-3


def test_switching_while_other_threads_run():
    x, results = torch.randn(1, 4, 20, 20), []
    resize = partial(F.interpolate, x, (40, 50))
    expected = resize()
    with acceleration(True):
        workers = [
            threading.Thread(target=lambda: results.extend(resize() for _ in range(300)))
            for _ in range(3)
        ]
        for worker in workers:
            worker.start()
        while any(worker.is_alive() for worker in workers):
            tg.accelerate(enabled=len(results) % 2)
    assert_same(results, [expected] * 900)
