"""Tunes one module, and measures the saved files in plain PyTorch."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import torch
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

import lpcore
from benchmarks import exporter, metrics, samples
from benchmarks.suite import Figures, serve
from benchmarks.timing import FLOAT, speeds
from benchmarks.workloads import WORKLOADS


def _tensors(feed: samples.Feed) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.from_numpy, feed.values()))


def _scores(output: Any) -> metrics.Array:
    while not isinstance(output, torch.Tensor):
        output = next(iter(output.values() if isinstance(output, dict) else output))
    return output.numpy()


@torch.no_grad()
def _statically_quantized(module: torch.nn.Module, calib: list[samples.Feed]) -> torch.nn.Module:
    mapping = quantization.get_default_qconfig_mapping()
    observed = quantize_fx.prepare_fx(copy.deepcopy(module), mapping, _tensors(calib[0]))
    for feed in calib:
        observed(*_tensors(feed))
    return quantize_fx.convert_fx(observed)


def measure(case: str, work: Path) -> Figures:
    workload = WORKLOADS[case]
    module, calib = exporter.load(workload.spec), samples.feeds(samples.load(workload, "calib"))
    data = [(sample.feeds[0], sample.label[None]) for sample in samples.load(workload, "eval")]
    if workload.spec.text:
        source, fastest, default = workload.spec.repository, module, quantization.quantize_dynamic(module)
    else:
        source, fastest = module, copy.deepcopy(module).to(memory_format=torch.channels_last)
        default = _statically_quantized(module, calib)
    result = lpcore.tune(source, data=data, calib=calib, out=work / "out")
    print(result, flush=True)
    assert result.path is not None

    paths = {FLOAT: work / "float.pt", "default": work / "default.pt", "lpcore": result.path}
    feeds, labels = [_tensors(feed) for feed, _ in data], [label[0] for _, label in data]
    with torch.no_grad():
        for name, peer in ((FLOAT, fastest), ("default", default)):
            torch.jit.freeze(torch.jit.trace(peer, feeds[0], check_trace=False).eval()).save(paths[name])
        models = {name: torch.jit.load(path) for name, path in paths.items()}
        top1 = {FLOAT: result.details["baseline"]["metric"]} | {
            name: metrics.top1([_scores(models[name](*feed)) for feed in feeds], labels).value
            for name in ("default", "lpcore")
        }
        torch.set_num_threads(1)
        timed = speeds({name: lambda feed, m=model: m(*feed) for name, model in models.items()}, feeds)
    return {name: timed[name] | {"metric": top1[name]} for name in paths}


serve(measure)
