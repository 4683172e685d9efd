"""Language and speech models that generate, tuned as they decode. Announcing them imports no framework."""

import os

from lpcore import AdaptorDescriptor, Descriptor, SourceDescriptor, hookimpl
from lpcore.hub import holds_model
from lpcore_generation import folders
from lpcore_generation.options import Options, RoundingOptions

# Both runtimes report usage unless these are set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

FAMILY = "generation"
GRAPHS = ("onnx", "onnx_ir", "onnxruntime")
ON_OPENVINO = """from pathlib import Path

import openvino

settings = {"INFERENCE_PRECISION_HINT": "f32"}
graphs = {path.stem: openvino.compile_model(path, "CPU", settings) for path in Path().glob("*.onnx")}
"""


@hookimpl
def lpcore_adaptors() -> list[AdaptorDescriptor]:
    spaces = {"quantization": RoundingOptions}
    return [
        AdaptorDescriptor(
            "generation",
            "Folders of ONNX graphs that generate with a cache, on ONNX Runtime.",
            f"{__name__}.adaptor:OnOnnxRuntime",
            options=Options,
            needs=GRAPHS,
            accepts=folders.holds_graphs,
            spaces=spaces,
            family=FAMILY,
            native=True,
        ),
        AdaptorDescriptor(
            "generation-openvino",
            "The same graphs, on OpenVINO.",
            f"{__name__}.adaptor:OnOpenVino",
            options=Options,
            needs=(*GRAPHS, "openvino"),
            accepts=folders.holds_graphs,
            spaces=spaces,
            family=FAMILY,
            snippet=lambda _: ON_OPENVINO,
        ),
        AdaptorDescriptor(
            "generation-export",
            "Exports a Hugging Face model that generates, with its cache.",
            f"{__name__}.adaptor:FromWeights",
            options=Options,
            needs=(*GRAPHS, "onnxscript", "torch", "transformers"),
            accepts=folders.holds_weights,
            spaces=spaces,
            family=FAMILY,
            exports=("onnx",),
        ),
    ]


@hookimpl
def lpcore_locators() -> SourceDescriptor:
    summary = "A folder or repository whose ONNX graphs generate together."
    return SourceDescriptor("generation", summary, f"{__name__}.locating:WholeModel", accepts=holds_model)


@hookimpl
def lpcore_packagers() -> Descriptor:
    summary = "The lines that load a generating model in Optimum."
    return Descriptor("generation", summary, f"{__name__}.packaging:ForOptimum")
