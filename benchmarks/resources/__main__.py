"""Runs one case with an empty cache."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks import runs
from benchmarks.resources.cases import CASES
from benchmarks.suite import serve


def measure(case: str, scratch: Path) -> dict[str, Any]:
    out = scratch / "out"
    command = [sys.executable, "-m", "lpcore", "tune", *CASES[case](scratch), "--out", out]
    run = runs.record(list(map(str, command)), out, runs.CAP_SECONDS, 2, {})
    print(f"{case}: {run.seconds} s, {(run.peak_bytes or 0) / 1e9:.2f} GB. {run.message}", flush=True)
    result = json.loads((out / "result.json").read_text())
    shown = ("status", "trials", "samples", "baseline", "best", "certainty")
    return {"seconds": run.seconds, "peak_bytes": run.peak_bytes} | {key: result[key] for key in shown}


serve(measure)
