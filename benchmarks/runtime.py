"""`lpcore runtime` against a full grid of the same settings. Both winners are then timed beside the defaults."""

from __future__ import annotations

import json
import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import attrs

import lpcore
from benchmarks import models
from benchmarks.markdown import table
from benchmarks.pasted import DEFAULTS, Pasted
from benchmarks.paths import asset
from benchmarks.suite import Suite, serve
from lpcore.data.binding import made_up
from lpcore.process.child import Child
from lpcore.registry import Registry
from lpcore.result import read_result
from lpcore.timing.turns import median_estimate

TITLES = {"ultraface": "UltraFace", "resnet18": "ResNet-18", "minilm": "MiniLM"}
SUITE = Suite("runtime", dict.fromkeys(TITLES))
ROUNDS = 31


def _rounds(snippets: dict[str, tuple[str, Path]], feed: dict[str, Any]) -> dict[str, list[float]]:
    shuffle, times = random.Random(0), {name: [] for name in snippets}
    with ExitStack() as stack:
        children = {
            name: stack.enter_context(closing(Child(Pasted, *snippet, feed, pausable=True)))
            for name, snippet in snippets.items()
        }
        for _ in range(1 + ROUNDS):
            for name in shuffle.sample(list(children), len(children)):
                times[name].append(children[name].call("turn"))
                children[name].pause()
    return {name: own[1:] for name, own in times.items()}


def _search(model: Path, out: Path, *flags: str) -> tuple[lpcore.Result, dict[str, Any]]:
    """By the command, so that each search pays for its own imports."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "lpcore", "runtime", model, "--out", out, *flags], check=False)
    seconds, result = time.perf_counter() - start, read_result(out, Registry())
    entries = [json.loads(line) for line in (out / "journal.jsonl").read_text().splitlines()[1:]]
    return result, {
        "seconds": seconds,
        "scoring_seconds": sum(e["seconds"] for e in entries if e["question"] in ("probe", "score")),
        "timed": sum(e["question"] == "measure" and not e["arguments"]["final"] for e in entries),
        "changed": result.details["runtime"]["changed"] if result.path else {},
    }


def compare(case: str, scratch: Path) -> dict[str, Any]:
    from lpcore_ort.model import OrtModel

    model = asset("models/ultraface/version-RFB-320.onnx") if case == "ultraface" else models.export(case)[0]
    race, race_figures = _search(model, scratch / "race")
    everything = ["--strategy", "exhaustive", "--timeout", "1000000", "--max-trials", "1000000"]
    grid, grid_figures = _search(model, scratch / "grid", *everything)
    threads = race.details["threads"]
    defaults = DEFAULTS.format(threads=threads, model=str(model)), scratch
    winners = {
        key: (result.details["runtime"]["snippet"], result.folder) if result.path else defaults
        for key, result in (("race", race), ("grid", grid))
    }
    feed = dict(made_up(OrtModel(model, lpcore.Runtime(1)).inputs, 1, seed=1).inputs)
    times = _rounds({"defaults": defaults, "again": defaults, **winners}, feed)

    def speed_up(one: str, over: str) -> dict[str, float]:
        return attrs.asdict(median_estimate([a / b for a, b in zip(times[over], times[one], strict=True)]))

    return {
        "threads": threads,
        "load_average": os.getloadavg()[0],
        "race": race_figures,
        "grid": grid_figures,
        "default_ms": 1000 * statistics.median(times["defaults"]),
        "noise": speed_up("again", "defaults"),
        "over_defaults": speed_up("race", "defaults"),
        "over_grid": speed_up("race", "grid"),
    }


def sections() -> dict[str, str]:
    found = {TITLES[name]: figures for name, figures in SUITE.figures().items()}
    ratio = "{value:.2f}× ({low:.2f} to {high:.2f})".format_map

    def changed(search: dict[str, Any]) -> str:
        return ", ".join(f"`{name}={value}`" for name, value in search["changed"].items()) or "the defaults"

    speeds = (
        [
            title,
            changed(f["race"]),
            changed(f["grid"]),
            f"{f['default_ms']:.3g} ms",
            *(ratio(f[key]) for key in ("over_defaults", "over_grid", "noise")),
        ]
        for title, f in found.items()
    )
    times = []
    for title, figures in found.items():
        race, grid = figures["race"], figures["grid"]
        timing_only = grid["seconds"] - grid["scoring_seconds"]  # a grid need not score every cell
        cells = [f"{race['timed']} in {race['seconds']:.0f} s", f"{grid['timed']} in {timing_only:.0f} s"]
        times.append([title, *cells, f"{race['seconds'] / timing_only:.0%}"])
    against = ["Against the defaults", "Against the grid's best", "Defaults against themselves"]
    return {
        "runtime": table(["Model", "Chosen", "Grid's best", "Defaults", *against], speeds),
        "runtime-time": table(["Model", "Settings timed", "By the grid", "Share of the grid's time"], times),
    }


if __name__ == "__main__":
    serve(compare)
