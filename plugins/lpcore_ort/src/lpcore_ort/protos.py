"""Carries what onnx_ir cannot hold, maps and sparse tensors, through it as notes in the model's metadata."""

from collections.abc import Iterator, Mapping

import numpy as np
import onnx
from onnx import numpy_helper

SPARSE = "lpcore.sparse"
TYPE_OF = "lpcore.type_of."  # followed by an output's name
INDEX_BYTES = 8
SMALLEST_SPARSE = 256


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield from _graphs(attribute.g)


def _has_maps(kind: onnx.TypeProto) -> bool:
    return (
        _has_maps(kind.sequence_type.elem_type)
        if kind.HasField("sequence_type")
        else kind.HasField("map_type")
    )


def _dense(sparse: onnx.SparseTensorProto, folder: str) -> onnx.TensorProto:
    values, indices = (numpy_helper.to_array(part, folder) for part in (sparse.values, sparse.indices))
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return numpy_helper.from_array(dense, sparse.values.name)


def is_plain(model: onnx.ModelProto) -> bool:
    """Whether the model has neither maps nor sparse tensors."""
    return not any(
        graph.sparse_initializer
        or any(_has_maps(value.type) for value in (*graph.output, *graph.value_info))
        or any(attribute.HasField("sparse_tensor") for node in graph.node for attribute in node.attribute)
        for graph in _graphs(model.graph)
    )


def make_plain(model: onnx.ModelProto, folder: str) -> None:
    """Makes sparse tensors dense, and leaves the types of maps for the runtime to infer."""
    notes = {
        TYPE_OF + v.name: v.type.SerializeToString().hex() for v in model.graph.output if _has_maps(v.type)
    }
    for graph in _graphs(model.graph):
        for value in (*graph.output, *graph.value_info):
            if _has_maps(value.type) or value.type.HasField("sparse_tensor_type"):
                value.ClearField("type")
        for sparse in graph.sparse_initializer:
            graph.initializer.append(_dense(sparse, folder))
            notes[SPARSE] = "1"
        graph.ClearField("sparse_initializer")
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            if attribute.name == "sparse_value":
                attribute.CopyFrom(
                    onnx.helper.make_attribute("value", _dense(attribute.sparse_tensor, folder))
                )
                notes[SPARSE] = "1"
    onnx.helper.set_model_props(model, notes | {entry.key: entry.value for entry in model.metadata_props})


def has_notes(metadata: Mapping[str, str]) -> bool:
    return any(key == SPARSE or key.startswith(TYPE_OF) for key in metadata)


def restore(model: onnx.ModelProto) -> None:
    """Undoes `make_plain`. In a model that had sparse tensors, any that is smaller so becomes sparse."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    for value in model.graph.output:
        if kind := metadata.pop(TYPE_OF + value.name, None):
            value.type.ParseFromString(bytes.fromhex(kind))
    if metadata.pop(SPARSE, None):
        _make_sparse(model.graph)
    onnx.helper.set_model_props(model, metadata)


def _make_sparse(graph: onnx.GraphProto) -> None:
    interface = {value.name for value in (*graph.input, *graph.output)}
    for place, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name in interface or len(tensor.raw_data) < SMALLEST_SPARSE:
            continue
        dense = numpy_helper.to_array(tensor)
        if (
            dense.dtype.kind in "fiu"
            and np.count_nonzero(dense) * (dense.itemsize + INDEX_BYTES) < dense.nbytes
        ):
            indices = np.flatnonzero(dense).astype(np.int64)
            parts = (
                numpy_helper.from_array(dense.ravel()[indices], tensor.name),
                numpy_helper.from_array(indices),
            )
            graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, dense.shape))
            del graph.initializer[place]
