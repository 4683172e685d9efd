"""The ONNX Runtime backend. Importing it imports no framework."""

import os
from pathlib import Path
from typing import Literal

from attrs import frozen

import lpcore
from lpcore.quantization import QuantizationOptions
from lpcore_ort.runtime.options import RuntimeOptions

# ONNX Runtime's wheels report usage unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

NAME = "onnxruntime"


@frozen
class Options:
    fusion: Literal["on", "off"] | None = lpcore.option(
        None, "Fuse a transformer's attention, GELU and layer norms: on or off. Default: searched."
    )
    rewrite: bool = lpcore.option(True, "Rewrite the float graph into a faster one with the same outputs.")
    standard_ops: bool = lpcore.option(
        False, "Write only standard ONNX operators, for runtimes that lack those of com.microsoft.", flag=True
    )
    rounding: Literal["upward", "tonearest", "half_even", "double"] | None = lpcore.option(
        None,
        "How ONNX models round under --target integer-only: upward (the default), tonearest, half_even or double.",
        flag=True,
    )


def _accepts(source: object) -> bool:
    if isinstance(source, Path):
        return source.suffix.lower() == ".onnx"
    return type(source).__name__ == "ModelProto"


def _gpu_snippet(name: str, target: str) -> str:
    from lpcore_ort.gpu.providers import names_for

    lines, arguments = ["import onnxruntime", ""], f"{name!r}, providers={names_for(target)!r}"
    if target == "tensorrt":
        lines += [
            "options = onnxruntime.SessionOptions()",
            "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL",
        ]
        arguments += ", sess_options=options"
    return "\n".join([*lines, f"session = onnxruntime.InferenceSession({arguments})\n"])


@lpcore.hookimpl
def lpcore_adaptors() -> list[lpcore.AdaptorDescriptor]:
    return [
        lpcore.AdaptorDescriptor(
            NAME,
            "ONNX models, on ONNX Runtime.",
            "lpcore_ort.adaptor:OrtAdaptor",
            options=Options,
            needs=("onnx", "onnx_ir", "onnxruntime"),
            native=True,
            accepts=_accepts,
            spaces={"quantization": QuantizationOptions, "runtime": RuntimeOptions},
            targets=("portable", "host", "arm64", "integer-only", *lpcore.GPU_TARGETS),
            approaches=("auto", "static", "dynamic", "weight-only"),
            snippet=lambda name: f"import onnxruntime\n\nsession = onnxruntime.InferenceSession({name!r})\n",
            gpu_snippet=_gpu_snippet,
            probe="lpcore_ort.probing:probe",
            gpus="lpcore_ort.probing:gpus",
        )
    ]
