"""Sums up the timings of random calls."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

from ..report import markdown, milliseconds

SLOWER = 1 / 1.1
BRIEF_SECONDS = 50e-6  # below this, the cost of a call from Python outweighs the work


@dataclass
class Timing:
    op: str
    name: str
    ours: float
    rival: float

    @property
    def speed(self) -> float:
        return self.rival / self.ours


def summary(timings: list[Timing]) -> str:
    by_op = defaultdict(list)
    for timing in timings:
        by_op[timing.op].append(timing)
    rows = []
    for op, group in [*sorted(by_op.items()), ("all", timings)]:
        speeds = [timing.speed for timing in group]
        brief = [timing.rival < BRIEF_SECONDS for timing in group if timing.speed < SLOWER]
        figures = [f"{geometric_mean(speeds):.1f}x", f"{min(speeds):.2f}x", len(brief), sum(brief)]
        rows.append([op, str(len(group)), *map(str, figures)])
    header = ["op", "cases", "mean speed", "worst", "over 10% slower"]
    return markdown([*header, f"of those, under {BRIEF_SECONDS * 1e6:.0f} µs"], rows)


def worst(timings: list[Timing], count: int) -> str:
    rows = (
        [f"{t.speed:.2f}x", t.op, t.name, milliseconds(t.ours), milliseconds(t.rival)]
        for t in sorted(timings, key=lambda timing: timing.speed)[:count]
    )
    return markdown(["speed", "op", "case", "ours, ms", "rival, ms"], rows)
