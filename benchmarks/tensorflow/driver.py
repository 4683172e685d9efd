"""The cases, and tables of their figures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from benchmarks.markdown import table
from benchmarks.suite import Suite

RESNET50 = {
    "resnet50-static": "`--approach static --objective size`",
    "resnet50-weight-only": "`--approach weight-only --objective size`",
    "resnet50-onnx": "`--via onnx`",
}
CASES = dict.fromkeys(("resnet8", "keywords", "frozen", "selfie")) | dict.fromkeys(RESNET50, "resnet50")
SUITE = Suite("tensorflow", CASES, "tensorflow")
FILES = {
    "float": "Float",
    "makers": "The makers' INT8",
    "integer-only": "lpcore, `--target integer-only`",
    "weight-only": "lpcore, with float arithmetic",
}


def _flagged(status: str) -> str:
    return "" if status == "met" else f", **{status}**"


def _tiny_rows(case: dict[str, Any]) -> Iterator[list[str]]:
    for name, model in case["models"].items():
        is_float = name == "float"
        yield [
            case["title"] * is_float,
            FILES[name] + _flagged(model.get("status", "met")),
            f"{model['size_bytes'] / 1e3:.1f} kB",
            f"{model['metric']:.2%}" if "makers" in case["models"] else "",
            *(["", ""] if is_float else [f"{model['agreement']:.2%}", f"{model['error']:.2%}"]),
        ]


def _resnet50_row(title: str, case: dict[str, Any]) -> list[str]:
    base, model = case["models"]["float"], case["models"]["lpcore"]
    return [
        title + _flagged(case["status"]),
        f"{case['seconds']:.0f} s",
        f"{base['latency_ms']:.3g} ms",
        f"{model['speed_up']:.2f}×",
        f"{base['size_bytes'] / model['size_bytes']:.2f}×",
        f"{base['metric']:.2%} → {model['metric']:.2%}",
        f"{model['metric'] / base['metric'] - 1:+.2%}".replace("-", "−"),
    ]


def _selfie_row(case: dict[str, Any]) -> list[str]:
    sizes = (f"{case[key] / 1e3:.1f} kB" for key in ("shipped_bytes", "size_bytes"))
    return [case["status"], f"{case['seconds']:.0f} s", *sizes, f"{case['iou']:.4f} on {case['unseen']}"]


def sections() -> dict[str, str]:
    found = SUITE.figures()
    tiny = [figures for case, figures in found.items() if case not in (*RESNET50, "selfie")]
    return {
        "tensorflow": table(
            ["Model", "File", "Size", "Top-1", "Agrees with float", "Output error"],
            (row for case in tiny for row in _tiny_rows(case)),
        ),
        "tensorflow-resnet50": table(
            ["Flags", "Time to result", "Float", "Speed-up", "Smaller", "Top-1", "Change"],
            (_resnet50_row(title, found[case]) for case, title in RESNET50.items() if case in found),
        ),
        "tensorflow-selfie": table(
            ["Status", "Time to result", "As shipped", "lpcore", "Mask IoU on unseen photographs"],
            [_selfie_row(found["selfie"])] if "selfie" in found else [],
        ),
        "tensorflow-convert": table(
            ["Model", "Route", "Worst error"], ([c["title"], c["route"], f"{c['error']:.1e}"] for c in tiny)
        ),
        "tensorflow-calibration": table(
            ["Model", "Min-max", "KL"],
            ([c["title"], *(f"{seconds:.2f} s" for seconds in c["calibration"].values())] for c in tiny),
        ),
    }
