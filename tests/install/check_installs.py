"""Install the committed tree as new users would, outside the checkout, and train one step.

Run by `make test-install`, or `make test-install CASES="wheel uv"`. Each case is a full build.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = Path(tempfile.mkdtemp(prefix="gradops-install-"))
GIT_URL = f"git+{ROOT.as_uri()}"
BUILD_TOOLS = ("setuptools>=77", "cmake", "ninja")
TRAINING_STEP = """
import torch, torch_gradops as tg
layer, x = tg.nn.Conv2d(3, 4, 3, stride=2, padding="same"), torch.randn(2, 3, 9, 9)
loss = lambda: tg.resize_bilinear(layer(x), (9, 9)).square().mean()
before = loss()
before.backward()
torch.optim.SGD(layer.parameters(), 0.1).step()
assert loss() < before
print(torch.__version__, tg.build_info().cuda_version is not None)
"""


def run(*command, nvcc=False):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    folders = [
        folder
        for folder in variables["PATH"].split(os.pathsep)
        if not Path(folder).is_relative_to(ROOT)
    ]
    if not nvcc:
        folders = [folder for folder in folders if not Path(folder, "nvcc").exists()]
        variables |= {"CUDA_HOME": "", "CUDA_PATH": ""}
    variables["PATH"] = os.pathsep.join(folders)
    return subprocess.run(
        command, cwd=WORK, env=variables, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


@cache
def environment(name):
    run(sys.executable, "-m", "venv", WORK / name)
    run(WORK / name / "bin/python", "-m", "pip", "install", "--upgrade", "pip")
    return WORK / name / "bin/python"


def with_torch(name, *requirements):
    """Return an environment's Python, without our package, and its PyTorch version."""
    python = environment(name)
    run(python, "-m", "pip", "install", *requirements)
    run(python, "-m", "pip", "uninstall", "--quiet", "--yes", "torch_gradops")
    return python, run(python, "-W", "ignore", "-c", "import torch; print(torch.__version__)")


@cache
def clone():
    run("git", "clone", "--quiet", ROOT, WORK / "clone")
    return WORK / "clone"


def train(python, torch_version=None, cuda=False):
    version, has_cuda = run(python, "-W", "ignore", "-c", TRAINING_STEP).split()
    assert version == (torch_version or version), f"PyTorch {torch_version} became {version}"
    assert has_cuda == str(cuda)


def build_and_run_cpp_tests(cmake, prefix):
    tree = tempfile.mkdtemp(dir=WORK)
    run(cmake, "-S", clone() / "tests/cpp", "-B", tree, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(cmake, "--build", tree, "--parallel", "2")
    run(f"{tree}/api_tests")
    run(f"{tree}/run_saved_model", clone() / "tests/stored/every_family.pt")


def wheel():
    """Built by pip with isolation, beside the oldest PyTorch, with nvcc if there is one."""
    python, version = with_torch("oldest", "torch==2.11.*")
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", WORK, clone(), nvcc=True)
    (built,) = WORK.glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        for part in (
            "py.typed",
            "libtorch_gradops.so",
            "torch_gradops.h",
            "TorchGradopsConfig.cmake",
        ):
            assert any(name.endswith(part) for name in archive.namelist()), part
        for name in archive.namelist():
            assert WORK.name.encode() not in archive.read(name), f"{name} names the build folder"
    run(python, "-m", "pip", "install", built)
    train(python, version, cuda=shutil.which("nvcc") is not None)
    prefix = run(
        python, "-W", "ignore", "-c", "import torch_gradops as tg; print(tg.cmake_prefix_path)"
    )
    build_and_run_cpp_tests(shutil.which("cmake"), prefix)


def bare():
    """From a git URL, by pip with isolation, with no PyTorch there."""
    python = environment("newest")
    run(python, "-m", "pip", "install", GIT_URL)
    train(python)


def sdist():
    """By pip without isolation, beside the newest PyTorch."""
    python, version = with_torch("newest", "torch", "build", *BUILD_TOOLS)
    run(python, "-m", "build", "--sdist", "--outdir", WORK, clone())
    run(python, "-m", "pip", "install", "--no-build-isolation", *WORK.glob("*.tar.gz"))
    train(python, version)


def uv():
    """From a git URL, beside the oldest PyTorch."""
    python, version = with_torch("oldest", "torch==2.11.*", "uv", *BUILD_TOOLS)
    run(
        python,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        python,
        "--no-cache",
        "--no-build-isolation",
        GIT_URL,
    )
    train(python, version)


def libtorch():
    """By CMake alone, with PyTorch's folder standing for an unpacked LibTorch."""
    python, _ = with_torch("newest", "torch", *BUILD_TOOLS)
    torch_root = run(python, "-W", "ignore", "-c", "import torch; print(torch.__path__[0])")
    cmake, tree = python.with_name("cmake"), WORK / "libtorch-build"
    run(cmake, "-S", clone() / "csrc", "-B", tree, f"-DCMAKE_PREFIX_PATH={torch_root}")
    run(cmake, "--build", tree, "--parallel", str(os.cpu_count()))
    run(cmake, "--install", tree, "--prefix", WORK / "prefix")
    build_and_run_cpp_tests(cmake, WORK / "prefix")


if __name__ == "__main__":
    try:
        for case in (wheel, bare, sdist, uv, libtorch):
            if case.__name__ in (sys.argv[1:] or [case.__name__]):
                print(f"{case.__name__}: {case.__doc__}", flush=True)
                case()
        print("every install worked")
    finally:
        shutil.rmtree(WORK)
