"""Writes float16 arithmetic. The model's inputs and outputs keep their types.

A node without weights follows its inputs into float16, if its kind and its values allow that. What only decodes the
last layers' outputs, such as a detector's boxes, stays in float32.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.gpu.ranges import HALF, Ranges, masks_scores
from lpcore_ort.graphs import constant, op, reader
from lpcore_ort.operators import Operator
from lpcore_ort.weights import slots
from lpcore_ort.writer.context import Context, Site

FLOAT16 = ir.DataType.FLOAT16
MASKED = -30000.0  # two masks still add up to a finite number, so a row that is all masked gives no NaN


class HalfWriter:
    """Writes one model in float16."""

    def __init__(
        self, graph: ir.Graph, operators: Mapping[str, Operator], ranges: Ranges, was_half: bool
    ) -> None:
        """If the original `was_half`, so is every layer for which the plan has nothing else."""
        self._ranges = ranges
        self._halves: dict[ir.Value | None, ir.Value] = {}
        """For each float32 value that is only a cast of a float16 one."""
        self._fitting = {node.name for node in graph if ranges.fit(node)}
        leading: set[ir.Value | None] = set()
        followers = {operator.tail for operator in operators.values()}
        for node in reversed(graph):
            if node.name in operators or op(node) == "Shape" or leading.intersection(node.outputs):
                followers.add(node.name)
                leading.update(node.inputs if op(node) != "Shape" else ())
        self._followers = (followers & self._fitting) - operators.keys()
        self._always = {
            node.name for node in graph if was_half and node.name in self._fitting and slots(node)
        }

    def site(self, context: Context, site: Site) -> None:
        self._write(context, site.node, {})

    def other(self, context: Context, node: ir.Node) -> None:
        if node.name in self._always or self._follows(node):
            self._write(context, node, {})

    def _follows(self, node: ir.Node) -> bool:
        return node.name in self._followers and any(value in self._halves for value in node.inputs)

    def _write(self, context: Context, node: ir.Node, given: Mapping[int, ir.Value]) -> None:
        """Replaces a node by its like in float16. `given` are those of its inputs that are so already."""
        inputs, floats = list(node.inputs), [self._ranges.is_float(value) for value in node.outputs]
        for place in self._ranges.operands(node):
            inputs[place] = given.get(place) or self._half(
                context, node, inputs[place], masked=masks_scores(node)
            )
        context.copy(node, inputs)
        for old, new, is_float in zip(node.outputs, context.added[-1].outputs, floats, strict=True):
            if is_float:
                view = context.add(node, "Cast", [typed(new)], {"to": ir.DataType.FLOAT})
                context.replace(old, view)
                self._halves[view] = new
            elif old.name:
                context.replace(old, new)

    def _half(
        self, context: Context, before: ir.Node, value: ir.Value | None, *, masked: bool = False
    ) -> ir.Value:
        assert value is not None
        lowest = MASKED if masked else float(HALF.min)

        def make() -> ir.Value:
            if constant(value) is not None:
                read = reader(value)
                return context.computed(lambda: _halved(read(), lowest), f"{value.name}.half")
            floor = [context.shared(np.float32(MASKED), "masked")]
            bounded = context.add(before, "Max", [value, *floor]) if masked else value
            return typed(context.add(before, "Cast", [bounded], {"to": FLOAT16}))

        half: ir.Value = self._halves.get(value) or context.once((value, "half", masked), make)
        return half


def typed(value: ir.Value) -> ir.Value:
    """Marks a value as float16 in the file, which `stand_in` goes by."""
    value.type = ir.TensorType(FLOAT16)
    return value


def _halved(array: Array, lowest: float) -> Array:
    return np.asarray(np.clip(array, lowest, float(HALF.max)), np.float16)
