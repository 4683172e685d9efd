"""Two microcontroller models of MLPerf Tiny, tuned for size with integer operators only."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import lpcore
from benchmarks import metrics
from benchmarks.paths import asset
from benchmarks.suite import Figures
from benchmarks.tensorflow.plain import runner
from benchmarks.timing import FLOAT
from lpcore_tf import Options
from lpcore_tf.adaptor import TensorFlowAdaptor

CALIBRATED = 128  # samples, which are not scored


@dataclass(frozen=True)
class Case:
    source: str
    makers: str
    samples: str
    inputs: str  # the array of that file


CASES = {
    "resnet8": Case(
        "resnet8_cifar10/pretrainedResnet.h5",
        "resnet8_cifar10/pretrainedResnet_quant.tflite",
        "cifar10/test1500.npz",
        "images",
    ),
    "keywords": Case(
        "kws_dscnn/kws_ref_model", "kws_dscnn/kws_ref_model.tflite", "models/kws_dscnn/samples.npz", "mfcc"
    ),
}


def run(name: str, work: Path) -> Figures:
    case = CASES[name]
    source = asset(f"models/{case.source}")
    original = TensorFlowAdaptor(Options()).load(source, lpcore.Runtime(1))
    (spec,) = original.inputs
    with np.load(asset(case.samples)) as stored:
        order = np.random.default_rng(0).permutation(len(stored["labels"]))
        inputs, labels = stored[case.inputs][order], stored["labels"][order][CALIBRATED:]
    singles = inputs.astype(np.float32).reshape(-1, 1, *(spec.shape or ())[1:])
    calib, scored = list(singles[:CALIBRATED]), singles[CALIBRATED:]
    data = list(zip(scored, labels[:, None], strict=True))
    result = lpcore.tune(
        source, data=data, calib=calib, objective="size", target="integer-only", threads=1, out=work / "out"
    )
    print(result, flush=True)

    def figures(path: Path) -> Figures:
        top1 = metrics.top1(list(map(runner(path), scored)), labels).value
        return {"size_bytes": path.stat().st_size, "metric": top1}

    saved = result.folder / (result.details["model"] or result.details["closest"])
    return {
        FLOAT: figures(original.save(work / "float")),
        "lpcore": figures(saved) | {"status": result.status},
        "makers": figures(asset(f"models/{case.makers}")),
    }
