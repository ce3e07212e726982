"""Build for this machine's GPU, test and time everything on it, and write one report.

Each step is a process with a time limit, so a crash or a hang stops nothing else. With no GPU, or
with `--device cpu`, it rehearses the same steps on the CPU.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parent.parent
GRACE_SECONDS = 3  # for an interrupted step to print what it has
REPORTED_LINES = 400


@dataclass
class Step:
    name: str
    seconds: int  # it may also use what earlier steps left
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def steps(device: str) -> list[Step]:
    """Return the steps, whose limits add up to under nine minutes."""
    python, on_gpu = [sys.executable], device == "cuda"
    pytest = [*python, "-m", "pytest", "--tb=line", "-p", "no:cacheprovider"]
    workers = ["-n", str(min(os.cpu_count() or 1, 12))]
    one_thread = {"OMP_NUM_THREADS": "1"}
    # These compile for long, or take a process's whole share of the GPU.
    others = f"{device} and not (inductor or AOTInductor or 10000_steps or real_models)"
    memcheck = ["compute-sanitizer", "--error-exitcode", "1", "--target-processes", "all"]
    checked = f"{device} and (TestValues or test_random_layers or test_random_long_windows)"

    def timing(family: str, seconds: int, *options: str) -> Step:
        # Starting Python and finishing the last row take the other seconds.
        command = [*python, "-m", "benchmarks", family, "--device", device, *options]
        return Step(f"timing: {family}", seconds, [*command, "--quick", str(seconds - 8)])

    return [
        Step(
            "build",
            100,
            [*python, "setup.py", "--quiet", "build_ext", "--inplace"],
            {"TORCH_GRADOPS_CUDA": "1"} if on_gpu else {},
        ),
        Step(
            "value tests",
            55,
            [*pytest, *workers, "-m", "kernels and not large", "-k", device],
            one_thread,
        ),
        Step(
            "other tests",
            70,
            [*pytest, *workers, "-m", "not (kernels or large)", "-k", others],
            one_thread,
        ),
        timing("resize", 20),
        timing("interpolate", 20),
        timing("conv", 25),
        timing("windows", 15),
        timing("routes", 25),
        timing("slice", 15),
        timing("lattice", 20),
        timing("crf", 20),
        timing("models", 50, "--only", "(LR-ASPP|SegFormer-B0) channels_last"),
        timing("graphs", 50),
        Step(
            "memcheck",
            55,
            [*memcheck * on_gpu, *pytest, *workers, "-k", checked],
            # PyTorch's cache would hide an overrun inside its own blocks.
            {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", **one_thread},
        ),
    ]


def run(step: Step, seconds: float) -> tuple[str, str]:
    """Return a step's outcome and what it printed."""
    if shutil.which(step.command[0]) is None:
        return "failed", f"{step.command[0]} is not on PATH"
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            step.command,
            cwd=ROOT,
            env=os.environ | {"PYTHONUNBUFFERED": "1"} | step.environment,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            outcome = "passed" if process.wait(seconds - GRACE_SECONDS) == 0 else "failed"
        except subprocess.TimeoutExpired:
            outcome = "out of time"
            os.killpg(process.pid, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        return outcome, "".join(log.readlines()[-REPORTED_LINES:])


def check(plan: list[Step], report: Path) -> bool:
    """Run every step, and rewrite the report after each. Return whether all passed."""
    deadline, outcomes, rows, sections = time.monotonic(), [], "", ""
    for step in plan:
        start, deadline = time.monotonic(), deadline + step.seconds
        outcome, output = run(step, deadline - start)
        outcomes.append(outcome)
        row = f"| {step.name} | {outcome} | {time.monotonic() - start:.0f} |\n"
        print(row, end="", flush=True)
        rows += row
        sections += f"\n## {step.name}\n\n````\n{output}````\n"
        header = "# GPU check\n\n| step | outcome | seconds |\n| --- | --- | --- |\n"
        report.write_text(header + rows + sections)
    return set(outcomes) == {"passed"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"])
    parser.add_argument("--report", type=Path, default=ROOT / "build/gpu-check.md")
    options = parser.parse_args()
    probe = [sys.executable, "-c", "import torch; exit(not torch.cuda.is_available())"]
    device = options.device or ("cpu" if subprocess.run(probe).returncode else "cuda")
    if device == "cpu":
        print("Rehearsing on the CPU: no GPU is being checked.")
    options.report.parent.mkdir(parents=True, exist_ok=True)
    passed = check(steps(device), options.report)
    print(f"The report is {options.report}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
