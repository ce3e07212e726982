"""Saved models, in this release and from earlier ones, and the ways that users run the ops."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch.utils.checkpoint import checkpoint

import torch_gradops as tg

from . import torchscript
from .checks import assert_near, assert_same, both_ways, run_python
from .every_family import EveryFamily, exported, with_example

STORED = Path(__file__).with_name("stored")
RUN_SAVED = """
import sys, torch, torch_gradops
folder, load = sys.argv[1], {loader}
x, expected = torch.load(folder + "/case.pt")
torch.testing.assert_close(load(folder + "/model.pt2")(x), expected, rtol=1e-4, atol=1e-4)
"""


def assert_gives_recorded_results(model, recorded):
    results = both_ways(model, [recorded["example"]], recorded["expected"])
    torch.testing.assert_close(
        results, [recorded["expected"], recorded["expected_grad"]], rtol=1e-4, atol=1e-4
    )


def test_files_stored_by_release_0_1_still_open():
    state = torch.load(STORED / "every_family_state.pt")
    model = with_example()
    model.load_state_dict(state)
    assert_gives_recorded_results(model, state)
    assert_gives_recorded_results(torchscript.load(STORED / "every_family.pt"), state)
    assert_gives_recorded_results(torch.export.load(STORED / "every_family.pt2").module(), state)


@pytest.mark.parametrize("name", ["crf", "loss", "layers", "accelerated", "lattice"])
def test_objects_pickled_by_release_0_1_still_open(name):
    stored = torch.load(STORED / "pickled_layers.pt", weights_only=False)
    x, held = stored["x"], stored[name]
    if name == "lattice":
        result = tg.lattice_filter(x, held)
    else:
        result = held(x, x) if name in ("crf", "loss") else held(x)
        held.load_state_dict(held.state_dict())
    if name == "accelerated":
        assert [type(layer) for layer in held] == [nn.Conv2d, nn.Upsample]
    assert_near(result, stored["expected"][name])


def test_operator_schemas_extend_the_stored_ones():
    """Saved models name these. An operator may only gain trailing arguments with defaults."""
    ours = {s.name: s for s in torch._C._jit_get_all_schemas() if "torch_gradops::" in s.name}
    stored = [*map(torch._C.parse_schema, (STORED / "schemas.txt").read_text().splitlines())]
    assert ours.keys() == {schema.name for schema in stored}
    for old in stored:
        new, count = ours[old.name], len(old.arguments)
        kept, (_, returns) = str(old).partition(") -> ")[0], str(new).split(" -> ")
        assert str(new).startswith((f"{kept}) -> ", f"{kept}, "))
        assert returns == str(old).split(" -> ")[1]
        assert all(argument.has_default_value() for argument in new.arguments[count:])


@pytest.mark.parametrize("form", ["export", "AOTInductor"])
def test_a_saved_program_runs_in_a_new_process_at_a_new_size(form, device, tmp_path):
    model = EveryFamily().to(device).requires_grad_(False)
    program, path = (
        exported(model, torch.randn(2, 3, 12, 16, device=device)),
        str(tmp_path / "model.pt2"),
    )
    if form == "export":
        torch.export.save(program, path)
        loader = "lambda path: torch.export.load(path).module()"
    else:
        torch._inductor.aoti_compile_and_package(program, package_path=path)
        loader = "torch._inductor.aoti_load_package"
    x = torch.randn(2, 3, 21, 13, device=device)
    torch.save((x, model(x)), tmp_path / "case.pt")
    run = run_python("-c", RUN_SAVED.format(loader=loader), tmp_path)
    assert run.returncode == 0, run.stderr[-3000:]


def trainable():
    torch.manual_seed(0)
    stock = nn.Sequential(nn.Conv2d(3, 3, 3, groups=3), nn.Upsample(scale_factor=1.5))
    return nn.Sequential(stock, EveryFamily()).double(), torch.randn(2, 1, 3, 9, 10).double()


def train_one_rank(rank, folder):
    distributed.init_process_group(
        "gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2
    )
    model, batches = trainable()
    tg.accelerate()
    parallel = nn.parallel.DistributedDataParallel(model)
    for _ in range(2):
        model.zero_grad()
        parallel(batches[rank]).square().sum().backward()
    torch.save([x.grad for x in model.parameters()], f"{folder}/{rank}.pt")
    distributed.barrier()
    # Gloo's threads outlive destroy_process_group, and abort the process if they drop a tensor
    # while Python shuts down: github.com/pytorch/pytorch/issues/190489. So there is no shutdown.
    os._exit(0)


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_rank, (tmp_path,), nprocs=2)
    model, batches = trainable()
    sum(model(batch).square().sum() / 2 for batch in batches).backward()
    for rank in range(2):
        torch.testing.assert_close(
            torch.load(tmp_path / f"{rank}.pt"), [x.grad for x in model.parameters()]
        )


def test_forked_data_loader_workers():
    model, images = EveryFamily().requires_grad_(False), torch.randn(4, 3, 120, 130)
    expected = model(images[:2])  # starts this process's threads before the fork
    loader = torch.utils.data.DataLoader(
        images,
        2,
        num_workers=2,
        collate_fn=lambda batch: model(torch.stack(batch)),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_near(next(iter(loader)), expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant, device):
    model, x = EveryFamily().to(device), torch.randn(2, 3, 9, 10, device=device, requires_grad=True)
    twin = copy.deepcopy(model)
    model(x).square().sum().backward()
    checkpoint(twin, x, use_reentrant=reentrant).square().sum().backward()
    assert_same([p.grad for p in twin.parameters()], [p.grad for p in model.parameters()])


def test_several_threads_at_once(device):
    model = EveryFamily().to(device)
    inputs = [[torch.randn(1, 3, 60 + 7 * i, 90, device=device)] for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: both_ways(model, x), inputs))
    assert_same(results, [both_ways(model, x) for x in inputs])
