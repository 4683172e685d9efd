"""Measures the saved models in plain ONNX Runtime, and keeps each figure until its model file changes."""

from __future__ import annotations

import json
import platform
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks import metrics, runs, samples
from benchmarks.paths import model_file, result_folder
from benchmarks.timing import FLOAT, speeds
from benchmarks.tools import TOOLS
from benchmarks.workloads import Workload

Figures = dict[str, Any]


def measure(workload: Workload, retime: bool = False) -> None:
    models = _models(workload)
    for name, model in models.items():
        _keep(_quality_file(workload, name), [model], partial(_quality, workload, name, model))
    _keep(_speed_file(workload), list(models.values()), partial(_speed, workload, models), retime)


def figures(workload: Workload) -> dict[str, Figures]:
    """What has been measured of the present model files, by tool, with the float model first."""
    models = _models(workload)
    speed = _kept(_speed_file(workload), list(models.values()))
    return {
        name: _kept(_quality_file(workload, name), [model]) | speed.get(name, {})
        for name, model in models.items()
    }


def _models(workload: Workload) -> dict[str, Path]:
    firsts = (name for name, tool in TOOLS.items() if not tool.follows)
    finished = [
        tool for tool in firsts if (run := runs.recorded(workload, tool)) and run.outcome == "finished"
    ]
    saved = {tool: result_folder(workload.name, tool) / "model.onnx" for tool in finished}
    return {FLOAT: model_file(workload.model), **saved}


def _quality(workload: Workload, name: str, model: Path) -> Figures:
    outputs = samples.predict(workload, model, samples.load(workload, "unseen")[: workload.closeness_samples])
    reference_file = result_folder(workload.name, FLOAT) / "unseen.npz"
    if name == FLOAT:
        np.savez(reference_file, *outputs)
    with np.load(reference_file) as arrays:
        reference = list(arrays.values())
    return {
        "metric": samples.score(workload, model, samples.load(workload, "eval")).value,
        "closeness": (metrics.cosine_distance if workload.embeds else metrics.divergence)(outputs, reference),
        "infidelity": _infidelity(outputs, reference),
        "size_bytes": model.stat().st_size,
    }


def _infidelity(outputs: metrics.Arrays, reference: metrics.Arrays) -> float:
    """The loss under lpcore's label-free metric."""
    from lpcore import Batch, Observation
    from lpcore.metrics.fidelity import Fidelity

    seen = [Observation(Batch({"x": b}), {"y": a}, {"y": b}) for a, b in zip(outputs, reference, strict=True)]
    fidelity = Fidelity()
    fidelity.prepare(seen)
    return 1 - fidelity.value(np.concatenate([fidelity.rows(each) for each in seen]))


def _speed(workload: Workload, models: dict[str, Path]) -> Figures:
    sessions = {name: partial(samples.session(model, threads=1).run, None) for name, model in models.items()}
    machine = {"machine": f"ONNX Runtime {onnxruntime.__version__} on {processor()}"}
    timed = speeds(sessions, samples.feeds(samples.load(workload, "eval")))
    return {name: figures | machine for name, figures in timed.items()}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return match[1] if match else platform.machine()


def _quality_file(workload: Workload, name: str) -> Path:
    return result_folder(workload.name, name) / "quality.json"


def _speed_file(workload: Workload) -> Path:
    return result_folder(workload.name, FLOAT).parent / "speed.json"


def _stamp(models: list[Path]) -> list[list[int]]:
    return [[model.stat().st_size, model.stat().st_mtime_ns] for model in models if model.exists()]


def _kept(path: Path, models: list[Path]) -> Figures:
    """The figures in `path`, or none if they were not taken from these very files."""
    saved = json.loads(path.read_text()) if path.exists() else {}
    return dict(saved["figures"]) if saved.get("models") == _stamp(models) else {}


def _keep(path: Path, models: list[Path], compute: Callable[[], Figures], again: bool = False) -> None:
    if again or not _kept(path, models):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"models": _stamp(models), "figures": compute()}, indent=2))
