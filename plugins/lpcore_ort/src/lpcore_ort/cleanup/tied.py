"""Guarantees that a weight which is tied to its own transpose, as a head to its embedding, is stored once.

The product becomes a Gemm, which reads the stored matrix transposed.
"""

from collections import defaultdict
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.cleanup.replacing import Replacement, integers
from lpcore_ort.graphs import Editor, attribute, constant, only_consumer, op, tidy

CORNER = 8

Corner: TypeAlias = tuple[tuple[int, ...], bytes]
"""A matrix's shape and first values, by which its like is found without reading it all."""


def tie_transposes(model: ir.Model) -> None:
    editor = Editor(model)
    corners: dict[ir.Value, tuple[Corner, Corner]] = {}
    alike: dict[Corner, list[ir.Value]] = defaultdict(list)
    for value in (v for v in model.graph.initializers.values() if v.uses() and not v.is_graph_input()):
        array = np.asarray(constant(value))
        if array.dtype == np.float32 and array.ndim == 2 and min(array.shape) > 1:
            corners[value] = _corner(array), _corner(array.T)
            alike[corners[value][0]].append(value)
    for value, (own, transposed) in corners.items():
        if value.is_graph_output() or not all(_is_multiplied(*use) for use in value.uses()):
            continue
        others = (other for other in alike[transposed] if other is not value and _is_transpose(value, other))
        if (kept := next(others, None)) is not None:
            alike[own].remove(value)
            for node in value.consumers():
                _read_transposed(editor, node, kept, own[0])
            tidy(model)


def _corner(matrix: Array) -> Corner:
    return matrix.shape, matrix[:CORNER, :CORNER].tobytes()


def _is_multiplied(node: ir.Node, index: int) -> bool:
    return op(node) in ("MatMul", "Gemm") and index == 1


def _is_transpose(one: ir.Value, other: ir.Value) -> bool:
    """Whether one constant is the other's transpose.

    A symmetric matrix does not count, since it equals its transpose by chance.
    """
    a, b = np.asarray(constant(one)), np.asarray(constant(other))
    return np.array_equal(a, b.T) and not np.array_equal(a, b)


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
