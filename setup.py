"""Builds csrc/ with CMake, against the PyTorch that will run it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
TORCH_REQUIREMENT = "torch>=2.11"

LOCATE_TORCH = """
import importlib.util, json
spec = importlib.util.find_spec("torch")
print(json.dumps(spec and spec.submodule_search_locations[0]))
"""
LIST_GPUS = """
import json, torch
print(json.dumps([torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())]))
"""


def ask_python(code: str, environment: dict[str, str]) -> Any:
    command = [sys.executable, "-c", code]
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def environment_with_torch() -> dict[str, str] | None:
    """Prefer the user's own PyTorch, which pip's build isolation hides through two variables."""
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE")
    unhidden = {name: value for name, value in os.environ.items() if name not in hiding}
    candidates = (unhidden, dict(os.environ))
    return next((env for env in candidates if ask_python(LOCATE_TORCH, env)), None)


def cuda_architectures(environment: dict[str, str]) -> str:
    if chosen := os.environ.get("TORCH_CUDA_ARCH_LIST"):
        return chosen
    visible = sorted({f"{major}.{minor}" for major, minor in ask_python(LIST_GPUS, environment)})
    return " ".join(visible)


def tool(name: str) -> str:
    """Find a build tool, also in a virtual environment that is not activated."""
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = shutil.which(name, path=path)
    if found is None:
        raise SystemExit(f"torch_gradops needs {name} to build. Run: pip install cmake ninja")
    return found


class BuildWithCMake(build_ext):
    def run(self) -> None:
        environment = environment_with_torch()
        if environment is None:
            raise SystemExit("torch_gradops needs PyTorch to build. Run: pip install torch")
        in_checkout = self.inplace or self.editable_mode
        tree = ROOT / "build/cmake" if in_checkout else Path(self.build_temp)
        package = (ROOT if in_checkout else Path(self.build_lib).resolve()) / "torch_gradops"
        options = {
            "CMAKE_MAKE_PROGRAM": tool("ninja"),
            "CMAKE_INSTALL_PREFIX": package,
            "TORCH_ROOT": ask_python(LOCATE_TORCH, environment),
            "TORCH_GRADOPS_CUDA": os.environ.get("TORCH_GRADOPS_CUDA") or "AUTO",
            "TORCH_CUDA_ARCH_LIST": cuda_architectures(environment),
            "TORCH_GRADOPS_WHEEL": not in_checkout,
            "TORCH_GRADOPS_TESTS": in_checkout and (ROOT / "tests/CMakeLists.txt").exists(),
        }
        cmake = tool("cmake")
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        subprocess.run(
            [cmake, "-S", ROOT / "csrc", "-B", tree, "-GNinja", *definitions], check=True
        )
        jobs = os.environ.get("MAX_JOBS") or str(min(os.cpu_count() or 1, 16))
        subprocess.run([cmake, "--build", tree, "-j", jobs, "--target", "install"], check=True)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_ext": BuildWithCMake},
    distclass=BinaryDistribution,
    setup_requires=[] if environment_with_torch() else [TORCH_REQUIREMENT],
)
