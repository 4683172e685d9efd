"""Runs lpcore's command for a row, as a user would type it."""

from __future__ import annotations

import os
from dataclasses import asdict

from huggingface_hub.constants import HF_HOME

from benchmarks import environments, runs
from benchmarks.generation import data
from benchmarks.generation.peers import snapshot
from benchmarks.generation.rows import ROWS, folder
from benchmarks.suite import Figures

CAP_SECONDS = 60 * 60


def tune(name: str) -> Figures:
    """How the run went. A run that finished earlier is not repeated."""
    row, out = ROWS[name], folder(name)
    run = runs.read(out)
    if run is None or run.outcome != "finished":
        snapshot(row.model)
        os.environ["HF_HOME"] = HF_HOME  # a run's caches are cold, but its time is not to include a download
        command = [environments.python("generation"), "-m", "lpcore", "tune", row.model.hub_name]
        command += ["--via", "onnx", "--data", data.folder("seen") / row.model.data, "--out", out]
        run = runs.record([*command, *row.setting.split()], out, CAP_SECONDS)
    if run.outcome != "finished":
        raise SystemExit(f"{name}: {run.message}")
    return {"run": asdict(run)}
