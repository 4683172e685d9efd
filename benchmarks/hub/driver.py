"""The table of the cases."""

from __future__ import annotations

from benchmarks.hub.cases import BUILT, CASES
from benchmarks.markdown import table
from benchmarks.suite import Suite

SUITE = Suite("hub", dict.fromkeys(CASES), variables={"ORT_DISABLE_TELEMETRY": "1"})


def sections() -> dict[str, str]:
    rows = [
        [
            CASES[name].model if CASES[name].model == BUILT else f"`{CASES[name].model}`",
            CASES[name].data,
            f"`{found['metric']}`",
            f"{found['baseline']['metric']:.4f} → {found['best']['metric']:.4f}",
            "{:.4f} → {:.4f}".format(*found["library"]),
            CASES[name].library,
            f"{found['best']['speedup']['value']:.2f}×",
            f"`{found['status']}`, {found['seconds']:.0f} s",
        ]
        for name, found in SUITE.figures().items()
    ]
    head = [
        "Model",
        "Data",
        "Metric",
        "lpcore reports",
        "The library scores",
        "Loaded with",
        "Speed-up",
        "Run",
    ]
    return {"hub": table(head, rows)}
