"""Fuses a decomposed layer norm over the last axis into LayerNormalization.

Guarantees that the result differs only by rounding, and that the graph stays standard ONNX: its opset is
raised to 17, which introduced the operator, and a graph whose meaning would change with that is left alone.
"""

import onnx_ir as ir

from lpcore_ort.fusion.graphs import (
    Builder,
    integers,
    is_op,
    made_by,
    only_reader,
    operands,
    other_operand,
    scalar,
)
from lpcore_ort.graphs import NORM_OPSET


def fuse_layer_norm(graph: ir.Graph) -> int:
    opset = graph.opset_imports.get("", NORM_OPSET)
    if opset < NORM_OPSET and any(map(_changed_since_13, graph.all_nodes())):
        return 0
    count = 0
    for division in [node for node in graph if is_op(node, "Div")]:
        normalized = _normalized(division)
        scaled = _by_channel(division.outputs[0], "Mul")
        if normalized is None or scaled is None:
            continue
        (x, epsilon), (output, scale) = normalized, scaled
        output, *bias = _by_channel(output, "Add") or (output,)
        builder = Builder(graph, output)
        builder.replace(builder.op("LayerNormalization", x, scale, *bias, axis=-1, epsilon=epsilon))
        graph.opset_imports[""] = max(opset, NORM_OPSET)
        count += 1
    return count


def _changed_since_13(node: ir.Node) -> bool:
    """Whether the node means something else in opset 17 than in 13. Other operators only gained types or options."""
    return is_op(node, "RoiAlign") or (is_op(node, "BatchNormalization") and len(node.outputs) > 1)


def _normalized(division: ir.Node) -> tuple[ir.Value, float] | None:
    """x and epsilon, if `division` is (x - mean) / sqrt(variance + epsilon)."""
    centred, deviation = operands(division)
    subtraction, root = made_by(centred, "Sub"), made_by(deviation, "Sqrt")
    if subtraction is None or root is None or (addition := made_by(operands(root)[0], "Add")) is None:
        return None
    x, mean = operands(subtraction)
    variance, constant = sorted(operands(addition), key=lambda value: value.const_value is not None)
    squares, epsilon = _averaged(variance), scalar(constant)
    if _averaged(mean) is not x or squares is None or _squared(squares) is not centred or epsilon is None:
        return None
    return x, epsilon


def _averaged(value: ir.Value) -> ir.Value | None:
    """What `value` is the mean of, over the last axis."""
    node = made_by(value, "ReduceMean")
    if node is None or not node.attributes.get_int("keepdims", 1):
        return None
    data, *rest = operands(node)
    axes = integers(rest[0]) if rest else list(node.attributes.get_ints("axes", ()))
    last = -1 if data.shape is None else data.shape.rank() - 1
    return data if axes in ([-1], [last]) else None


def _squared(value: ir.Value) -> ir.Value | None:
    """What `value` is the square of."""
    if (node := made_by(value, "Pow", "Mul")) is None:
        return None
    left, right = operands(node)
    return left if (scalar(right) == 2 if node.op_type == "Pow" else left is right) else None


def _by_channel(value: ir.Value, op_type: str) -> tuple[ir.Value, ir.Value] | None:
    """The result and the vector, if all that happens to `value` is this operator with a constant vector."""
    if (node := only_reader(value, op_type)) is None:
        return None
    vector = other_operand(node, value)
    tensor = vector.const_value
    if tensor is None or tensor.shape.rank() != 1 or tensor.size == 1:
        return None
    return node.outputs[0], vector
