"""Results recorded from TensorFlow by the scripts here. `record_tensorflow.py` ran with seed 1."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch


def load(family):
    """Return one pytest parameter per case: its description, with its tensors under "arrays"."""
    with np.load(Path(__file__).with_name(f"{family}.npz")) as data:
        cases = {case["id"]: case | {"arrays": {}} for case in json.loads(str(data["index"]))}
        for key in set(data.files) - {"index"}:
            case_id, name = key.split("/")
            cases[case_id]["arrays"][name] = torch.from_numpy(data[key])
    return [pytest.param(case, id=name) for name, case in cases.items()]


def arrays_on(device, case):
    return {name: tensor.to(device) for name, tensor in case["arrays"].items()}
