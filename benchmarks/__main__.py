"""Time each family beside its rivals and the memory floor."""

import argparse
import importlib
import os
import time
from pathlib import Path
from types import ModuleType

import torch
import torch._functorch.config

from . import report
from .measure import SETTINGS, compare, each

FAMILIES = (
    "resize",
    "interpolate",
    "conv",
    "windows",
    "routes",
    "slice",
    "lattice",
    "crf",
    "models",
    "growth",
)


def measure_cases(family: ModuleType, options: argparse.Namespace) -> list[report.Row]:
    rows = []
    cases = family.cases(options.device)
    for case in each(cases, family.__name__, lambda case: f"{case.group} {case.name}"):
        ops = {"ours": case.ours, "eager": case.eager, **case.others}
        if options.compile:
            torch.compiler.reset()
            ops["torch.compile"] = torch.compile(case.eager, dynamic=False)
        rows.append((case, compare(ops, case.inputs())))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help=" ".join(FAMILIES))
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--only", default="", help="a regular expression that picks rows")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--quick", type=float, metavar="SECONDS", help="a first look, which stops after this long"
    )
    parser.add_argument("--out", type=Path, help="a folder for the tables and plots")
    options = parser.parse_args()
    SETTINGS.only = options.only
    if options.quick:
        SETTINGS.quick, SETTINGS.deadline = True, time.monotonic() + options.quick
        options.compile = False
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    torch.backends.cudnn.benchmark = True
    torch._functorch.config.donated_buffer = False  # backward runs many times on one graph
    hardware = report.hardware(options.device)

    for name in options.families:
        family = importlib.import_module(f"{__package__}.{name}")
        rows = measure_cases(family, options) if hasattr(family, "cases") else []
        sections = [f"# Benchmarks: {name}\n\n{hardware}. Made by `make bench FAMILY={name}`.\n"]
        stem = f"{name}-{options.device.type}"
        if rows:
            sections += [f"![Speed against eager PyTorch]({stem}.png)\n", report.tables(rows)]
        if hasattr(family, "extra_tables") and not (rows and (options.only or options.quick)):
            sections += family.extra_tables(options.device)
        page = "\n".join(sections)
        print(page)
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            (options.out / f"{stem}.md").write_text(page)
            if rows:
                report.plot(rows, hardware, options.out / f"{stem}.png")


if __name__ == "__main__":
    main()
