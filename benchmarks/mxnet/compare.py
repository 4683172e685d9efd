"""Tunes one model, and measures the saved files in plain MXNet."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import mxnet as mx
from mxnet.contrib.quantization import quantize_model

import lpcore
from benchmarks import metrics
from benchmarks.metrics import Array
from benchmarks.mxnet import pretrained
from benchmarks.suite import Figures
from benchmarks.timing import FLOAT, speeds
from benchmarks.workloads import Workload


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


def run(workload: Workload, work: Path) -> Figures:
    pretrained.export(workload.spec, work / "source")
    files = {"data": workload.file("eval"), "calib": workload.file("calib")}
    result = lpcore.tune(work / "source-symbol.json", threads=1, out=work / "out", **files)
    print(result, flush=True)
    assert result.path is not None
    prefixes = {FLOAT: work / "fused", "default": work / "default", "lpcore": result.path.with_name("model")}
    _write_peers(work / "source", prefixes[FLOAT], prefixes["default"], workload.images("calib")[0])
    models = {name: _plain(prefix) for name, prefix in prefixes.items()}
    images, labels = workload.images("eval")
    timed = speeds(models, list(images))
    return {
        name: timed[name] | {"metric": metrics.top1([model(image) for image in images], labels).value}
        for name, model in models.items()
    }
