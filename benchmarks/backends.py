"""`--backend auto` beside each backend alone, and beside peers in ONNX Runtime and in OpenVINO."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import metrics, runs, samples
from benchmarks.markdown import table
from benchmarks.measure import processor
from benchmarks.paths import model_file, result_folder
from benchmarks.suite import Suite, serve
from benchmarks.timing import FLOAT, speeds
from benchmarks.tools import TOOLS, Tool, peer, tuning
from benchmarks.workloads import WORKLOADS, Workload

CASES = ("resnet18", "resnet50", "vit", "distilbert-sst2", "distilbert-128", "minilm", "ppocr")
SUITE = Suite("backends", {case: case for case in CASES})
PEER_CAP_SECONDS = 300
INSTRUCTIONS = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8")
PEERS = {
    "stock": TOOLS["stock"],
    "nncf-openvino": Tool("NNCF", "nncf", ("nncf", "openvino"), peer("nncf_openvino")),
}
CONTROLLED = Tool("NNCF", "nncf", (), peer("nncf_openvino", "--controlled"))
OURS = {
    name: Tool(name, None, ("onnxruntime", "openvino"), tuning(0, "--backend", name))
    for name in ("onnxruntime", "openvino", "auto")
}
TITLES = {
    FLOAT: "ONNX Runtime, float",
    "stock": "ONNX Runtime's quantizer",
    "float32": "OpenVINO, float32",
    "bfloat16": "OpenVINO, bfloat16",
    "nncf-openvino": "NNCF in OpenVINO",
    "nncf-float32": "The same, beside float32",
    "nncf-controlled": "With accuracy control, where that lost too much",
    **{name: f"lpcore, `--backend {name}`" for name in OURS},
}
INT8_PEERS = ("stock", "nncf-openvino", "nncf-float32", "nncf-controlled")
AS_FAST = 0.95
Figures = dict[str, dict[str, Any]]


def _folder(workload: Workload, tool: str) -> Path:
    return result_folder(SUITE.name, workload.name) / tool


def _run_tools(workload: Workload) -> dict[str, runs.Run]:
    def of_peer(name: str, tool: Tool) -> runs.Run:
        """It is kept, since no change of ours affects it."""
        folder = _folder(workload, name)
        return runs.read(folder) or runs.run_in(folder, workload, tool, PEER_CAP_SECONDS)

    done = {name: of_peer(name, tool) for name, tool in PEERS.items()}
    done |= {name: runs.run_in(_folder(workload, name), workload, tool) for name, tool in OURS.items()}
    baseline = json.loads((_folder(workload, "auto") / "result.json").read_text())["baseline"]["metric"]
    plain = samples.in_openvino(_folder(workload, "nncf-openvino") / "model.xml")
    if samples.score(workload, plain, samples.load(workload, "eval")).value < baseline * (
        1 - workload.max_loss
    ):
        done["nncf-controlled"] = of_peer("nncf-controlled", CONTROLLED)
    return done


def _models(workload: Workload, finished: list[str]) -> dict[str, Callable[[samples.Feed], Any]]:
    original = model_file(workload.model)
    models = {
        FLOAT: samples.in_onnx_runtime(original, 1),
        "float32": samples.in_openvino(original, 1, INFERENCE_PRECISION_HINT="f32"),
        "bfloat16": samples.in_openvino(original, 1, INFERENCE_PRECISION_HINT="bf16"),
    }
    for name in finished:
        path = _folder(workload, name) / "model.xml"
        models[name] = (
            samples.in_openvino(path, 1)
            if path.exists()
            else samples.in_onnx_runtime(path.with_suffix(".onnx"), 1)
        )
        if name == "nncf-openvino":
            models["nncf-float32"] = samples.in_openvino(path, 1, INFERENCE_PRECISION_HINT="f32")
    return models


def _closeness(workload: Workload, outputs: metrics.Arrays, reference: metrics.Arrays) -> float:
    if workload.metric == "characters":  # its outputs are probabilities
        outputs, reference = ([np.log(np.maximum(a, 1e-30)) for a in side] for side in (outputs, reference))
    return (metrics.cosine_distance if workload.embeds else metrics.divergence)(outputs, reference)


def compare(case: str, _: Path) -> dict[str, Any]:
    workload = replace(WORKLOADS[case], cores=1)
    done = _run_tools(workload)
    models = _models(workload, [name for name, run in done.items() if run.outcome == "finished"])
    scored, unseen = samples.load(workload, "eval"), samples.load(workload, "unseen")
    unseen = unseen[: workload.closeness_samples]
    figures, reference = (
        speeds(models, samples.feeds(scored)),
        samples.predict(workload, models[FLOAT], unseen),
    )
    for name, model in models.items():
        figures[name]["metric"] = samples.score(workload, model, scored).value
        figures[name]["closeness"] = _closeness(workload, samples.predict(workload, model, unseen), reference)
    for name, run in done.items():
        figures.setdefault(name, {}).update(seconds=run.seconds, outcome=run.outcome)
    result = json.loads((_folder(workload, "auto") / "result.json").read_text())
    flags = set(re.findall(r"\w+", Path("/proc/cpuinfo").read_text()))
    versions = {package: version for run in done.values() for package, version in run.versions.items()}
    machine = f"{processor()} with {', '.join(name for name in INSTRUCTIONS if name in flags)}"
    return {"tools": figures, "winner": result["backend"], "machine": machine, "versions": versions}


def _keeps_loss(workload: Workload, figures: Figures, name: str) -> bool:
    return round(1 - figures[name]["metric"] / figures[FLOAT]["metric"], 9) <= workload.max_loss


def _cell(workload: Workload, figures: Figures, name: str) -> str:
    if "metric" not in (own := figures.get(name, {})):
        return {"capped": "nothing in time", "failed": "failed"}.get(own.get("outcome", ""), "")
    if name == FLOAT:
        return f"{own['latency_ms']:.1f} ms"
    text = f"{own['speed_up']:.2f}× ({own['closeness']:.1g})"
    return text if _keeps_loss(workload, figures, name) else f"~~{text}~~"


def _lead(workload: Workload, figures: Figures) -> float:
    """The speed of `--backend auto` over the fastest peer that keeps the loss."""
    peers = (name for name in figures if name not in OURS and "metric" in figures[name])
    best = max(figures[name]["speed_up"] for name in peers if _keeps_loss(workload, figures, name))
    return float(figures["auto"]["speed_up"] / best)


def _standing(workload: Workload, found: dict[str, Any]) -> list[str]:
    figures, ours = found["tools"], found["tools"]["auto"]
    int8 = (figures.get(name, {}) for name in INT8_PEERS)
    rivals = [own["closeness"] for own in int8 if own.get("speed_up", 0) >= AS_FAST * ours["speed_up"]]
    alone = (figures[name]["seconds"] for name in ("onnxruntime", "openvino"))
    return [
        workload.title,
        found["winner"],
        f"{_lead(workload, figures):.2f}×",
        f"{ours['closeness'] / min(rivals):.2g}×" if rivals else "none is",
        f"{ours['seconds']:.0f} s",
        *(f"{ours['seconds'] / seconds:.2f}×" for seconds in alone),
    ]


def sections() -> dict[str, str]:
    cases = {WORKLOADS[case]: found for case, found in SUITE.figures().items()}
    if not cases:
        return {}
    speed = table(
        ["", *(workload.title for workload in cases)],
        (
            [title, *(_cell(w, found["tools"], name) for w, found in cases.items())]
            for name, title in TITLES.items()
        ),
    )
    mean = statistics.geometric_mean(_lead(workload, found["tools"]) for workload, found in cases.items())
    header = [
        "`--backend auto`",
        "Winner",
        "Speed over the best peer",
        "Divergence over an int8 peer as fast",
    ]
    header += ["Time to result", "Over `onnxruntime` alone", "Over `openvino` alone"]
    rows = [*(_standing(*case) for case in cases.items()), ["Geometric mean", "", f"{mean:.2f}×", *[""] * 4]]
    first = next(iter(cases.values()))
    versions = ", ".join(map(" ".join, sorted(first["versions"].items())))
    return {"backends": f"{first['machine']}; {versions}.\n\n{speed}\n\n{table(header, rows)}"}


if __name__ == "__main__":
    serve(compare)
