"""Compiles, runs and profiles models, here or on a device. It imports only NumPy and OpenVINO."""

from __future__ import annotations

import functools
import os
import platform
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
import openvino as ov
from openvino import opset13 as ops

PRECISION = "INFERENCE_PRECISION_HINT"
FLOATS = {"f32": "float32", "bf16": "bfloat16", "f16": "float16"}

PROFILED_RUNS = 4

core = functools.lru_cache(None)(ov.Core)


def compile_model(graph: Any, threads: int, **options: object) -> Any:
    """Compiles under OpenVINO's defaults, but pins no thread to a core that another process may be using."""
    source = os.fspath(graph) if isinstance(graph, os.PathLike) else graph
    return core().compile_model(
        source, "CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False, **options}
    )


def default_precision() -> str:
    """The type in which OpenVINO computes floats here, unless it is told otherwise."""
    return str(core().get_property("CPU", PRECISION).get_type_name())


def is_arm() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64")


@functools.lru_cache(None)
def computes_in(precision: str) -> bool:
    """Whether a product can be had in this float type, if only by emulation. OpenVINO ignores a wish for others."""
    rows = ops.parameter([4, 64], np.float32)
    graph = ov.Model([ops.matmul(rows, np.ones((64, 64), np.float32), False, False)], [rows])
    nodes = compile_model(graph, 1, **{PRECISION: precision}).get_runtime_model().get_ops()
    return any(node.get_rt_info()["runtimePrecision"].astype(str) == precision for node in nodes)


def saturates() -> bool:
    """Whether integer products overflow. x86 without VNNI sums pairs of them in 16 bits, and 255 · 127 · 2 is more."""
    rows = ops.parameter([4, 64], np.float32)
    ends = [np.float32(end) for end in (0, 255, 0, 255)]
    weights = ops.multiply(ops.convert(np.full((16, 64), 127, np.int8), "f32"), np.float32(0.5))
    graph = ov.Model([ops.matmul(ops.fake_quantize(rows, *ends, 256), weights, False, True)], [rows])
    sums = compile_model(graph, 1, **{PRECISION: "f32"})(np.full((4, 64), 255, np.float32))[0]
    return not np.allclose(sums, 255 * 127 * 64 * 0.5, rtol=1e-3)


def facts() -> dict[str, Any]:
    return {
        "name": "OpenVINO",
        "version": ov.__version__.partition("-")[0],
        "precision": default_precision(),
        "saturates": saturates(),
    }


class Requests:
    """Runs a compiled model, whose inputs and outputs get these names in order."""

    def __init__(self, compiled: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._compiled, self._inputs, self._outputs = compiled, inputs, outputs
        self._thread = threading.local()  # a request holds one call's tensors, so threads cannot share it

    def run(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._compiled.create_infer_request()
        found = self._thread.request.infer([feed[name] for name in self._inputs], share_inputs=True)
        return dict(zip(self._outputs, map(np.asarray, found.to_tuple())))

    def ready(self, feed: Mapping[str, Any]) -> Callable[[], object]:
        return functools.partial(self.run, feed)


def opened(path: str, threads: int, options: Mapping[str, object], *names: Sequence[str]) -> Requests:
    return Requests(compile_model(path, threads, **options), *names)


def kernels_of(compiled: Any) -> list[dict[str, Any]]:
    """What a compiled model really runs, each with the fields of a `Kernel`."""
    found = []
    for node in compiled.get_runtime_model().get_ordered_ops():
        kind, nodes = (node.get_rt_info()[name].astype(str) for name in ("layerType", "originalLayersNames"))
        # Not its stated precision, which is that of its weights where those are narrower.
        precision = node.get_input_element_type(0).get_type_name() if node.get_input_size() else ""
        name = node.friendly_name
        found.append({"name": name, "kind": kind, "precision": precision, "nodes": [*nodes.split(","), name]})
    return found


def profile(graph: Any, threads: int, feed: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """A model's kernels. Given a feed, each has its `seconds`."""
    compiled = compile_model(graph, threads, PERF_COUNT=feed is not None)
    if feed is None:
        return kernels_of(compiled)
    request = compiled.create_infer_request()

    def spent_after(runs: int) -> dict[str, float]:
        """Runs once more, and returns each kernel's total seconds. The counters are means over all runs so far."""
        request.infer(dict(feed))
        return {each.node_name: each.real_time.total_seconds() * runs for each in request.profiling_info}

    totals = [spent_after(1 + runs) for runs in range(1 + PROFILED_RUNS)]
    # The least, since a busy machine only ever adds time, and the first run prepares weights.
    least = {name: max(0.0, min(b[name] - a[name] for a, b in zip(totals, totals[1:]))) for name in totals[0]}
    return [{**kernel, "seconds": least.get(kernel["name"], 0.0)} for kernel in kernels_of(compiled)]
