"""`--backend auto` beside each backend alone, and beside peers in ONNX Runtime and in OpenVINO."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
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
    "nncf": "NNCF with accuracy control, in ONNX Runtime",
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


def _run_tools(
    workload: Workload, folder: Path, peers: Mapping[str, Tool], ours: Sequence[str]
) -> dict[str, runs.Run]:
    def of_peer(name: str, tool: Tool) -> runs.Run:
        """It is kept, since no change of ours affects it."""
        return runs.read(folder / name) or runs.run_in(folder / name, workload, tool, PEER_CAP_SECONDS)

    done = {name: of_peer(name, tool) for name, tool in peers.items()}
    done |= {name: runs.run_in(folder / name, workload, OURS[name]) for name in ours}
    plain = samples.in_openvino(folder / "nncf-openvino" / "model.xml")
    before, after = (
        samples.score(workload, model, samples.load(workload, "eval")).value
        for model in (model_file(workload.model), plain)
    )
    if after < before * (1 - workload.max_loss):
        done["nncf-controlled"] = of_peer("nncf-controlled", CONTROLLED)
    return done


def _models(
    workload: Workload, folder: Path, finished: list[str]
) -> dict[str, Callable[[samples.Feed], Any]]:
    original = model_file(workload.model)
    models = {
        FLOAT: samples.in_onnx_runtime(original, 1),
        "float32": samples.in_openvino(original, 1, INFERENCE_PRECISION_HINT="f32"),
        "bfloat16": samples.in_openvino(original, 1, INFERENCE_PRECISION_HINT="bf16"),
    }
    for name in finished:
        path = folder / name / "model.xml"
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
    return side_by_side(replace(WORKLOADS[case], cores=1), SUITE, PEERS, list(OURS))


def side_by_side(
    workload: Workload,
    suite: Suite,
    peers: Mapping[str, Tool],
    ours: Sequence[str],
    *,
    scores_unseen: bool = False,
) -> dict[str, Any]:
    """Runs the tools, and times their models in turn. On unseen data it takes the metric, or else closeness."""
    folder = result_folder(suite.name, workload.name)
    done = _run_tools(workload, folder, peers, ours)
    models = _models(workload, folder, [name for name, run in done.items() if run.outcome == "finished"])
    scored, unseen = samples.load(workload, "eval"), samples.load(workload, "unseen")
    figures, few = speeds(models, samples.feeds(scored)), unseen[: workload.closeness_samples]
    reference = [] if scores_unseen else samples.predict(workload, models[FLOAT], few)
    for name, model in models.items():
        figures[name]["metric"] = samples.score(workload, model, scored).value
        if scores_unseen:
            figures[name]["unseen"] = samples.score(workload, model, unseen).value
        else:
            figures[name]["closeness"] = _closeness(
                workload, samples.predict(workload, model, few), reference
            )
    for name, run in done.items():
        figures.setdefault(name, {}).update(seconds=run.seconds, outcome=run.outcome)
    results = {name: json.loads((folder / name / "result.json").read_text()) for name in ours}
    for name, result in results.items():
        figures[name]["trials"] = result["trials"]
    flags = set(re.findall(r"\w+", Path("/proc/cpuinfo").read_text()))
    versions = {package: version for run in done.values() for package, version in run.versions.items()}
    machine = f"{processor()} with {', '.join(name for name in INSTRUCTIONS if name in flags)}"
    return {"tools": figures, "winner": results["auto"]["backend"], "machine": machine, "versions": versions}


def keeps_loss(workload: Workload, figures: Figures, name: str) -> bool:
    return round(1 - figures[name]["metric"] / figures[FLOAT]["metric"], 9) <= workload.max_loss


def cell(workload: Workload, figures: Figures, name: str) -> str:
    if "metric" not in (own := figures.get(name, {})):
        return {"capped": "nothing in time", "failed": "failed"}.get(own.get("outcome", ""), "")
    if name == FLOAT:
        return f"{own['latency_ms']:.1f} ms"
    text = f"{own['speed_up']:.2f}× ({own['closeness']:.1g})"
    return text if keeps_loss(workload, figures, name) else f"~~{text}~~"


def lead(workload: Workload, figures: Figures) -> float:
    """The speed of `--backend auto` over the fastest peer that keeps the loss."""
    peers = (name for name in figures if name not in OURS and "metric" in figures[name])
    best = max(figures[name]["speed_up"] for name in peers if keeps_loss(workload, figures, name))
    return float(figures["auto"]["speed_up"] / best)


def _standing(workload: Workload, found: dict[str, Any]) -> list[str]:
    figures, ours = found["tools"], found["tools"]["auto"]
    int8 = (figures.get(name, {}) for name in INT8_PEERS)
    rivals = [own["closeness"] for own in int8 if own.get("speed_up", 0) >= AS_FAST * ours["speed_up"]]
    alone = (figures[name]["seconds"] for name in ("onnxruntime", "openvino"))
    return [
        workload.title,
        found["winner"],
        f"{lead(workload, figures):.2f}×",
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
            [title, *(cell(w, found["tools"], name) for w, found in cases.items())]
            for name, title in TITLES.items()
            if any(name in found["tools"] for found in cases.values())
        ),
    )
    mean = statistics.geometric_mean(lead(workload, found["tools"]) for workload, found in cases.items())
    header = [
        "`--backend auto`",
        "Winner",
        "Speed over the best peer",
        "Divergence over an int8 peer as fast",
    ]
    header += ["Time to result", "Over `onnxruntime` alone", "Over `openvino` alone"]
    rows = [*(_standing(*case) for case in cases.items()), ["Geometric mean", "", f"{mean:.2f}×", *[""] * 4]]
    return {"backends": f"{setting(next(iter(cases.values())))}\n\n{speed}\n\n{table(header, rows)}"}


def setting(found: dict[str, Any]) -> str:
    return f"{found['machine']}; {', '.join(map(' '.join, sorted(found['versions'].items())))}."


if __name__ == "__main__":
    serve(compare)
