"""NNCF's quantization with accuracy control."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import nncf
import onnx

from benchmarks import samples
from benchmarks.metrics import Score
from benchmarks.paths import model_file
from benchmarks.workloads import WORKLOADS, Workload


def calibration(workload: Workload) -> dict[str, Any]:
    """The arguments that both of NNCF's functions take."""
    feeds = samples.feeds(samples.load(workload, "calib"))
    kind = nncf.ModelType.TRANSFORMER if workload.spec.transformer else None
    return {"calibration_dataset": nncf.Dataset(feeds), "subset_size": len(feeds), "model_type": kind}


def controlled(workload: Workload, model: Any, runnable: Callable[[Any], samples.Runnable]) -> Any:
    """The quantized model. `runnable` makes what `samples.score` takes from each of NNCF's candidates."""

    def validate(candidate: Any, items: Iterable[samples.Sample]) -> Score:
        # Without the per-sample scores NNCF would call this, and so build a session, for every sample.
        return samples.score(workload, runnable(candidate), list(items))

    return nncf.quantize_with_accuracy_control(
        model,
        validation_dataset=nncf.Dataset(samples.load(workload, "eval"), lambda sample: sample.feeds[0]),
        validation_fn=validate,
        max_drop=workload.max_loss,
        drop_type=nncf.DropType.RELATIVE,
        **calibration(workload),
    )


def quantize(workload: Workload, output: str) -> None:
    original = onnx.load(model_file(workload.model))
    onnx.save(controlled(workload, original, lambda model: model.SerializeToString()), output)


if __name__ == "__main__":
    quantize(WORKLOADS[sys.argv[1]], sys.argv[2])
