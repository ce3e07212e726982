"""Runs the value tests again on the back ends that this machine would not choose by itself."""

import os
from pathlib import Path

import pytest

import torch_gradops as tg

from .checks import run_python

ROOT = Path(__file__).parent.parent
EMULATED_LIBRARY = ROOT / "build/cmake/tests/libtorch_gradops_emulated.so"
INSTRUCTION_SETS = ["DEFAULT", "AVX2", "AVX512"]
OLDER_SETS = INSTRUCTION_SETS[: INSTRUCTION_SETS.index(tg.build_info().cpu_capability)]


def assert_kernel_tests_pass(**variables):
    run = run_python(
        "-m", "pytest", "-x", "-m", "kernels and not large", cwd=ROOT, env=os.environ | variables
    )
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-4000:]


@pytest.mark.parametrize("name", OLDER_SETS)
def test_older_instruction_set(name):
    assert_kernel_tests_pass(ATEN_CPU_CAPABILITY=name.lower())


@pytest.mark.skipif(not EMULATED_LIBRARY.exists(), reason="`make test` builds it if nvcc is there")
def test_cuda_kernels_in_emulation():
    assert_kernel_tests_pass(TORCH_GRADOPS_LIBRARY=str(EMULATED_LIBRARY))
