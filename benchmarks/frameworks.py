"""The table of lpcore beside a framework's own quantizer."""

from __future__ import annotations

from benchmarks.markdown import change, speed_up, table
from benchmarks.suite import Figures
from benchmarks.timing import FLOAT
from benchmarks.workloads import WORKLOADS


def beside(peer: str, found: Figures) -> str:
    """Each case is a workload, with figures for the float model, `lpcore` and `default`, which is the peer."""
    rows = []
    for case, models in found.items():
        workload, original = WORKLOADS[case], models[FLOAT]
        cells = (
            speed_up(original, model, workload.max_loss, change(original["metric"], model["metric"]))
            for model in (models["lpcore"], models["default"])
        )
        rows.append([workload.title, f"{original['latency_ms']:.3g} ms", *cells])
    return table(["Model", "Float", "lpcore", peer], rows)
