"""The TensorFlow and LiteRT backend. Importing it imports no framework."""

import os
from pathlib import Path

from attrs import frozen

import lpcore
from lpcore.pruning import PruningOptions
from lpcore.quantization import QuantizationOptions

# Here, since a model's own code may import TensorFlow before the adaptor does.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

SUFFIXES = (".tflite", ".keras", ".h5", ".hdf5", ".pb", ".pbtxt", ".meta", ".index")
PACKAGES = ("tensorflow", "keras", "tf_keras")


@frozen
class Options:
    input_names: str | None = lpcore.option(
        None, "A TensorFlow 1 graph's inputs, with shapes if it lacks them: 'x[?,49,10],n'.", flag=True
    )
    output_names: str | None = lpcore.option(None, "A TensorFlow 1 graph's outputs: 'a,b:1'.", flag=True)
    signature: str | None = lpcore.option(
        None, "Which signature of a SavedModel or .tflite file to use.", flag=True
    )
    allow_lambda: bool = lpcore.option(
        False, "Load a Keras file that has Lambda layers, which can run any code.", flag=True, runs_code=True
    )


def _accepts(source: object) -> bool:
    if not isinstance(source, Path):
        return any(kind.__module__.partition(".")[0] in PACKAGES for kind in type(source).__mro__)
    if source.is_dir():
        return any(source.glob("saved_model.pb*")) or any(source.glob("*.meta"))
    return source.suffix.lower() in SUFFIXES or Path(f"{source}.meta").is_file()


@lpcore.hookimpl
def lpcore_adaptors() -> list[lpcore.AdaptorDescriptor]:
    return [
        lpcore.AdaptorDescriptor(
            "tensorflow",
            "SavedModels, Keras files, TensorFlow 1 graphs and .tflite files, on LiteRT's CPU kernels.",
            "lpcore_tf.adaptor:TensorFlowAdaptor",
            options=Options,
            needs=("ai_edge_litert",),
            native=True,
            accepts=_accepts,
            spaces={"quantization": QuantizationOptions, "pruning": PruningOptions},
            targets=("portable", "host", "arm64", "integer-only"),
            approaches=("auto", "static", "dynamic", "weight-only"),
            exports=("onnx",),
            probe="lpcore_tf.lite:probe",
            snippet=lambda name: (
                f"from ai_edge_litert.interpreter import Interpreter\n\nmodel = Interpreter({name!r})\n"
            ),
        )
    ]
