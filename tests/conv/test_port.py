"""The example's port of a Keras network, against TensorFlow's recorded results."""

from pathlib import Path

import pytest

from examples import port_segmenter as example

from .. import torchscript
from ..checks import run_python

WEIGHTS, CASES = example.read_recording(example.RECORDING)


def errors(model, size, device):
    case = {name: values.to(device) for name, values in CASES[size].items()}
    return example.errors(model.to(device), WEIGHTS, case)


@pytest.mark.parametrize("size", CASES)
def test_logits_and_gradients_match_tensorflow(size, device):
    assert max(errors(example.Segmenter(), size, device)) < 1e-4


@pytest.mark.parametrize("size", CASES)
def test_the_naive_port_is_far_off(size, device):
    assert min(errors(example.NaiveSegmenter(), size, device)) > 1e-2


def test_one_scripted_port_serves_every_size(device):
    scripted = torchscript.script(example.Segmenter())
    assert max(max(errors(scripted, size, device)) for size in CASES) < 1e-4


def test_the_example_runs():
    run = run_python("-m", "examples.port_segmenter", cwd=Path(__file__).parents[2])
    assert run.stdout.count("torch_gradops") == len(CASES), run.stderr
