"""Direct calls of every operator, with one argument spoiled at random.

Each must give a repeatable result, or an exception that names the op, an argument, the rule and
what was received.
"""

import math
import random
import re
from functools import cache

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..checks import assert_same, both_ways
from ..samples import SAMPLES

SCHEMAS = {
    schema.name.removeprefix("torch_gradops::"): schema
    for schema in torch._C._jit_get_all_schemas()
    if schema.name.startswith("torch_gradops::")
}
NOT_ON_TENSORS = {"build_info", "_force_conv_route", "_accelerate", "_accelerated_calls"}
# These hand their arguments to ATen, and so give its errors.
PASS_THROUGH = {"_aten_resize", "_aten_resize_grad"}
# An operator that serves public functions speaks in their names, and their arguments'.
FILTERS = "high_dim_filter bilateral_filter dense_crf CrfRnn DenseCrfLoss"
SERVES = {
    "_interpolate": "interpolate",
    "interpolate_grad": "interpolate",
    "_lattice_graph": f"build_lattice {FILTERS}",
    "image_lattice": FILTERS,
    "dense_crf": "lattice_filter",
    "crf_rnn": "CrfRnn lattice_filter",
    "dense_crf_loss_inputs": "DenseCrfLoss interpolate",
    **{f"max_pool{rank}d_with_indices": f"max_pool{rank}d" for rank in (1, 2, 3)},
    **dict.fromkeys(["_lattice_weights", "_lattice_weights_jacobian"], "build_lattice"),
    **dict.fromkeys(
        ["_mean_field", "_mean_field_grad", "_mean_field_train"], "mean_field lattice_filter"
    ),
    **dict.fromkeys(
        ["_lattice_apply", "_lattice_correlate", "dense_crf_loss", "image_filter"], "lattice_filter"
    ),
}
PUBLIC_ARGUMENTS = (
    r"lattice|values|input|rgb|guide|logits|probabilities|theta_\w+|size|grad"
    "|the result|the window|the padded|a mix|a parameter|a derivative"
)
# Each is small, or too large for any memory.
INTEGERS = [0, 1, 2, 3, 5, 64, -1, -7, 2**40, -(2**40), 2**62 - 1, 2**63 - 1]
FLOATS = [0.0, -1.0, 0.3, 2.0, 1e-30, 1e30, 1e300, math.inf, math.nan]
STRINGS = ["", "NHWC", "NCHW", "HWIO", "SAME", "VALID", "EXPLICIT", "area", "bicubic", "after", "é"]
DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.half, torch.double, torch.cfloat]


@cache
def good_calls(device):
    """Return the arguments that the samples give each operator, from Python or from another."""
    calls = {}

    def note(op, args, kwargs):
        name = str(op).split(".")
        if name[0] == "torch_gradops" and not kwargs:
            calls.setdefault(name[1], []).append(args)
        return op(*args, **(kwargs or {}))

    class FromPython(TorchFunctionMode):
        def __torch_function__(self, op, types, args=(), kwargs=None):
            return note(op, args, kwargs)

    class FromOperators(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            return note(op, args, kwargs)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for sample in SAMPLES:
            inputs = [x.to(device) for x in sample.make(2, 6, 7)]
            with FromPython(), FromOperators():
                both_ways(sample.module.to(device), inputs)
                sample.module(*inputs)
    x, ops = torch.rand(2, 3, 6, 7, device=device), torch.ops.torch_gradops
    calls.setdefault("logits_from_labels", []).append([(3 * x[:, 0]).long(), 3, 0.7, 255])
    calls.setdefault("_mean_field", []).append(calls["_mean_field_train"][0])
    calls.setdefault("lattice_filter", []).append([x, ops.build_lattice(x), "after", False])
    return calls


def spoiled_tensor(rng, x):
    axis = rng.randrange(x.dim()) if x.dim() else None
    wild = FLOATS[-2:] if x.is_floating_point() else [1, 100, *[-1, 2**31 - 1] * x.dtype.is_signed]
    changes = [
        lambda: x.to(rng.choice(DTYPES)),
        lambda: x[None],
        lambda: x.flatten(),
        lambda: x.new_ones(()),
        lambda: x.to("meta"),
        lambda: x.masked_fill(torch.rand(x.shape, device=x.device) < 0.3, rng.choice(wild)),
    ]
    if x.numel() and axis is not None:
        changes += [
            lambda: x.select(axis, 0),
            lambda: x.narrow(axis, 0, rng.choice([0, 1, x.shape[axis] - 1])),
            lambda: torch.cat([x, x], axis),
            lambda: x.transpose(axis, -1),
        ]
    return rng.choice(changes)()


def spoiled(rng, value, kind):
    if kind.kind() == "OptionalType":
        kind = kind.getElementType()
        if value is not None and rng.random() < 0.2:
            return None
    if kind.kind() == "ListType":
        items = list(value or [])
        at = rng.randrange(len(items)) if items else 0
        if items and rng.random() < 0.25:
            return rng.choice([[], items[1:], items * 2, items[::-1]])
        items[at : at + 1] = [spoiled(rng, items[at] if items else None, kind.getElementType())]
        return items
    if kind.kind() == "TensorType":
        return spoiled_tensor(rng, torch.ones(3) if value is None else value.detach())
    choices = {"BoolType": [False, True], "FloatType": FLOATS, "StringType": STRINGS}
    return rng.choice(choices.get(kind.kind(), INTEGERS))


def spoil_one(rng, schema, good):
    arguments = [*good, *(argument.default_value for argument in schema.arguments[len(good) :])]
    places = [i for i, argument in enumerate(schema.arguments) if argument.name != "memory_format"]
    at = rng.choice(places)
    arguments[at] = spoiled(rng, arguments[at], schema.arguments[at].type)
    if "iterations" in schema.arguments[at].name:  # any number may be asked for, and takes its time
        arguments[at] = min(arguments[at], 5)
    return arguments


def described(value):
    if isinstance(value, Tensor):
        return f"{value.dtype}{list(value.shape)} on {value.device}"
    return [described(item) for item in value] if isinstance(value, list | tuple) else value


def names_its_cause(name, message, arguments):
    if "meta" in message and " on meta" in str(described(arguments)):
        return True  # PyTorch's own refusal of a tensor without data
    ops = "|".join([name, *SERVES.get(name, "").split()])
    subjects = "|".join([*(x.name for x in SCHEMAS[name].arguments), PUBLIC_ARGUMENTS])
    subject, rule = rf"(?=.*\b({subjects})\b.*, got )", r".*\b(must|may|needs|give)\b"
    return re.match(rf"({ops}): {subject}{rule}", message)


@pytest.mark.parametrize(
    "message",
    [
        "resize: something failed",
        "aten: size must be positive, got 0",
        "resize: it must fit, got 0",
    ],
)
def test_a_vague_message_would_be_caught(message):
    assert names_its_cause("resize", "resize: size must be positive, got 0", [])
    assert not names_its_cause("resize", message, [])


@pytest.mark.kernels
@pytest.mark.seeds(2)
@pytest.mark.filterwarnings("error:Casting complex")
@pytest.mark.parametrize("name", sorted(SCHEMAS.keys() - NOT_ON_TENSORS - PASS_THROUGH))
def test_a_spoiled_call_works_or_names_its_cause(name, seed, device):
    rng, op = random.Random(f"{name} {seed}"), getattr(torch.ops.torch_gradops, name)
    for _ in range(40):
        arguments = spoil_one(rng, SCHEMAS[name], rng.choice(good_calls(device)[name]))
        message = None
        try:
            result = op(*arguments)
        except (ValueError, TypeError, IndexError, RuntimeError) as error:
            message = str(error)
        if message is None:
            assert_same(op(*arguments), result)
        elif name != "_require_range":  # whose message is an argument
            assert names_its_cause(name, message, arguments), f"{message} {described(arguments)}"
