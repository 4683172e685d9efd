"""The suite and its table."""

from __future__ import annotations

from benchmarks.hub.cases import CASES
from benchmarks.markdown import table
from benchmarks.suite import Figures, Suite


def _table(found: Figures) -> str:
    rows = (
        [
            f"`{CASES[name].model}`",
            f"{run['best']['speedup']['value']:.2f}×",
            f"`{run['metric']}`",
            f"{run['baseline']['metric']:.4f} → {run['best']['metric']:.4f}",
            "{:.4f} → {:.4f}".format(*run["library"]),
        ]
        for name, run in found.items()
    )
    return table(["Model", "Speed-up", "Metric", "lpcore reports", "Scored without lpcore"], rows)


SAMPLES = {"mpnet": 1500, "reranker": 1600, "dinov2": 200}
SUITE = Suite("hub", dict.fromkeys(SAMPLES), {"hub": _table})
