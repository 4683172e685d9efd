"""The suite and its tables."""

from __future__ import annotations

from benchmarks.markdown import change, table
from benchmarks.suite import Figures, Suite
from benchmarks.timing import FLOAT

APPROACHES = ("static", "weight-only")  # of ResNet-50
TINY = {"resnet8": "ResNet-8", "keywords": "Keyword spotter"}


def _flagged(model: Figures) -> str:
    return "" if model.get("status", "met") == "met" else f", **{model['status']}**"


def _resnet50(found: Figures) -> str:
    rows = []
    for approach in APPROACHES:
        original, model = found[approach][FLOAT], found[approach]["lpcore"]
        gains = model["speed_up"], original["size_bytes"] / model["size_bytes"]
        title = f"`--approach {approach}`{_flagged(model)}"
        rows.append([title, *(f"{gain:.2f}×" for gain in gains), change(original["metric"], model["metric"])])
    return table(["ResNet-50", "Speed-up", "Smaller", "Change in top-1"], rows)


def _tiny(found: Figures) -> str:
    def cell(model: Figures) -> str:
        return f"{model['size_bytes'] / 1e3:.1f} kB ({model['metric']:.2%}){_flagged(model)}"

    rows = (
        [title, *(cell(found[case][name]) for name in (FLOAT, "lpcore", "makers"))]
        for case, title in TINY.items()
    )
    return table(["Model", "Float", "lpcore", "The makers' int8 file"], rows)


SUITE = Suite(
    "tensorflow",
    dict.fromkeys(APPROACHES, "resnet50") | dict.fromkeys(TINY),
    {"tensorflow": _resnet50, "tensorflow-tiny": _tiny},
    "tensorflow",
    untimed=["tensorflow-tiny"],
)
