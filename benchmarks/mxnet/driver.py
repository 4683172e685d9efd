"""The cases, and tables of their figures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from benchmarks.markdown import table
from benchmarks.suite import Suite

SUITE = Suite("mxnet", {"resnet18": "resnet18"}, "mxnet", {"OMP_NUM_THREADS": "1"})


def _rows(case: dict[str, Any]) -> Iterator[list[str]]:
    base = case["models"]["float"]
    yield [case["title"], "Fused float", f"{base['latency_ms']:.3g} ms", f"{base['metric']:.2%}", "", ""]
    ours = {name: f"lpcore, `--target {name}`, in {time:.0f} s" for name, time in case["seconds"].items()}
    for name, title in {"default": "MXNet's quantizer", **ours}.items():
        model = case["models"][name]
        change = model["metric"] / base["metric"] - 1
        over = ", **over the limit**" * (round(-change, 9) > 0.01)
        scores = f"{model['metric']:.2%}", f"{change:+.2%}{over}".replace("-", "−")
        yield ["", title, f"{model['speed_up']:.2f}×", *scores, f"{model['divergence']:.3f}"]


def sections() -> dict[str, str]:
    rows = (row for case in SUITE.figures().values() for row in _rows(case))
    return {"mxnet": table(["Model", "Tool", "Speed-up", "Top-1", "Change", "KL"], rows)}
