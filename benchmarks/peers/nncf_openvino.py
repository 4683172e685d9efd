"""NNCF in OpenVINO: its plain quantization, or with `--controlled`, that with accuracy control."""

from __future__ import annotations

import sys
from pathlib import Path

import nncf
import openvino

from benchmarks.paths import model_file
from benchmarks.peers.nncf import calibration, controlled
from benchmarks.workloads import WORKLOADS, Workload


def quantize(workload: Workload, output: Path, is_controlled: bool) -> None:
    original = openvino.Core().read_model(model_file(workload.model))
    if is_controlled:
        model = controlled(workload, original, lambda compiled: lambda feed: compiled(feed)[0])
    else:
        model = nncf.quantize(original, **calibration(workload))
    openvino.save_model(model, output, compress_to_fp16=False)


if __name__ == "__main__":
    quantize(WORKLOADS[sys.argv[1]], Path(sys.argv[2]).with_suffix(".xml"), "--controlled" in sys.argv)
