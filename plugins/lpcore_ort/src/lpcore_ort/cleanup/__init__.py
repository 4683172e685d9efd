"""Brings any model to the one form that the rest of the backend reads, once.

The clean model is float32 inside, has opset 13 or later and a unique name for every node and value, holds its
constants as folded initializers of the main graph, and is checked to give the original's outputs.
"""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes import common as passes

from lpcore import Batch, InputError, LpcoreError, Model, Runtime
from lpcore.quantization import mismatch
from lpcore_ort import storage
from lpcore_ort.cleanup.batch_norm import fold_batch_norms
from lpcore_ort.cleanup.gemm import simplify_gemms
from lpcore_ort.cleanup.half import widen_half
from lpcore_ort.graphs import name_nodes, tidy
from lpcore_ort.model import OrtModel
from lpcore_ort.session import open_session, session_options

log = logging.getLogger("lpcore")

LEAST_OPSET = 13  # for scales by axis
LEAST_IR_VERSION = 8
# These would merge or rename the nodes that are sites.
KEPT_APART = ["MatMulAddFusion", "GemmTransposeFusion", "GemmSumFusion", "MatMul_BatchNormalization_Fusion"]
WAS_HALF = "lpcore.float16"


def clean(original: Model, samples: Sequence[Batch], runtime: Runtime, path: Path) -> None:
    """Writes the clean model at `path`."""
    try:
        problem = _attempt(original, samples, runtime, path, folds=True)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the runtime's optimizer has faults of its own
        problem = str(error)
    if problem:
        log.warning("Constants and batch norms are not folded, since that failed: %s", problem)
        if problem := _attempt(original, samples, runtime, path, folds=False):
            raise LpcoreError(f"Cleaning the graph changed the model's outputs: {problem}")


def _attempt(
    original: Model, samples: Sequence[Batch], runtime: Runtime, path: Path, *, folds: bool
) -> str | None:
    model = _clean(storage.read(original.files[0]), runtime, path.with_name("staged.onnx"), folds=folds)
    storage.write_apart(model, path)
    is_half = WAS_HALF in model.metadata_props
    del model  # which maps the staged files
    for staged in path.parent.glob("staged*"):
        with contextlib.suppress(PermissionError):
            staged.unlink()
    return mismatch(original, OrtModel(path, runtime), samples, loose=is_half)


def _clean(model: ir.Model, runtime: Runtime, staged: Path, *, folds: bool) -> ir.Model:
    interface = {
        value.name: (value.type, value.shape) for value in (*model.graph.inputs, *model.graph.outputs)
    }
    model.ir_version = max(model.ir_version, LEAST_IR_VERSION)
    passes.InlinePass()(model)
    name_nodes(model)
    # Old exporters list weights as inputs too, which would keep them from counting as constants.
    passes.RemoveInitializersFromInputsPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    model.graph.sort()
    if widen_half(model):
        model.metadata_props[WAS_HALF] = "1"
    storage.write_apart(model, staged)
    if model.opset_imports.get("", LEAST_OPSET) < LEAST_OPSET:
        _raise_opset(staged)
    model = storage.read(_folded(staged, runtime) if folds else staged)

    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.LiftSubgraphInitializersToMainGraphPass()(model)
    passes.RemoveInitializersFromInputsPass()(model)
    name_nodes(model)
    passes.NameFixPass()(model)
    simplify_gemms(model)
    fold_batch_norms(model)
    tidy(model)
    for node in model.graph.all_nodes():  # exporters' notes can outweigh a small model's weights
        node.doc_string = None
        node.metadata_props.clear()
        for value in node.outputs:
            value.metadata_props.clear()
            if not value.is_graph_output():
                value.type = value.shape = None
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.type, value.shape = interface[value.name]
    return model


def _raise_opset(path: Path) -> None:
    try:
        model = onnx.version_converter.convert_version(onnx.load(path, load_external_data=False), LEAST_OPSET)
    except Exception as error:
        raise InputError(
            f"The model's opset cannot be raised to {LEAST_OPSET}: {error}. Export it for a newer opset."
        ) from error
    path.write_bytes(model.SerializeToString())


def _folded(path: Path, runtime: Runtime) -> Path:
    """The runtime's basic level folds constants and batch norms, and emits only standard operators."""
    folded, options = path.with_name("staged-folded.onnx"), session_options(runtime)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    for key, value in {
        "optimized_model_external_initializers_file_name": f"{folded.name}.data",
        "optimized_model_external_initializers_min_size_in_bytes": str(storage.SMALLEST_EXTERNAL),
        "disable_prepacking": "1",
    }.items():
        options.add_session_config_entry(f"session.{key}", value)
    open_session(path, options, disabled_optimizers=KEPT_APART)
    return folded
