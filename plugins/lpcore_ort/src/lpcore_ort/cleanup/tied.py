"""Guarantees that a weight which is tied to its own transpose, as a head to its embedding, is stored once.

The product becomes a Gemm, which reads the stored matrix transposed.
"""

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.cleanup.replacing import Replacement, integers
from lpcore_ort.graphs import Editor, attribute, constant, only_consumer, op, tidy


def tie_transposes(model: ir.Model) -> None:
    editor, initializers = Editor(model), model.graph.initializers.values()
    matrices = {
        value: array
        for value in initializers
        if value.uses() and not value.is_graph_input() and (array := constant(value)) is not None
        if array.dtype == np.float32 and array.ndim == 2 and min(array.shape) > 1
    }
    for value, array in list(matrices.items()):
        if value.is_graph_output() or not all(_is_multiplied(*use) for use in value.uses()):
            continue
        others = (
            other for other, held in matrices.items() if other is not value and _is_transpose(array, held)
        )
        if (kept := next(others, None)) is not None:
            del matrices[value]
            for node in value.consumers():
                _read_transposed(editor, node, kept, array.shape)
            tidy(model)


def _is_multiplied(node: ir.Node, index: int) -> bool:
    return op(node) in ("MatMul", "Gemm") and index == 1


def _is_transpose(a: Array, b: Array) -> bool:
    """A symmetric matrix does not count, since it equals its transpose by chance."""
    is_alike = a.shape == b.T.shape and np.array_equal(a[0], b[:, 0])
    return is_alike and np.array_equal(a, b.T) and not np.array_equal(a, b)


def _read_transposed(editor: Editor, node: ir.Node, weight: ir.Value, shape: tuple[int, ...]) -> None:
    if op(node) == "Gemm":
        node.attributes["transB"] = ir.AttrInt64("transB", 1 - attribute(node, "transB", 0))
        editor.set_input(node, 1, weight)
        return
    new, x, (inputs, outputs) = Replacement(editor, node), node.inputs[0], shape
    result, bias = node.outputs[0], None
    if (after := only_consumer(result)) is not None and op(after) == "Add":
        bias = next(
            (value for value in after.inputs if np.asarray(constant(value)).shape == (outputs,)), None
        )
        result = result if bias is None else after.outputs[0]
    if x is not None and x.shape is not None and x.shape.rank() == 2:
        editor.replace(result, new.heir("Gemm", x, weight, bias, transB=1))
        return
    rows = new.heir("Gemm", new("Reshape", x, integers(-1, inputs)), weight, bias, transB=1)
    leading = new("Slice", new("Shape", x), integers(0), integers(-1))
    editor.replace(result, new("Reshape", rows, new("Concat", leading, integers(outputs), axis=0)))
