"""Makes a model of another float type float32 inside, and keeps its interface."""

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.graphs import Editor
from lpcore_ort.tensors import lazy

FLOAT = ir.DataType.FLOAT
TYPE_ATTRIBUTES = ("to", "dtype")


def stored_as(model: ir.Model, kind: ir.DataType) -> dict[ir.Value, ir.TensorProtocol]:
    """The constants of a type. The default of an input is none."""
    values = (value for graph in model.graphs() for value in graph.initializers.values())
    held = {v: v.const_value for v in values if v.const_value is not None and not v.is_graph_input()}
    return {value: tensor for value, tensor in held.items() if tensor.dtype == kind}


def make_float(model: ir.Model, kind: ir.DataType) -> None:
    stored = stored_as(model, kind)
    for value, tensor in stored.items():
        value.const_value = _as_float(tensor)
    inputs, outputs = (
        [v for v in side if _has_type(v, kind)] for side in (model.graph.inputs, model.graph.outputs)
    )
    inner = [*stored, *(value for graph in model.graph.subgraphs() for value in graph.inputs)]
    for node in model.graph.all_nodes():
        inner += node.outputs
        for name, held in list(node.attributes.items()):
            if name in TYPE_ATTRIBUTES and held.value == kind:
                node.attributes[name] = ir.AttrInt64(name, FLOAT)
            elif held.type == ir.AttributeType.TENSOR and held.as_tensor().dtype == kind:
                node.attributes[name] = ir.AttrTensor(name, _as_float(held.as_tensor()))
    for value in inner:
        if _has_type(value, kind):
            value.type = ir.TensorType(FLOAT)

    editor, first, last = Editor(model), model.graph[0], model.graph[-1]
    for value in inputs:
        uses, inside = list(value.uses()), editor.add(first, "Cast", [value], {"to": FLOAT})
        for use in uses:
            use.node.replace_input_with(use.idx, inside)
    for value in (value for value in outputs if not value.is_graph_input()):
        outer = editor.add(last, "Cast", [value], {"to": kind})
        name, value.name = str(value.name), editor.fresh(f"{value.name}_float")
        outer.name, outer.type, outer.shape = name, ir.TensorType(kind), value.shape
        model.graph.outputs[model.graph.outputs.index(value)] = outer
    model.graph.sort()


def _has_type(value: ir.Value, kind: ir.DataType) -> bool:
    return isinstance(value.type, ir.TensorType) and value.dtype == kind


def _as_float(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    """The tensor in float32, converted when it is used. What is finite stays so, as the fill of a mask must."""

    def converted() -> Array:
        array, limit = tensor.numpy(), np.finfo(np.float32).max
        if array.dtype == np.float64:
            array = np.where(np.isfinite(array), np.clip(array, -limit, limit), array)
        return np.asarray(array, np.float32)

    return lazy(converted, FLOAT, tensor)
