"""lpcore beside its peers in ONNX Runtime, on a processor without VNNI."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from benchmarks import comparison, runs
from benchmarks.markdown import speed_up, table
from benchmarks.suite import Figures, Suite, serve
from benchmarks.timing import FLOAT
from benchmarks.tools import TITLES, TOOLS
from benchmarks.workloads import WORKLOADS

CASES = ("resnet50", "vit", "distilbert-sst2", "bert-ner", "minilm")


def measure(case: str, scratch: Path) -> Figures:
    workload = WORKLOADS[case]
    done = {name: runs.run(scratch / name, workload, tool) for name, tool in TOOLS.items()}
    models = comparison.speeds_and_metrics(workload, comparison.saved_models(workload, scratch, done))
    return {"models": models, "runs": {name: asdict(run) for name, run in done.items()}}


def _row(case: str, figures: Figures) -> list[str]:
    workload, models = WORKLOADS[case], figures["models"]
    cells = (
        speed_up(models[FLOAT], models[name], workload.max_loss)
        if name in models
        else runs.Run(**figures["runs"][name]).time_to_result()
        for name in TOOLS
    )
    return [workload.title, f"{models[FLOAT]['latency_ms']:.1f} ms", *cells]


def _table(found: Figures) -> str:
    return table(["Model", "Float", *(TITLES[name] for name in TOOLS)], (_row(*c) for c in found.items()))


SUITE = Suite("avx2", {case: case for case in CASES}, {"avx2": _table}, without_vnni=True)

if __name__ == "__main__":
    serve(measure)
