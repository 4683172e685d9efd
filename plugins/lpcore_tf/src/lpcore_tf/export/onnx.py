"""ONNX files, by tf2onnx."""

import base64
import copy
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from lpcore import Arrays, InputError
from lpcore_tf import flatbuffer, metadata, packing
from lpcore_tf.export import tflite
from lpcore_tf.flatbuffer import Graph, Node, Tensor
from lpcore_tf.mediapipe import with_builtin_operators
from lpcore_tf.session import quiet, require
from lpcore_tf.sources.source import Source

OPSET = 17


def _tf2onnx() -> Any:
    require("tf2onnx", "Converting to ONNX", '"lpcore-tf[onnx]"')
    with quiet():
        import tf2onnx.convert
    return tf2onnx.convert


def routes() -> dict[str, Callable[[Source, Path, Arrays], Path]]:
    """The ways to ONNX.

    LiteRT's converter goes first, since it folds batch norms and constants that tf2onnx would leave.
    """
    _tf2onnx()
    return {"LiteRT's converter and tf2onnx": _through_tflite, "tf2onnx": _from_function}


def _through_tflite(source: Source, stem: Path, example: Arrays) -> Path:
    return from_tflite(tflite.convert(source), source.signature, stem)


def _with_flat_products(graph: Graph) -> Graph:
    """The graph with a RESHAPE before each product that flattens its input.

    tf2onnx loses the bias of a fully connected layer whose input it has to flatten.
    """
    nodes = []
    for node in graph.nodes:
        source, weight = node.operand(0), node.operand(1)
        flattens = node.kind == "FULLY_CONNECTED" and not node.options.keepNumDims
        if flattens and source and weight and len(source.shape) != 2:
            shape = np.array([-1, weight.shape[1]], np.int32)
            flat = evolve(
                source, shape=(math.prod(source.shape) // shape[1], shape[1]), rest=copy.copy(source.rest)
            )
            flat.rest.shapeSignature = shape
            nodes.append(Node("RESHAPE", (source, Tensor.constant("shape", shape)), (flat,)))
            node = node.with_inputs({0: flat})
        nodes.append(node)
    return evolve(graph, nodes=tuple(nodes))


def _named_apart(graph: Graph, number: int) -> Graph:
    """The graph with a distinct name for each tensor.

    tf2onnx tells tensors apart by their names, which a file need not keep distinct.
    """
    used = (tensor for node in graph.nodes for tensor in (*node.inputs, *node.outputs) if tensor)
    tensors = enumerate(dict.fromkeys((*graph.inputs, *used, *graph.outputs)))
    return flatbuffer.renamed(
        graph, {t: f"{t.name.partition(';')[0]}_{number}.{place}" for place, t in tensors}
    )


def from_tflite(content: bytes, key: str | None, stem: Path) -> Path:
    program = flatbuffer.read(content)
    signature = program.signature(key)
    if signature.graph or len(program.signatures) > 1:
        raise InputError("tf2onnx cannot read a .tflite file with several signatures. Give its SavedModel.")
    inputs, outputs = (sorted(side, key=side.__getitem__) for side in (signature.inputs, signature.outputs))
    plain = (with_builtin_operators(packing.unpacked(graph)) for graph in program.graphs)
    graphs = (_named_apart(_with_flat_products(graph), n) for n, graph in enumerate(plain))
    program = evolve(program, graphs=tuple(graphs), metadata={})
    main = program.graphs[0]
    with tempfile.TemporaryDirectory() as folder, quiet():
        (path := Path(folder, "model.tflite")).write_bytes(flatbuffer.write(program))
        model, _ = _tf2onnx().from_tflite(
            str(path), [t.name for t in main.inputs], [t.name for t in main.outputs], opset=OPSET
        )
    for entry, data in metadata.zipped_files(content):
        model.metadata_props.add(key=entry.filename, value=_as_text(data))
    return _save(model, inputs, outputs, stem)


def _as_text(data: bytes) -> str:
    """A file's text, or a data URL if it is none, since ONNX's metadata holds only text."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"


def _from_function(source: Source, stem: Path, example: Arrays) -> Path:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    with quiet():
        frozen = convert_variables_to_constants_v2(
            source.function, lower_control_flow=False, aggressive_inlining=True
        )
        model, _ = _tf2onnx().from_graph_def(
            frozen.graph.as_graph_def(add_shapes=True),
            input_names=[tensor.name for tensor in frozen.inputs],
            output_names=[tensor.name for tensor in frozen.outputs],
            opset=OPSET,
        )
    return _save(model, list(source.inputs), list(source.outputs), stem)


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _save(model: Any, inputs: Sequence[str], outputs: Sequence[str], stem: Path) -> Path:
    import onnx

    # tf2onnx leaves what it cannot convert in the graph, and says so only in its log.
    lacking = {node.op_type for node in _nodes(model.graph) if not onnx.defs.has(node.op_type, node.domain)}
    if lacking:
        raise InputError(f"ONNX has no operator for {', '.join(sorted(lacking))}.")
    ends = [*model.graph.input, *model.graph.output]
    names = dict(zip((value.name for value in ends), (*inputs, *outputs), strict=True))
    for node in _nodes(model.graph):
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
    for value in ends:
        value.name = names[value.name]
    for value in model.graph.input:
        for place, axis in enumerate(value.type.tensor_type.shape.dim):
            if not axis.HasField("dim_value"):
                axis.dim_param = f"{value.name}_{place}" if place else "batch"
    del model.graph.value_info[:]
    (path := stem.with_name(f"{stem.name}.onnx")).write_bytes(model.SerializeToString())
    return path
