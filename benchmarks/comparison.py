"""lpcore under ONNX Runtime and under `--backend auto`, beside peers in ONNX Runtime and in OpenVINO."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import markdown, runs, samples
from benchmarks.paths import model_file
from benchmarks.suite import Figures
from benchmarks.timing import FLOAT, speeds
from benchmarks.tools import TITLES, TOOLS, Tool, peer, tuning
from benchmarks.workloads import WORKLOADS, Workload

PEER_CAP_SECONDS = 300
PEERS = {"stock": TOOLS["stock"], "nncf-openvino": Tool("nncf", ("nncf", "openvino"), peer("nncf_openvino"))}
CONTROLLED = Tool("nncf", (), peer("nncf_openvino", "--controlled"))
OURS = {
    name: Tool(None, ("onnxruntime", "openvino"), tuning("--backend", name))
    for name in ("onnxruntime", "auto")
}
RUNTIMES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
HEADER = [
    "Model",
    "Float",
    "lpcore",
    "lpcore, `--backend auto`",
    "OpenVINO, bfloat16",
    "NNCF in OpenVINO",
    TITLES["stock"],
]
Loaded = Callable[[samples.Feed], Any]


def _run_tools(workload: Workload, folder: Path) -> dict[str, runs.Run]:
    def of_peer(name: str, tool: Tool) -> runs.Run:
        """The peer's run, which is kept, since no change to lpcore affects it."""
        return runs.read(folder / name) or runs.run(folder / name, workload, tool, PEER_CAP_SECONDS)

    done = {name: of_peer(name, tool) for name, tool in PEERS.items()}
    done |= {name: runs.run(folder / name, workload, tool) for name, tool in OURS.items()}
    if failed := [name for name in (*OURS, "nncf-openvino") if done[name].outcome != "finished"]:
        raise SystemExit(f"{workload.name}: no model from {', '.join(failed)}. The logs are under {folder}.")
    plain = samples.in_openvino(folder / "nncf-openvino" / "model.xml")
    before, after = (
        samples.score(workload, model, samples.load(workload, "eval")).value
        for model in (model_file(workload.model), plain)
    )
    if after < before * (1 - workload.max_loss):
        done["nncf-controlled"] = of_peer("nncf-controlled", CONTROLLED)
    return done


def saved_models(workload: Workload, folder: Path, done: dict[str, runs.Run]) -> dict[str, Loaded]:
    """The float model and that of each finished run, each in its plain runtime on one thread."""
    models = {FLOAT: samples.in_onnx_runtime(model_file(workload.model), 1)}
    for name in (name for name, run in done.items() if run.outcome == "finished"):
        path = folder / name / "model.xml"
        models[name] = (
            samples.in_openvino(path, 1)
            if path.exists()
            else samples.in_onnx_runtime(path.with_suffix(".onnx"), 1)
        )
    return models


def speeds_and_metrics(workload: Workload, models: dict[str, Loaded]) -> Figures:
    scored = samples.load(workload, "eval")
    timed = speeds(models, samples.feeds(scored))
    return {
        name: timed[name] | {"metric": samples.score(workload, model, scored).value}
        for name, model in models.items()
    }


def measure(case: str, folder: Path) -> tuple[Figures, dict[str, Loaded]]:
    """Runs each tool on one core, and returns the figures of their models, and the models."""
    workload = replace(WORKLOADS[case], cores=1)
    done = _run_tools(workload, folder)
    models = saved_models(workload, folder, done)
    models["bfloat16"] = samples.in_openvino(model_file(workload.model), 1, INFERENCE_PRECISION_HINT="bf16")
    models["nncf-float32"] = samples.in_openvino(
        folder / "nncf-openvino" / "model.xml", 1, INFERENCE_PRECISION_HINT="f32"
    )
    figures = {
        "tools": speeds_and_metrics(workload, models),
        "winner": json.loads((folder / "auto" / "result.json").read_text())["backend"],
        "versions": {package: version for run in done.values() for package, version in run.versions.items()},
    }
    return figures, models


def _best_nncf(workload: Workload, tools: Figures) -> str:
    """The fastest of NNCF's models that keeps the loss, or else its last attempt."""
    names = [name for name in ("nncf-float32", "nncf-openvino", "nncf-controlled") if name in tools]
    kept = (name for name in names if markdown.keeps_loss(tools[FLOAT], tools[name], workload.max_loss))
    return max(kept, key=lambda name: tools[name]["speed_up"], default=names[-1])


def row(case: str, figures: Figures, note: Callable[[Figures], str]) -> list[str]:
    """The cells under `HEADER`. `note` gives what stands in brackets after a model's speed-up."""
    workload, tools = WORKLOADS[case], figures["tools"]
    ours, auto, *peers = (
        markdown.speed_up(tools[FLOAT], tools[name], workload.max_loss, note(tools[name]))
        if name in tools
        else "no result"
        for name in (*OURS, "bfloat16", _best_nncf(workload, tools), "stock")
    )
    latency = f"{tools[FLOAT]['latency_ms']:.1f} ms"
    return [workload.title, latency, ours, f"{auto}, {RUNTIMES[figures['winner']]}", *peers]
