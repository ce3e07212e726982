"""The layers of every rank, against `torch.nn`'s and against our functions."""

import io
import pickle
import random

import pytest
import torch

import torch_gradops as tg

from .. import torchscript
from ..checks import both_ways

RANKS = pytest.mark.parametrize("rank", [1, 2, 3])
KINDS = pytest.mark.parametrize("kind", ["Conv", "ConvTranspose", "MaxPool", "AvgPool"])


def random_options(rng, kind, rank):
    taps = [rng.randint(1, 4) for _ in range(rank)]
    options = {
        "kernel_size": tuple(taps),
        "stride": tuple(rng.randint(1, 3) for _ in taps),
        "padding": tuple(rng.randint(0, k // 2) for k in taps),
    }
    if kind != "AvgPool":
        options["dilation"] = rng.choice([1, 2])
    if kind == "Conv":
        options["padding_mode"] = rng.choice(["zeros", "zeros", "reflect", "circular"])
    if kind == "ConvTranspose":
        options["output_padding"] = tuple(rng.randrange(s) for s in options["stride"])
    if "Conv" in kind:
        return options | {"in_channels": 4, "out_channels": 6, "groups": rng.choice([1, 2])}
    if kind == "AvgPool":
        options["count_include_pad"] = rng.random() < 0.5
    return options | {"ceil_mode": rng.random() < 0.5}


@RANKS
@KINDS
@pytest.mark.seeds(15)
def test_numbers_mean_what_they_do_in_pytorch(seed, kind, rank, device):
    rng = random.Random(seed)
    options = random_options(rng, kind, rank)
    ours, theirs = (
        getattr(home, f"{kind}{rank}d")(**options).to(device, torch.double)
        for home in (tg.nn, torch.nn)
    )
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn([2, 4, *(rng.randint(7, 12) for _ in range(rank))][rng.random() < 0.3 :]).to(
        device, torch.double
    )
    torch.testing.assert_close(both_ways(ours, [x]), both_ways(theirs, [x]))


def same_layer(kind, rank):
    channels = (4, 4) if "Conv" in kind else ()
    return getattr(tg.nn, f"{kind}{rank}d")(*channels, 3, 2, "same")


@RANKS
@KINDS
def test_same_is_the_functions(kind, rank):
    layer, x = same_layer(kind, rank), torch.randn(2, 4, *[6] * rank)
    name = {
        "Conv": "conv{}d",
        "ConvTranspose": "conv{}d_transpose",
        "MaxPool": "max_pool{}d",
        "AvgPool": "avg_pool{}d",
    }[kind]
    leading = tuple(layer.parameters()) or (3,)
    assert torch.equal(
        layer(x), getattr(tg, name.format(rank))(x, *leading, strides=2, padding="SAME")
    )


@pytest.mark.parametrize("mode", ["zeros", "replicate"])
def test_a_causal_layer_reads_no_later_sample(mode):
    layer, x = (
        tg.nn.Conv1d(2, 2, 3, padding="causal", dilation=2, padding_mode=mode),
        torch.randn(1, 2, 12),
    )
    torch.testing.assert_close(layer(x)[..., :7], layer(x[..., :7]))


@RANKS
@KINDS
@pytest.mark.filterwarnings("ignore")
def test_layers_survive_each_way_of_saving(kind, rank):
    layer = torch.nn.Sequential(same_layer(kind, rank))
    x, other = (torch.randn(2, 4, *[side] * rank) for side in (6, 7))
    file = io.BytesIO()
    torchscript.save(torchscript.script(layer), file)
    file.seek(0)
    copies = [
        pickle.loads(pickle.dumps(layer)),
        torchscript.load(file),
        torchscript.trace(layer, x),
        torch.fx.symbolic_trace(layer),
        torch.compile(layer, backend="aot_eager", fullgraph=True),
    ]
    torch.compiler.reset()
    for copy in copies:
        assert torch.equal(copy(other), layer(other))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tg.nn.Conv2d(1, 1, 3, padding="causal"), "Conv2d: padding must be"),
        (lambda: tg.nn.MaxPool3d(3, padding="full"), "MaxPool3d: padding must be"),
        (lambda: tg.nn.AvgPool1d(3, padding="same", ceil_mode=True), "AvgPool1d: ceil_mode"),
        (lambda: tg.nn.MaxPool1d(3)(torch.ones(1, 1, 4, 4)), "MaxPool1d: input must be"),
        (lambda: tg.nn.MaxPool2d((3, 3, 3))(torch.ones(1, 1, 4, 4)), "MaxPool2d: .*numbers"),
    ],
)
def test_mistakes_name_the_layer(make, words):
    with pytest.raises(ValueError, match=words):
        make()
