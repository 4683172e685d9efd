"""What each of lpcore's repairs is worth: the output error on unseen data with all of them, and without one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from benchmarks import samples
from benchmarks.markdown import table
from benchmarks.paths import model_file
from benchmarks.suite import Figures, Suite, serve
from benchmarks.workloads import WORKLOADS

UNSEEN = 64
REPAIRS = ("compensate", "correct_bias", "equalize", "smooth", "clip_weights", "clip_hidden", "correct_drift")
GATED = ("equalize", "clip_hidden", "correct_drift")
INT4 = {"approach": "weight-only", "sites": [{"op_type": "MatMul", "option": "int4"}]}
# Text covers so few pixels that the first method, mse, clips it. The search does not choose that one either.
MASKS: dict[str, Any] = {"metric": "closeness", "set": {"quantization.calibration": "minmax"}}
# The workload, further settings, and the repairs that apply to it.
CASES: dict[str, tuple[str, dict[str, Any], tuple[str, ...]]] = {
    "resnet50": ("resnet50", {}, ("compensate", "correct_bias", "equalize")),
    "minilm": ("minilm", {}, ("compensate", "correct_bias", "smooth")),
    "minilm-int4": ("minilm", INT4, ("compensate", "correct_bias", "clip_weights")),
    "efficientnet": ("efficientnet", {}, GATED),
    "detector": ("text-masks", MASKS, GATED),
    "detector-openvino": ("text-masks", MASKS | {"backend": "openvino"}, ("smooth", "correct_drift")),
}


def measure(case: str, scratch: Path) -> Figures:
    import lpcore

    name, settings, repairs = CASES[case]
    workload = WORKLOADS[name]
    calib, unseen = (samples.feeds(samples.load(workload, split)) for split in ("calib", "unseen"))

    def error(out: str, options: dict[str, bool]) -> float:
        result = lpcore.tune(
            model_file(workload.model),
            data=unseen[:UNSEEN],
            calib=calib,
            strategy="basic",
            max_trials=1,
            out=scratch / out,
            **{"metric": "fidelity", **settings, "set": settings.get("set", {}) | options},
        )
        return float(result.details["best"]["loss"])

    return {"all": error("all", {})} | {
        name: error(name, {f"quantization.{name}": False}) for name in repairs
    }


def _table(found: Figures) -> str:
    rows = (
        [
            case,
            f"{errors['all']:.2%}",
            *(f"{errors[repair] / errors['all']:.2f}×" if repair in errors else "" for repair in REPAIRS),
        ]
        for case, errors in found.items()
    )
    return table(["Case", "Error with all", *(f"Without `{repair}`" for repair in REPAIRS)], rows)


SUITE = Suite("repairs", {case: name for case, (name, *_) in CASES.items()}, {"repairs": _table})

if __name__ == "__main__":
    serve(measure)
