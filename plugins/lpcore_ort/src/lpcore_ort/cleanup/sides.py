"""Guarantees that a product's weight is its second operand: W·x becomes (xᵀ·Wᵀ)ᵀ."""

import numpy as np
import onnx_ir as ir

from lpcore_ort.cleanup.replacing import Measure, Replacement, last_two_swapped
from lpcore_ort.graphs import Editor, attribute, constant, op, operand


def move_weights_right(model: ir.Model, measure: Measure) -> bool:
    """Returns whether it changed the model."""
    editor = Editor(model)
    nodes = [node for node in editor.nodes.values() if _has_weight_first(node)]
    shapes = measure(node.inputs[1] for node in nodes if op(node) == "MatMul")
    for node in nodes:
        if op(node) == "Gemm":
            _gemm(Replacement(editor, node))
        elif node.inputs[1] in shapes:
            _matmul(Replacement(editor, node), len(shapes[node.inputs[1]]))
    return bool(editor.added)


def _has_weight_first(node: ir.Node) -> bool:
    if op(node) not in ("MatMul", "Gemm") or constant(node.inputs[1]) is not None:
        return False
    weight = constant(node.inputs[0])
    return weight is not None and weight.dtype.kind == "f" and weight.ndim > 1


def _matmul(new: Replacement, rank: int) -> None:
    first, x = new.node.inputs
    weight_rank = np.asarray(constant(first)).ndim
    weight = new("Transpose", first, perm=last_two_swapped(weight_rank))
    if rank == 1:
        new.finish(new.heir("MatMul", x, weight))
        return
    product = new.heir("MatMul", new("Transpose", x, perm=last_two_swapped(rank)), weight)
    new.finish(new("Transpose", product, perm=last_two_swapped(max(rank, weight_rank))))


def _gemm(new: Replacement) -> None:
    node, addend = new.node, operand(new.node, 2)
    weight, x = node.inputs[:2]
    if addend is not None:  # which may have fewer than two axes
        addend = new("Transpose", new("Expand", addend, np.ones(2, np.int64)), perm=[1, 0])
    turns = {"transA": 1 - attribute(node, "transB", 0), "transB": 1 - attribute(node, "transA", 0)}
    product = new.heir("Gemm", x, weight, addend, **turns, **new.attributes("alpha", "beta"))
    new.finish(new("Transpose", product, perm=[1, 0]))
