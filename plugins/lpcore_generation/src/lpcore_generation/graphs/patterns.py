"""Looks back from a value at the operators that made it."""

import onnx_ir as ir

from lpcore_generation.graphs.network import array_of

COPIES = ("Identity", "Cast", "Dropout")


def made_by(value: ir.Value | None, *kinds: str) -> ir.Node | None:
    node = value.producer() if value else None
    return node if node and node.op_type in kinds else None


def behind(value: ir.Value | None, *kinds: str) -> ir.Value:
    """The value before any run of these operators, by their first inputs."""
    while node := made_by(value, *kinds):
        value = node.inputs[0]
    assert value
    return value


def operands(node: ir.Node | None, kind: str) -> tuple[ir.Node, ir.Value] | None:
    """Of a node's two inputs, the operator of this kind that made one, and the other."""
    for one, other in (node.inputs, node.inputs[::-1]) if node else ():
        if other and (found := made_by(behind(one, *COPIES), kind)):
            return found, other
    return None


def scalar(value: ir.Value | None) -> float | None:
    tensor = value.const_value if value else None
    return float(array_of(tensor).item()) if tensor is not None and tensor.size == 1 else None


def is_from_shapes(value: ir.Value | None) -> bool:
    """Whether it follows from constants and shapes alone."""
    if value is None or (node := value.producer()) is None:
        return value is None or value.is_initializer()
    return node.op_type == "Shape" or (node.domain == "" and all(map(is_from_shapes, node.inputs)))


def swaps_heads(value: ir.Value | None) -> ir.Node | None:
    """The Transpose between [batch, positions, heads, size] and [batch, heads, positions, size] that made it."""
    node = made_by(value, "Transpose")
    return node if node and list(node.attributes.get_ints("perm", ())) == [0, 2, 1, 3] else None
