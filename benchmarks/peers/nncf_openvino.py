"""NNCF in OpenVINO: its plain quantization, or with `--controlled`, that with accuracy control."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

import nncf
import openvino

from benchmarks import samples
from benchmarks.metrics import Score
from benchmarks.paths import model_file
from benchmarks.workloads import WORKLOADS, Workload


def quantize(workload: Workload, output: Path, is_controlled: bool) -> None:
    def validate(model: openvino.CompiledModel, items: Iterable[samples.Sample]) -> Score:
        return samples.score(workload, lambda feed: model(feed)[0], list(items))

    calibration = samples.feeds(samples.load(workload, "calib"))
    given = openvino.Core().read_model(model_file(workload.model)), nncf.Dataset(calibration)
    kind = nncf.ModelType.TRANSFORMER if workload.spec.transformer else None
    if is_controlled:
        model = nncf.quantize_with_accuracy_control(
            *given,
            nncf.Dataset(samples.load(workload, "eval"), lambda sample: sample.feeds[0]),
            validate,
            max_drop=workload.max_loss,
            drop_type=nncf.DropType.RELATIVE,
            subset_size=len(calibration),
            model_type=kind,
        )
    else:
        model = nncf.quantize(*given, subset_size=len(calibration), model_type=kind)
    openvino.save_model(model, output, compress_to_fp16=False)


if __name__ == "__main__":
    quantize(WORKLOADS[sys.argv[1]], Path(sys.argv[2]).with_suffix(".xml"), "--controlled" in sys.argv)
