"""Turns results into a Markdown table and a plot."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

import torch
from matplotlib.figure import Figure

import torch_gradops as tg

from .case import Case
from .measure import Result

Row = tuple[Case, dict[str, Result]]


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return (
        f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} threads on "
        f"{os.cpu_count()} cores, {tg.build_info().cpu_capability}, torch {torch.__version__}"
    )


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:.0f}"


def _ratio(results: dict[str, Result], name: str) -> float:
    return results[name].total / results["ours"].total


def _group_table(group: str, rows: Sequence[Row]) -> str:
    names = list(rows[0][1])
    means = {name: geometric_mean(_ratio(results, name) for _, results in rows) for name in names}
    rivals = [f"{means[name]:.1f}x {name}" for name in names if name not in ("ours", "floor")]
    body = [
        [
            case.name,
            *(f"{milliseconds(r.forward)} / {milliseconds(r.backward)}" for r in results.values()),
            f"{_ratio(results, 'eager'):.1f}x",
            " / ".join(f"{results[name].peak_bytes / 2**20:.1f}" for name in ("ours", "eager")),
        ]
        for case, results in rows
    ]
    return (
        f"## {group}\n\nGeometric mean of the speed: {', '.join(rivals)}. "
        f"Time: {1 / means['floor']:.1f}x the floor.\n\n"
        + markdown(["workload", *names, "against eager", "peak MiB, ours / eager"], body)
    )


def tables(rows: Sequence[Row]) -> str:
    groups = groupby(rows, key=lambda row: row[0].group)
    return "Milliseconds, forward / backward.\n\n" + "\n".join(
        _group_table(group, list(members)) for group, members in groups
    )


def plot(rows: Sequence[Row], title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 1.3 + 0.19 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{case.group}: {case.name}" for case, _ in rows]
    axes.barh(labels, [_ratio(results, "eager") for _, results in rows], label="torch_gradops")
    limits = [results["eager"].total / results["floor"].total for _, results in rows]
    axes.plot(limits, labels, "k|", label="memory floor")
    axes.axvline(1, color="grey")
    axes.set(xscale="log", xlabel="times as fast as eager PyTorch, forward plus backward")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", labelsize=8)
    figure.suptitle(title, fontsize=10)
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    figure.savefig(path, dpi=80)
