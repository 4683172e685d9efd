"""Holds lpcore's results to its targets."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from benchmarks import measure, runs
from benchmarks.markdown import table
from benchmarks.timing import FLOAT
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


def time_section() -> str:
    rows, hard = [], WORKLOADS[HARD]
    for title, tool, over in (
        ("Over Neural Compressor's", "lpcore", "inc"),
        ("Over NNCF's", "lpcore", "nncf"),
        ("A second run over the first", "lpcore-again", "lpcore"),
    ):
        rows.append((title, _time_ratios(tool, over)))
    if theirs := _peer_seconds(hard, "nncf"):
        seeds = [run.seconds / theirs for tool in SEEDS if (run := runs.recorded(hard, tool))]
        rows.append(("The hard case over NNCF's, by seed", seeds))
    summaries = statistics.geometric_mean, min, max
    cells = (
        [title, *(f"{summary(ratios):.2f}×" for summary in summaries)] for title, ratios in rows if ratios
    )
    return table(["lpcore's time to result", "Geometric mean", "Least", "Most"], cells)


def _hard_case() -> Iterator[Row]:
    figures = measure.figures(WORKLOADS[HARD])
    if speeds := [figures[tool]["speed_up"] for tool in SEEDS if "speed_up" in figures.get(tool, {})]:
        speed = statistics.median(speeds)
        what = f"Hard case: speed over float, median of {len(speeds)} seeds"
        yield what, "≥ 1.5×", f"{speed:.2f}×", speed >= 1.5


def section() -> str:
    rows = [*(row for workload in WORKLOADS.values() for row in _quality(workload)), *_hard_case()]
    return table(
        ["What", "Target", "Measured", ""], [[*row[:3], "met" if row[3] else "**missed**"] for row in rows]
    )
