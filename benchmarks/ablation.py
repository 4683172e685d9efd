"""What each of lpcore's repairs is worth: the output error on unseen data with all of them, and without one."""

from __future__ import annotations

import json
import tempfile
from typing import Any

from benchmarks import samples, splits
from benchmarks.markdown import table
from benchmarks.paths import model_file, result_folder
from benchmarks.workloads import WORKLOADS

UNSEEN = 64
REPAIRS = ("compensate", "correct_bias", "equalize", "smooth", "clip_weights", "clip_hidden", "correct_drift")
GATED = ("equalize", "clip_hidden", "correct_drift")
INT4 = {"approach": "weight-only", "sites": [{"op_type": "MatMul", "option": "int4"}]}
# Text covers so few pixels that the first method, mse, clips it. The search does not choose that one either.
MASKS: dict[str, Any] = {"metric": "closeness", "set": {"quantization.calibration": "minmax"}}
# A title, the workload, further settings, and the repairs that apply to it.
CASES: list[tuple[str, str, dict[str, Any], tuple[str, ...]]] = [
    ("ResNet-50, static", "resnet50", {}, ("compensate", "correct_bias", "equalize")),
    ("MiniLM, dynamic", "minilm", {}, ("compensate", "correct_bias", "smooth")),
    ("MiniLM, int4", "minilm", INT4, ("compensate", "correct_bias", "clip_weights")),
    ("EfficientNet-B0, static", "efficientnet", {}, GATED),
    ("PP-OCRv4 detector, static", "text-masks", MASKS, GATED),
    ("The same in OpenVINO", "text-masks", MASKS | {"backend": "openvino"}, ("smooth", "correct_drift")),
]
RESULTS = result_folder("ablation", "errors.json")


def _errors() -> dict[str, float]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def _error(name: str, settings: dict[str, Any], without: str | None) -> float:
    import lpcore

    workload = WORKLOADS[name]
    splits.prepare(workload)
    calib, unseen = (samples.feeds(samples.load(workload, split)) for split in ("calib", "unseen"))
    with tempfile.TemporaryDirectory() as out:
        result = lpcore.tune(
            model_file(workload.model),
            data=unseen[:UNSEEN],
            calib=calib,
            strategy="basic",
            max_trials=1,
            set=settings.get("set", {}) | ({f"quantization.{without}": False} if without else {}),
            out=out,
            **{"metric": "fidelity", **{key: value for key, value in settings.items() if key != "set"}},
        )
    return float(result.details["best"]["loss"])


def run(again: bool) -> None:
    errors = {} if again else _errors()
    RESULTS.parent.mkdir(parents=True, exist_ok=True)
    for title, name, settings, repairs in CASES:
        for without in (None, *repairs):
            if (key := f"{title}/{without}") not in errors:
                errors[key] = _error(name, settings, without)
                RESULTS.write_text(json.dumps(errors, indent=2))
            print(f"{title}, without {without or 'any change'}: {errors[key]:.3%}", flush=True)


def section() -> str:
    errors = _errors()

    def cells(title: str) -> list[str]:
        full = errors[f"{title}/None"]
        without = (errors.get(f"{title}/{repair}") for repair in REPAIRS)
        return [title, f"{full:.2%}", *("" if error is None else f"{error / full:.2f}×" for error in without)]

    header = ["Model", "Error with all", *(f"Without `{repair}`" for repair in REPAIRS)]
    return table(header, [cells(title) for title, *_ in CASES if f"{title}/None" in errors])
