"""`upward` against `tonearest` rounding, on ResNet-18 under the target `integer-only`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from benchmarks import comparison, samples
from benchmarks.markdown import table
from benchmarks.paths import model_file
from benchmarks.suite import Figures, Suite, serve
from benchmarks.timing import FLOAT
from benchmarks.workloads import WORKLOADS

WORKLOAD = WORKLOADS["resnet18"]
MODES = ("upward", "tonearest")
CHECKED_IMAGES = 8  # by the run itself, which only has to build its first recipe


def _quantized(rounding: str, out: Path) -> Path:
    """Both modes get the same ranges and weights, so that only the rounding differs."""
    import lpcore

    few = {WORKLOAD.spec.inputs[0]: WORKLOAD.images("calib")[0][:CHECKED_IMAGES]}
    settings: dict[str, Any] = {"data": few, "calib": WORKLOAD.file("calib"), "max_loss": 0.5, "threads": 1}
    result = lpcore.tune(
        model_file(WORKLOAD.model),
        target="integer-only",
        rounding=rounding,
        objective="size",
        max_trials=1,
        out=out,
        **settings,
    )
    if result.path is None:
        raise SystemExit(str(result))
    return result.path


def measure(_: str, scratch: Path) -> Figures:
    paths = {FLOAT: model_file(WORKLOAD.model), **{mode: _quantized(mode, scratch / mode) for mode in MODES}}
    models = {name: samples.in_onnx_runtime(path, 1) for name, path in paths.items()}
    return comparison.speeds_and_metrics(WORKLOAD, models)


def _table(found: Figures) -> str:
    rows = (
        [
            "Float" if name == FLOAT else f"`--rounding {name}`",
            f"{model['metric']:.2%}",
            f"{model['latency_ms']:.0f} ms",
        ]
        for name, model in found[WORKLOAD.name].items()
    )
    return table([WORKLOAD.title, "Top-1", "Latency"], rows)


SUITE = Suite("rounding", {WORKLOAD.name: WORKLOAD.name}, {"rounding": _table})

if __name__ == "__main__":
    serve(measure)
