"""Runs lpcore's command for a row, as a user would type it."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

from benchmarks import environments, runs
from benchmarks.generation import data
from benchmarks.generation.peers import snapshot
from benchmarks.generation.rows import ROWS, folder

CAP_SECONDS = 60 * 60
CORES = 2


def tune(name: str) -> dict[str, Any]:
    """How the run went, and what lpcore reported. A run that finished earlier is not repeated."""
    row, out = ROWS[name], folder(name)
    run = runs.read(out)
    if run is None or run.outcome != "finished":
        snapshot(row.model)
        os.environ["HF_HOME"] = HF_HOME  # a run's caches are cold, but its time is not to include a download
        command = [environments.python("generation"), "-m", "lpcore", "tune", row.model.hub_name]
        command += ["--via", "onnx", "--data", data.folder("seen") / row.model.data, "--out", out]
        command += ["--config", Path(__file__).with_name("int4.yaml")] * bool(row.ablation)
        run = runs.record([*map(str, command), *row.setting.split()], out, CAP_SECONDS, CORES, {})
        print(f"{name}: {run.outcome} after {run.seconds:.0f} s. {run.message}", flush=True)
    result = json.loads(file.read_bytes()) if (file := out / "result.json").exists() else {}
    reported = {key: result.get(key) for key in ("status", "baseline", "best", "certainty")}
    return {"run": asdict(run), "saved": run.outcome == "finished", **reported}
