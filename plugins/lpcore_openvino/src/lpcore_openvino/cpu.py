"""Compiles models for this CPU, and says what it can compute."""

import functools
import platform
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as ops

PRECISION = "INFERENCE_PRECISION_HINT"
FLOATS = {"f32": "float32", "bf16": "bfloat16", "f16": "float16"}

core = functools.cache(ov.Core)


def compile_model(graph: Any, threads: int, **options: object) -> Any:
    """Under OpenVINO's defaults, except that no thread is pinned to a core that another process may be using."""
    return core().compile_model(
        graph, "CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False, **options}
    )


def default_precision() -> str:
    """The type in which OpenVINO computes floats here, unless it is told otherwise."""
    return str(core().get_property("CPU", PRECISION).get_type_name())


def is_arm() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64")


@functools.cache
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
