"""TensorFlow 1: frozen graphs, checkpoints and sessions."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format  # type: ignore[import-untyped, unused-ignore]

from lpcore import InputError
from lpcore_tf import SUFFIXES, Options
from lpcore_tf.sources import endpoints
from lpcore_tf.sources.source import Source, Tensors

v1 = tf.compat.v1
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


def frozen(path: Path, options: Options) -> Source:
    definition = v1.GraphDef()
    if path.suffix.lower() == ".pbtxt":
        text_format.Parse(path.read_text(encoding="utf-8"), definition)
    else:
        definition.ParseFromString(path.read_bytes())
    if not definition.node:
        raise InputError(f"{path} holds no TensorFlow graph.")
    return from_definition(definition, options, [path])


def _prefix(path: Path) -> str:
    if not path.is_dir():
        return str(path.with_suffix("") if path.suffix in (".meta", ".index") else path)
    found = sorted(str(meta.with_suffix("")) for meta in path.glob("*.meta"))
    if not found:
        raise InputError(f"{path} holds neither a saved_model.pb nor a checkpoint's .meta file.")
    # By name, since the folder may have been moved since its `checkpoint` file was written.
    state = tf.train.get_checkpoint_state(str(path))
    latest = state and str(path / Path(state.model_checkpoint_path).name)
    if latest not in found and len(found) != 1:
        raise InputError(f"{path} holds several checkpoints. Give one of: {', '.join(found)}.")
    return str(latest) if latest in found else found[0]


def checkpoint(path: Path, options: Options) -> Source:
    prefix = _prefix(path)
    if not (meta := Path(f"{prefix}.meta")).is_file():
        if not Path(f"{prefix}.index").is_file():
            raise InputError(f"{path} is not named as a TensorFlow model is: {', '.join(SUFFIXES)}.")
        raise InputError(
            f"{meta} is missing, so the checkpoint has weights but no graph. Give FILE.py:FUNCTION, where the "
            "function builds the model and restores them."
        )
    data = sorted(meta.parent.glob(f"{glob.escape(meta.stem)}.data-*"))
    with tf.Graph().as_default(), v1.Session() as session:
        if saver := v1.train.import_meta_graph(str(meta), clear_devices=True):
            saver.restore(session, prefix)
        return from_session(session, options, [meta, *data])


def from_session(session: Any, options: Options, files: Sequence[Path] = ()) -> Source:
    outputs = endpoints.outputs(session.graph, options.output_names)
    definition = v1.graph_util.convert_variables_to_constants(
        session, session.graph.as_graph_def(), [tensor.op.name for tensor in outputs]
    )
    return _cut(definition, options.input_names, ",".join(map(endpoints.short, outputs)), files)


def from_definition(definition: Any, options: Options, files: Sequence[Path] = ()) -> Source:
    if variables := [node.name for node in definition.node if node.op in VARIABLES]:
        raise InputError(
            f"The graph is not frozen: it lacks the values of {variables[0]}. Give its checkpoint or session."
        )
    return _cut(definition, options.input_names, options.output_names, files)


def _cut(definition: Any, input_names: str | None, output_names: str | None, files: Sequence[Path]) -> Source:
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(definition, name="")
    outputs = endpoints.outputs(graph, output_names)
    inputs = endpoints.inputs(graph, outputs, input_names)
    kept = v1.GraphDef(versions=definition.versions, library=definition.library)
    needed = {operation.name for operation in endpoints.upstream(outputs, inputs)}
    stand_ins = {tensor.name: f"lpcore_input_{place}" for place, tensor in enumerate(inputs)}
    for tensor in inputs:
        node = kept.node.add(name=stand_ins[tensor.name], op="Placeholder")
        node.attr["dtype"].type = tensor.dtype.as_datatype_enum
    for original in (node for node in definition.node if node.name in needed):
        node = kept.node.add()
        node.CopyFrom(original)
        node.device = ""
        for stale in ("_class", "_output_shapes"):  # they speak of nodes and shapes that may be gone
            node.attr.pop(stale, None)
        sources = [name for name in node.input if name[0] != "^" or name[1:] in needed]
        node.input[:] = [stand_ins.get(name if ":" in name else f"{name}:0", name) for name in sources]

    def call(tensors: Tensors) -> Tensors:
        feeds = dict(zip(stand_ins.values(), tensors.values(), strict=True))
        results = tf.graph_util.import_graph_def(kept, feeds, [tensor.name for tensor in outputs], name="")
        return dict(zip(map(endpoints.short, outputs), results, strict=True))

    specs = {endpoints.short(tensor): tf.TensorSpec(shape, tensor.dtype) for tensor, shape in inputs.items()}
    return Source(call, specs, definition, files, is_graph=True)
