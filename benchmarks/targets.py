"""Holds lpcore's results to its targets."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from benchmarks import measure, runs
from benchmarks.markdown import table
from benchmarks.timing import FLOAT
from benchmarks.tools import TOOLS
from benchmarks.workloads import WORKLOADS, Workload

PEERS = ("stock", "inc", "nncf")
HARD, SEEDS = "resnet50-hard", ("lpcore", "lpcore-1", "lpcore-2")
LEAST_SPEED_UP = {"resnet18": 1.8, "resnet50": 1.8, "distilbert-sst2": 1.9}
Row = tuple[str, str, str, bool]


def _peer_seconds(workload: Workload, tool: str) -> float | None:
    """In the peer's favour: a capped run counts as the cap, and time that other processes took is removed."""
    run = runs.recorded(workload, tool)
    return run.seconds * (1 - run.other_cpu_share) if run and run.outcome != "failed" else None


def _quality(workload: Workload) -> Iterator[Row]:
    figures = measure.figures(workload)
    if "speed_up" not in (ours := figures.get("lpcore", {})):
        return
    least = figures[FLOAT]["metric"] * (1 - workload.max_loss) - 1e-9
    peers = [figures[tool] for tool in PEERS if tool in figures]
    if within := [peer["speed_up"] for peer in peers if peer["metric"] >= least]:
        ratio = ours["speed_up"] / max(within)
        yield (
            f"{workload.title}: speed over the fastest peer within the loss",
            "≥ 0.97×",
            f"{ratio:.2f}×",
            ratio >= 0.97,
        )
    if target := LEAST_SPEED_UP.get(workload.name):
        yield (
            f"{workload.title}: speed over float",
            f"≥ {target}×",
            f"{ours['speed_up']:.2f}×",
            ours["speed_up"] >= target,
        )
    if rivals := [peer["closeness"] for peer in peers if peer["speed_up"] >= 0.95 * ours["speed_up"]]:
        ratio = ours["closeness"] / min(rivals)
        yield f"{workload.title}: divergence over that of peers as fast", "≤ 1×", f"{ratio:.2g}×", ratio <= 1


def _time_ratios(tool: str, over: str) -> list[float]:
    return [
        ours.seconds / theirs
        for workload in WORKLOADS.values()
        if workload.name != HARD
        and (ours := runs.recorded(workload, tool))
        and (theirs := _peer_seconds(workload, over))
    ]


def _at_most(what: str, most: float, ratio: float) -> Row:
    return what, f"≤ {most}×", f"{ratio:.2f}×", ratio <= most


def _times() -> Iterator[Row]:
    for tool, most in (("inc", 0.65), ("nncf", 0.45)):
        if ratios := _time_ratios("lpcore", tool):
            what = f"Time to result at 1% over {TOOLS[tool].title}'s, geometric mean of {len(ratios)}"
            yield _at_most(what, most, statistics.geometric_mean(ratios))
    if ratios := _time_ratios("lpcore", "nncf"):
        yield _at_most("The same, at worst", 1, max(ratios))
    if ratios := _time_ratios("lpcore-again", "lpcore"):
        yield _at_most(
            "A second run's time over the first's, geometric mean", 0.4, statistics.geometric_mean(ratios)
        )


def _hard_case() -> Iterator[Row]:
    workload = WORKLOADS[HARD]
    figures = measure.figures(workload)
    seeds = {tool: figures[tool] for tool in SEEDS if tool in figures}
    times = [run.seconds for tool in seeds if (run := runs.recorded(workload, tool))]
    if times and (theirs := _peer_seconds(workload, "nncf")):
        yield _at_most(
            f"Hard case: time over NNCF's, the slowest of {len(times)} seeds", 0.15, max(times) / theirs
        )
    if speeds := [found["speed_up"] for found in seeds.values() if "speed_up" in found]:
        speed = statistics.median(speeds)
        yield (
            f"Hard case: speed over float, median of {len(speeds)} seeds",
            "≥ 1.5×",
            f"{speed:.2f}×",
            speed >= 1.5,
        )


def section() -> str:
    rows = [*(row for workload in WORKLOADS.values() for row in _quality(workload)), *_times(), *_hard_case()]
    return table(
        ["What", "Target", "Measured", ""], [[*row[:3], "met" if row[3] else "**missed**"] for row in rows]
    )
