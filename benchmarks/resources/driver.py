"""The suite and its tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from benchmarks.markdown import table
from benchmarks.resources.cases import CASES, CONFIDENCE, GROWTH, MEMORY
from benchmarks.suite import Suite

SUITE = Suite(
    "resources",
    {case: "bert-ner" if case == "bert" else None for case in CASES},
    variables={"LPCORE_CACHE_SIZE": ""},
)


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def _memory(figures: dict[str, Any]) -> Iterator[list[str]]:
    for title, run in ((title, figures[name]) for name, (title, _) in MEMORY.items() if name in figures):
        size, peak = run["baseline"]["size_bytes"], run["peak_bytes"]
        outcome = f"`{run['status']}`", str(run["trials"])
        yield [title, _gigabytes(size), _gigabytes(peak), f"{peak / size:.2f}×", *outcome]


def _growth(figures: dict[str, Any]) -> Iterator[list[str]]:
    for name, (title, size, _) in GROWTH.items():
        if (small := figures.get(f"{name}-1x")) and (large := figures.get(f"{name}-10x")):
            seconds = f"{small['seconds']:.0f} s to {large['seconds']:.0f} s"
            memory = " to ".join(_gigabytes(run["peak_bytes"]) for run in (small, large))
            ratio = f"{large['seconds'] / small['seconds']:.1f}×"
            yield [title, f"{size:,} to {10 * size:,}", seconds, ratio, memory]


def _confidence(figures: dict[str, Any]) -> Iterator[list[str]]:
    for title, run in ((title, figures[name]) for name, (title, _) in CONFIDENCE.items() if name in figures):
        scored, baseline = run["samples"]["scored"], run["baseline"]["metric"]
        low, high, loss = (value / baseline for value in (*run["certainty"]["interval"], run["best"]["loss"]))
        losses = f"{loss:.2%} ({low:.2%} to {high:.2%})".replace("-0", "−0")
        counts = f"{scored:,} of {scored + run['samples']['unscored']:,}"
        yield [title, f"`{run['status']}`", counts, losses, f"{run['seconds']:.0f} s"]


def sections() -> dict[str, str]:
    figures = SUITE.figures()
    return {
        "large": table(
            ["Model", "File", "Peak memory", "Over the file", "Status", "Trials"], _memory(figures)
        ),
        "growth": table(["Ten times the", "Count", "Time", "Longer", "Peak memory"], _growth(figures)),
        "confidence": table(
            ["Model and goal", "Status", "Samples scored", "Loss", "Time"], _confidence(figures)
        ),
    }
