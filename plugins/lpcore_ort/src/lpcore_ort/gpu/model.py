"""An ONNX model for a GPU target. Where this machine has no such GPU, the CPU stands in for its outputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
from attrs import evolve

from lpcore import Model, Runtime
from lpcore_ort import driver, probing, storage
from lpcore_ort.cleanup.retyping import FLOAT, make_float
from lpcore_ort.gpu.half import FLOAT16
from lpcore_ort.gpu.providers import providers_for
from lpcore_ort.graphs import Editor
from lpcore_ort.model import OrtModel
from lpcore_ort.session import open_session, session_config, session_options


def gpu_config(runtime: Runtime, files: Sequence[Path]) -> dict[str, Any]:
    """The driver's config for the runtime's GPU target.

    `files` are those of a model that runs on this machine. A device caches engines by itself. TensorRT gets the
    graph as it is, since ONNX Runtime would round biases to int32, which TensorRT refuses.
    """
    level = "ORT_DISABLE_ALL" if runtime.target == "tensorrt" else "ORT_ENABLE_ALL"
    return session_config(runtime) | {
        "providers": providers_for(runtime.target, files),
        "optimization": level,
    }


class GpuModel(OrtModel):
    @property
    def _has_gpu(self) -> bool:
        return self._runtime.target in probing.gpus()

    def _config(self, runtime: Runtime) -> dict[str, Any]:
        return gpu_config(runtime, ())

    def _open(self, runtime: Runtime) -> Any:
        if not isinstance(self._source, Path) or self._settings:
            return super()._open(runtime)
        if self._has_gpu:
            config = gpu_config(runtime, self.files)
            return open_session(self._source, driver.options_of(config), config["providers"])
        session = super()._open(runtime)  # which says what is wrong with a file
        if not stand_in(model := storage.read(self._source)):
            return session
        del session
        options = session_options(runtime)
        options.add_session_config_entry("session.disable_quant_qdq", "1")  # the CPU's integer kernels differ
        return storage.open_in_memory(model, options)

    def exact(self) -> Model:
        """The model on the CPU, since a GPU computes float32 products with 10 bits."""
        return OrtModel(self._source, evolve(self._runtime, target="portable"))

    def variants(self) -> Mapping[str, Model | None]:
        return {} if self._has_gpu or self._runtime.device else {"on the GPU": None}

    def single_threaded(self) -> OrtModel:
        return self if self._has_gpu else super().single_threaded()


def stand_in(model: ir.Model) -> bool:
    """Makes a model float32, and rounds each value that it stated as float16. Returns whether it needed that.

    Left alone, the CPU provider would compute the model in float32 throughout, and hide rounding and overflow.
    """
    halves = [value for node in model.graph for value in node.outputs if value.dtype == FLOAT16]
    if not halves and not any(node.op_type == "QuantizeLinear" for node in model.graph):
        return False
    make_float(model, FLOAT16)
    editor = Editor(model)
    for value in halves:
        if uses := [use for use in value.uses() if use.node.graph is model.graph]:
            rounded = editor.add(model.graph[-1], "Cast", [value], {"to": FLOAT16})
            widened = editor.add(model.graph[-1], "Cast", [rounded], {"to": FLOAT})
            for use in uses:
                use.node.replace_input_with(use.idx, widened)
    model.graph.sort()
    return True
