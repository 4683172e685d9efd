"""Two workers on two cores against one process on one, on a search whose time goes into evaluations."""

from __future__ import annotations

import os
import time
from pathlib import Path

import lpcore
from benchmarks import models
from benchmarks.paths import asset, tokenizer_folder
from benchmarks.suite import Figures, Suite, serve

PAIRS = 3500
CORES = sorted(os.sched_getaffinity(0))
SEARCH = {"strategy": "basic", "approach": "dynamic", "calib_samples": 16, "threads": 1}


def _search(data: Path, workers: int) -> Figures:
    (model,), out = models.export("minilm"), data.with_name(f"out-{workers}")
    os.sched_setaffinity(0, CORES[:workers])  # or the run of one worker would calibrate on both
    start = time.perf_counter()
    lpcore.tune(
        model, data=data, tokenizer=str(tokenizer_folder("minilm")), workers=workers, out=out, **SEARCH
    )
    return {"seconds": time.perf_counter() - start}


def measure(_: str, scratch: Path) -> list[Figures]:
    rows = asset("stsb/stsb-en-train.csv").read_bytes().splitlines(keepends=True)
    (data := scratch / "pairs.csv").write_bytes(b"".join(rows[:PAIRS]))
    return [_search(data, workers) for workers in (1, 2)]


def _sentence(found: Figures) -> str:
    one, two = (search["seconds"] for search in found["minilm"])
    return f"Tuning MiniLM on {PAIRS:,} pairs takes {one:.0f} s on one core, and {two:.0f} s with two workers on two."


SUITE = Suite("workers", {"minilm": None}, {"workers": _sentence})

if __name__ == "__main__":
    serve(measure)
