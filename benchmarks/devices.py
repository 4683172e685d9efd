"""A run at home against the same run with another local environment as its `--device`."""

from __future__ import annotations

import json
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import environments
from benchmarks.markdown import table
from benchmarks.suite import Suite, serve
from benchmarks.tools import tuning
from benchmarks.workloads import WORKLOADS

SUITE = Suite("devices", {name: name for name in ("resnet18", "distilbert-sst2", "minilm")})
ROUNDS = 3


def _run(case: str, out: Path, *flags: str) -> dict[str, float]:
    arguments = tuning(0, "--threads", "1", "--overwrite", "--json", *flags)(WORKLOADS[case], out)
    start = time.perf_counter()
    printed = subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout
    return {
        "seconds": time.perf_counter() - start,
        "speedup": json.loads(printed)["best"]["speedup"]["value"],
    }


def compare(case: str, scratch: Path) -> list[dict[str, Any]]:
    device = shlex.quote(str(environments.python("device")))
    places = {"home": ("--target", "host"), "device": ("--device", device)}
    return [
        {name: _run(case, scratch / name, *flags) for name, flags in places.items()} for _ in range(ROUNDS)
    ]


def sections() -> dict[str, str]:
    def row(case: str, rounds: list[dict[str, Any]]) -> list[str]:
        cells = [WORKLOADS[case].title]
        for figure, shown in (("speedup", "{:.2f}×"), ("seconds", "{:.0f} s")):
            home, there = (statistics.median(each[place][figure] for each in rounds) for place in rounds[0])
            cells += [
                shown.format(home),
                f"{shown.format(there)} ({there / home - 1:+.1%})".replace("-", "−"),
            ]
        return cells

    header = ["Model", "Speed-up at home", "On the device", "Time at home", "With the device"]
    return {"devices": table(header, (row(*item) for item in SUITE.figures().items()))}


if __name__ == "__main__":
    serve(compare)
