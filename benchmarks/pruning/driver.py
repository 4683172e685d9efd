"""The suite and its tables."""

from __future__ import annotations

from benchmarks.markdown import change, table
from benchmarks.suite import Figures, Suite

TITLES = {
    **{method: f"`--method {method}`" for method in ("iterative", "one-step", "once-for-all")},
    "quantized": "`--method one-step --quantize`",
}


def _trained(found: Figures) -> str:
    def row(title: str, run: Figures) -> list[str]:
        return [
            title + ("" if run["status"] == "met" else f", **{run['status']}**"),
            f"{(run['stages'] or [run])[0]['pruning']['macs_removed']:.1%}",
            change(run["baseline"]["metric"], run["best"]["metric"]),
            f"{run['speed_up']:.2f}×",
            f"{run['seconds'] / 60:.1f} min",
        ]

    header = ["Run", "Work removed", "Change in top-1", "Speed-up", "Time"]
    return table(header, (row(title, found[case]) for case, title in TITLES.items()))


def _untrained(found: Figures) -> str:
    def cell(model: Figures) -> str:
        return f"{model['top1']:.1%} ({model['removed']:.1%})"

    rows = [
        [f"{row['ratio']:.0%}", cell(row["lpcore"]), cell(row["uniform"])]
        for row in found["resnet50"]["rows"]
    ]
    whole = f"{found['resnet50']['top1']:.1%}"
    return table(["`--ratio`", "lpcore", "torch-pruning"], [["Unpruned", whole, whole], *rows])


SUITE = Suite(
    "pruning",
    dict.fromkeys(TITLES) | {"resnet50": "resnet50"},
    {"pruning-trained": _trained, "pruning-untrained": _untrained},
    "pruning",
    untimed=["pruning-untrained"],
)
