"""Loading the library, and what it says about itself."""

import shutil
from pathlib import Path

import pytest
import torch

import torch_gradops as tg

from .checks import run_python

ROOT = Path(__file__).parent.parent


def test_build_info_describes_this_process():
    info = tg.build_info()
    assert info.torch_version.split(".")[:2] == torch.__version__.split(".")[:2]
    capability = torch.backends.cpu.get_cpu_capability()
    assert info.cpu_capability == (capability if capability.startswith("AVX") else "DEFAULT")
    assert (info.cuda_version is None) == (info.cuda_architectures is None)


@pytest.fixture
def package_copy(tmp_path):
    return shutil.copytree(Path(tg.__file__).parent, tmp_path / "torch_gradops")


def test_another_torch_version_says_how_to_rebuild(package_copy):
    (package_copy / "lib/torch_version.txt").write_text("2.3.1\n")
    error = run_python("-c", "import torch_gradops", cwd=package_copy.parent).stderr
    assert f"built for torch 2.3.1, but torch {torch.__version__} is running" in error
    assert "pip install --force-reinstall --no-deps --no-cache-dir" in error


def test_an_unbuilt_checkout_says_how_to_build(package_copy):
    shutil.rmtree(package_copy / "lib")
    assert "make build" in run_python("-c", "import torch_gradops", cwd=package_copy.parent).stderr


@pytest.mark.skipif(
    tg.build_info().cuda_version is not None or not torch.cuda.is_available(),
    reason="needs a GPU and a CPU-only build",
)
def test_a_cpu_only_build_says_how_to_add_cuda():
    with pytest.raises(RuntimeError, match="TORCH_GRADOPS_CUDA=1 pip install"):
        tg.resize_bilinear(torch.ones(1, 1, 2, 2, device="cuda"), (3, 3))


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads through /proc")
def test_kernels_run_on_pytorchs_thread_pool():
    program = """
import os, torch, torch_gradops as tg
torch.set_num_threads(3)
count = lambda: len(os.listdir("/proc/self/task"))
x, before = torch.ones(1, 8, 8, 8), count()
tg.resize_bilinear(x, (256, 256))
ours = count()
torch.ones(1 << 20).sum()
print(ours - before, count() - ours)
"""
    assert run_python("-c", program, cwd=ROOT).stdout.split() == ["2", "0"]
