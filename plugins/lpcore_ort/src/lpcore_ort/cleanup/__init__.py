"""Brings any model to the one form that the rest of the backend reads, once.

The clean model is float32 inside, has opset 13 or later and a unique name for every node and value, holds its
constants as folded initializers of the main graph and its weights as second operands of standard operators,
and is checked to give the original's outputs.
"""

import contextlib
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes import common as passes

from lpcore import Batch, InputError, LpcoreError, Runtime
from lpcore.quantization import Expected, return_memory
from lpcore_ort import storage, tracing
from lpcore_ort.cleanup.batch_norm import fold_batch_norms
from lpcore_ort.cleanup.blocked import unblock
from lpcore_ort.cleanup.defaults import freeze_weights, hide_defaults
from lpcore_ort.cleanup.double import narrow_double, narrow_layers
from lpcore_ort.cleanup.fused import spell_out_fused
from lpcore_ort.cleanup.gemm import simplify_gemms
from lpcore_ort.cleanup.half import widen_half
from lpcore_ort.cleanup.opset import raise_opset
from lpcore_ort.cleanup.replacing import Shapes
from lpcore_ort.cleanup.sides import move_weights_right
from lpcore_ort.cleanup.tied import tie_transposes
from lpcore_ort.graphs import forget_types, name_nodes, tidy
from lpcore_ort.model import OrtModel
from lpcore_ort.session import open_session, session_options

log = logging.getLogger("lpcore")

LEAST_IR_VERSION = 8
# These would merge or rename the nodes that are sites.
KEPT_APART = ["MatMulAddFusion", "GemmTransposeFusion", "GemmSumFusion", "MatMul_BatchNormalization_Fusion"]
WAS_HALF = "lpcore.float16"
# The steps that a model can do without, each as the words for its absence.
NARROWING = "Only the layers with weights compute in float32"
NARROWING_LAYERS = "Layers in float64 stay so"
FOLDING = "Constants and batch norms are not folded"
UNBLOCKING = "Convolutions in the NCHWc layout stay as they are"
SPELLING_OUT = "Fused operators stay as they are"
MOVING_WEIGHTS = "Products with a weight on the left stay as they are"


def clean(source: Path, expected: Expected, samples: Sequence[Batch], runtime: Runtime, path: Path) -> None:
    """Writes the clean model at `path`. If that fails, it leaves out the one step at fault, or else all it can."""
    taken: list[str] = []

    def attempt(left_out: Collection[str]) -> str | None:
        return _Cleaner(samples, runtime, path, left_out, taken).problem(source, expected)

    if not (problem := attempt(())):
        return
    for left_out in [*([step] for step in taken), *([taken] if len(taken) > 1 else [])]:
        if not attempt(left_out):
            log.warning("%s, since otherwise %s.", ". ".join(left_out), problem)
            return
    raise LpcoreError(f"The graph cannot be cleaned, since then {problem}.")


class _Cleaner:
    """One attempt to clean a model. It adds the optional steps that it takes to `taken`."""

    def __init__(
        self,
        samples: Sequence[Batch],
        runtime: Runtime,
        path: Path,
        left_out: Collection[str],
        taken: list[str],
    ) -> None:
        self._samples, self._runtime, self._path = samples, runtime, path
        self._left_out, self._taken = left_out, taken

    def problem(self, source: Path, expected: Expected) -> str | None:
        """Writes the clean model, and returns what is wrong with it."""
        try:
            model = self._clean(storage.read(source))
            storage.write_apart(model, self._path)
        except (OSError, MemoryError, InputError):
            raise
        except Exception as error:  # the runtime's optimizer has faults of its own
            return f"it fails ({error})"
        is_half = WAS_HALF in model.metadata_props
        del model  # which may map the staged files
        for staged in self._path.parent.glob("staged*"):
            with contextlib.suppress(PermissionError):
                staged.unlink()
        return_memory()
        try:
            return expected.mismatch(OrtModel(self._path, self._runtime), loose=is_half)
        except InputError as error:
            return f"it fails ({error})"

    def _step(self, name: str, run: Callable[[], bool]) -> bool:
        """Returns whether the step changed the model. One that fails counts as taken."""
        if name in self._left_out:
            return False
        is_changed = True
        try:
            is_changed = run()
        finally:
            self._taken += [name] if is_changed and name not in self._taken else []
        return is_changed

    def _clean(self, model: ir.Model) -> ir.Model:
        passes.InlinePass()(model)
        name_nodes(model)
        freeze_weights(model)
        interface = {v.name: (v.type, v.shape) for v in (*model.graph.inputs, *model.graph.outputs)}
        model.ir_version = max(model.ir_version, LEAST_IR_VERSION)
        if widen_half(model):
            model.metadata_props[WAS_HALF] = "1"
        self._step(NARROWING, lambda: narrow_double(model))
        model = self._folded(model, "staged", interface)
        if self._expose_weights(model):
            _strip(model)
            model = self._folded(model, "staged-again", interface)
        tie_transposes(model)
        simplify_gemms(model)
        fold_batch_norms(model)
        tidy(model)
        name_nodes(model)
        _strip(model)
        for value in (*model.graph.inputs, *model.graph.outputs):
            value.type, value.shape = interface[value.name]
        return model

    def _expose_weights(self, model: ir.Model) -> bool:
        """Brings weights to where layers have them, and returns whether that changed the model."""

        def measure(values: Iterable[ir.Value | None]) -> Shapes:
            named = {str(v.name): v for v in values if v is not None and v.graph is model.graph}
            if not named or not self._samples:
                return {}
            work = self._path.parent
            ((_, seen),) = tracing.trace(model, self._samples[:1], list(named), self._runtime, work)
            return {named[name]: array.shape for name, array in seen.items()}

        steps: dict[str, Callable[[], bool]] = {
            UNBLOCKING: lambda: unblock(model, measure),
            SPELLING_OUT: lambda: spell_out_fused(model, measure),
            MOVING_WEIGHTS: lambda: move_weights_right(model, measure),
            NARROWING_LAYERS: lambda: narrow_layers(model),
        }
        is_changed = False
        for name, run in steps.items():
            if self._step(name, run):
                is_changed = True
                tidy(model)
                _strip(model)
        return is_changed

    def _folded(self, model: ir.Model, stem: str, interface: Collection[str | None]) -> ir.Model:
        """The model with its opset raised and its constants folded. Its weights lie in files named by `stem`."""
        staged = storage.write_apart(model, self._path.with_name(f"{stem}.onnx"))
        raise_opset(model, staged, self._runtime.target)
        folded = self._path.with_name(f"{stem}-folded.onnx")
        model = storage.read(
            folded if self._step(FOLDING, lambda: _fold(staged, folded, self._runtime)) else staged
        )
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
        passes.LiftSubgraphInitializersToMainGraphPass()(model)
        for value in [value for value in model.graph.inputs if value.name not in interface]:
            model.graph.inputs.remove(value)  # a constant that raising the opset added
        name_nodes(model)
        passes.NameFixPass()(model)
        hide_defaults(model)
        return model


def _strip(model: ir.Model) -> None:
    """Drops inner shapes, and exporters' notes, which can outweigh small weights."""
    for node in model.graph.all_nodes():
        node.doc_string = None
        node.metadata_props.clear()
        for value in node.outputs:
            value.metadata_props.clear()
    forget_types(model)


def _fold(path: Path, folded: Path, runtime: Runtime) -> bool:
    """The runtime's basic level folds constants and batch norms, and emits only standard operators."""
    options = session_options(runtime)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    for key, value in {
        "optimized_model_external_initializers_file_name": f"{folded.name}.data",
        "optimized_model_external_initializers_min_size_in_bytes": str(storage.SMALLEST_EXTERNAL),
        "disable_prepacking": "1",
    }.items():
        options.add_session_config_entry(f"session.{key}", value)
    open_session(path, options, disabled_optimizers=KEPT_APART)
    return True
