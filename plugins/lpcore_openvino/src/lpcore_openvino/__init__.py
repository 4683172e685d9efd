"""The OpenVINO backend. Importing it imports no framework."""

import os
from pathlib import Path
from typing import Literal

from attrs import frozen

import lpcore
from lpcore.quantization import QuantizationOptions
from lpcore_openvino.runtime.options import RuntimeOptions

# `import openvino` sends a usage event unless this is set before.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

NAME = "openvino"


@frozen
class Options:
    bfloat16: Literal["auto", "on", "off"] = lpcore.option(
        "auto", "Offer bfloat16 to each site: on, off, or auto for where this CPU has it."
    )


def _may_be_ir(path: Path) -> bool:
    """Whether it is no other XML file, such as a picture's annotations."""
    if not path.is_file():
        return True
    with path.open("rb") as file:
        return b"<net" in file.read(4096)


def _accepts(source: object) -> bool:
    if isinstance(source, Path):
        return source.suffix.lower() == ".onnx" or (source.suffix.lower() == ".xml" and _may_be_ir(source))
    return type(source).__name__ == "ModelProto" or (
        type(source).__name__ == "Model" and type(source).__module__.startswith("openvino")
    )


@lpcore.hookimpl
def lpcore_adaptors() -> list[lpcore.AdaptorDescriptor]:
    return [
        lpcore.AdaptorDescriptor(
            NAME,
            "OpenVINO IR and ONNX models, on OpenVINO's CPU kernels.",
            "lpcore_openvino.adaptor:OpenVinoAdaptor",
            options=Options,
            needs=("openvino",),
            accepts=_accepts,
            spaces={"quantization": QuantizationOptions, "runtime": RuntimeOptions},
            approaches=("auto", "static", "weight-only"),
            snippet=lambda name: f'import openvino\n\ncompiled = openvino.compile_model({name!r}, "CPU")\n',
            excels_with=("avx512_bf16", "amx_bf16"),
            probe="lpcore_openvino.probing:probe",
        )
    ]
