"""Reading and editing a graph: what the passes share."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir


def is_op(node: ir.Node, *op_types: str) -> bool:
    return node.domain == "" and node.op_type in op_types


def made_by(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The producer of `value`, if it is one of these standard operators."""
    node = value.producer()
    return node if node is not None and is_op(node, *op_types) else None


def readers(value: ir.Value) -> list[ir.Node]:
    """The nodes that need the elements of `value`, not merely its shape."""
    return [node for node in value.consumers() if not is_op(node, "Shape")]


def only_reader(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The one node that reads `value`, if it is one of these operators and `value` is not an output."""
    nodes = readers(value)
    if len(nodes) != 1 or value.is_graph_output() or nodes[0].graph is not value.graph:
        return None
    return nodes[0] if is_op(nodes[0], *op_types) else None


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def other_operand(node: ir.Node, value: ir.Value) -> ir.Value:
    left, right = operands(node)
    return right if left is value else left


def scalar(value: ir.Value) -> float | None:
    """The number in a float32 constant of one element."""
    tensor = value.const_value
    if tensor is None or tensor.dtype != ir.DataType.FLOAT or tuple(tensor.shape) not in ((), (1,)):
        return None
    return float(tensor.numpy().item())


def integers(value: ir.Value) -> list[int] | None:
    """The elements of a constant that lists axes or dimensions."""
    return None if value.const_value is None else [int(i) for i in value.const_value.numpy().flat]


class Builder:
    """Appends nodes named after the value that they will replace. The graph must be sorted afterwards."""

    def __init__(self, graph: ir.Graph, target: ir.Value) -> None:
        self.graph = graph
        self._target = target
        self._names = (f"{target.name}/fused_{i}" for i in itertools.count())

    def constant(self, data: float | Sequence[int]) -> ir.Value:
        """A float32 scalar or an int64 vector."""
        name = next(self._names)
        tensor = ir.Tensor(np.array(data, np.int64 if isinstance(data, Sequence) else np.float32), name=name)
        value = ir.Value(name=name, shape=tensor.shape, type=ir.TensorType(tensor.dtype), const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def op(self, op_type: str, *inputs: ir.Value | None, domain: str = "", **attributes: Any) -> ir.Value:
        name = next(self._names)
        output = ir.Value(name=name)
        self.graph.append(ir.node(op_type, inputs, attributes, domain=domain, outputs=[output], name=name))
        self.graph.opset_imports.setdefault(domain, 1)
        return output

    def replace(self, value: ir.Value) -> None:
        """Gives `value` the target's name and uses, which leaves the target's producer dead."""
        old = self._target
        name, old.name = old.name, next(self._names)
        value.name, value.type, value.shape = name, old.type, old.shape
        old.replace_all_uses_with(value, replace_graph_outputs=True)
