"""Loads the compiled operators, after checking that they fit the running PyTorch."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import torch

_LIB = Path(__file__).parent / "lib"
_LIBRARY = _LIB / ("libtorch_gradops.dylib" if sys.platform == "darwin" else "libtorch_gradops.so")
cmake_prefix_path = str(_LIB.parent / "share/cmake")
"""Where `find_package(TorchGradops)` should look."""
_REBUILD = (
    "Run this in the torch_gradops checkout:\n"
    f"  {sys.executable} -m pip install --force-reinstall --no-deps --no-cache-dir ."
)


class BuildInfo(NamedTuple):
    """What this copy of the library was compiled for."""

    torch_version: str
    cuda_version: str | None  # None in a CPU-only build
    cuda_architectures: str | None
    cpu_capability: str  # the instruction set in use: "AVX512", "AVX2" or "DEFAULT"


def build_info() -> BuildInfo:
    """Return the PyTorch and CUDA versions built for, and the CPU instruction set in use."""
    torch_version, cuda, architectures, cpu = torch.ops.torch_gradops.build_info()
    return BuildInfo(torch_version, cuda or None, architectures or None, cpu)


def _load() -> None:
    if not _LIBRARY.exists():
        raise ImportError(
            f"torch_gradops is not built in {_LIB.parent}. Run `make build` there or, to use an "
            "installed copy, start Python from another folder."
        )
    built_for = (_LIB / "torch_version.txt").read_text().strip()
    # PyTorch's C++ interface changes with every minor release.
    if built_for.split(".")[:2] != torch.__version__.split(".")[:2]:
        raise ImportError(
            f"torch_gradops was built for torch {built_for}, but torch {torch.__version__} is "
            f"running. {_REBUILD}"
        )
    try:
        torch.ops.load_library(os.environ.get("TORCH_GRADOPS_LIBRARY", _LIBRARY))
    except OSError as error:
        raise ImportError(
            f"torch_gradops does not load with torch {torch.__version__}: "
            f"{error.__cause__ or error}. {_REBUILD}"
        ) from error


_load()
ops = torch.ops.torch_gradops
