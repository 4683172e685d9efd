"""Common models beside the peers, with each model's distance from the float one on unseen data."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from benchmarks import comparison, metrics, samples
from benchmarks.markdown import table
from benchmarks.paths import result_folder
from benchmarks.suite import Figures, Suite, serve
from benchmarks.timing import FLOAT
from benchmarks.workloads import WORKLOADS, Workload

CASES = ("resnet18", "resnet50", "vit", "distilbert-sst2", "distilbert-128", "minilm", "ppocr")


def _distance(workload: Workload, outputs: metrics.Arrays, reference: metrics.Arrays) -> float:
    if workload.metric == "characters":  # its outputs are probabilities
        outputs, reference = ([np.log(np.maximum(a, 1e-30)) for a in side] for side in (outputs, reference))
    return (metrics.cosine_distance if workload.embeds else metrics.divergence)(outputs, reference)


def measure(case: str, _: Path) -> Figures:
    workload = WORKLOADS[case]
    figures, models = comparison.measure(case, result_folder(SUITE.name, case))
    unseen = samples.load(workload, "unseen")[: workload.unseen_samples]
    reference = samples.predict(workload, models[FLOAT], unseen)
    for name, model in models.items():
        outputs = samples.predict(workload, model, unseen)
        figures["tools"][name]["distance"] = _distance(workload, outputs, reference)
    return figures


def _table(found: Figures) -> str:
    rows = (comparison.row(*case, lambda model: f"{model['distance']:.1g}") for case in found.items())
    versions = ", ".join(map(" ".join, sorted(found[CASES[0]]["versions"].items())))
    return f"{table(comparison.HEADER, rows)}\n\n*Versions: {versions}.*"


SUITE = Suite("backends", {case: case for case in CASES}, {"backends": _table})

if __name__ == "__main__":
    serve(measure)
