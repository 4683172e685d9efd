"""Tunes one model, and measures the saved files in plain MXNet."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.contrib.quantization import quantize_model

import lpcore
from benchmarks import metrics
from benchmarks.metrics import Array
from benchmarks.mxnet import pretrained
from benchmarks.timing import FLOAT, speeds
from benchmarks.workloads import Workload


def _split(workload: Workload, name: str) -> tuple[Array, Array]:
    with np.load(workload.file(name)) as arrays:
        return arrays[workload.spec.inputs[0]], arrays["labels"]


def _plain(prefix: Path) -> Callable[[Array], Array]:
    block = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")
    block.hybridize(static_alloc=True, static_shape=True)
    return lambda image: block(mx.nd.array(image[None])).asnumpy()


def _write_peers(source: Path, fused: Path, default: Path, calib: Array) -> None:
    """By MXNet's own passes, with the settings of its ImageNet example."""
    symbol, *params = mx.model.load_checkpoint(str(source), 0)
    mx.model.save_checkpoint(str(fused), 0, symbol.get_backend_symbol("MKLDNN"), *params)
    quantized, *params = quantize_model(
        symbol.get_backend_symbol("MKLDNN_QUANTIZE"),
        *params,
        label_names=(),
        calib_mode="naive",
        calib_data=mx.io.NDArrayIter(calib),
        quantized_dtype="auto",
    )
    mx.model.save_checkpoint(str(default), 0, quantized.get_backend_symbol("MKLDNN_QUANTIZE"), *params)


def _tuned(workload: Workload, work: Path, target: str) -> tuple[Path, float]:
    """The saved files' prefix, and the time to result."""
    start = time.perf_counter()
    result = lpcore.tune(
        work / "source-symbol.json",
        data=workload.file("eval"),
        calib=workload.file("calib"),
        target=target,
        threads=1,
        out=work / target,
    )
    print(result, flush=True)
    assert result.path is not None
    return result.path.with_name("model"), time.perf_counter() - start


def run(workload: Workload, work: Path) -> dict[str, Any]:
    pretrained.export(workload.spec, work / "source")
    prefixes, seconds = {FLOAT: work / "fused", "default": work / "default"}, {}
    for target in ("portable", "host"):
        prefixes[target], seconds[target] = _tuned(workload, work, target)
    _write_peers(work / "source", prefixes[FLOAT], prefixes["default"], _split(workload, "calib")[0])
    models = {name: _plain(prefix) for name, prefix in prefixes.items()}
    images, labels = _split(workload, "eval")
    unseen = _split(workload, "unseen")[0][: workload.closeness_samples]
    answers = {name: [model(image) for image in unseen] for name, model in models.items()}
    timed = speeds(models, list(unseen))
    for name, model in models.items():
        timed[name]["metric"] = metrics.top1([model(image) for image in images], labels).value
        timed[name]["divergence"] = metrics.divergence(answers[name], answers[FLOAT])
    return {"title": workload.title, "seconds": seconds, "models": timed}
