"""What the passes that replace one node by several share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.graphs import Editor

Shapes = Mapping[ir.Value | None, tuple[int, ...]]
Measure = Callable[[Iterable[ir.Value | None]], Shapes]
"""Runs the model as it stands on one batch, and gives the shapes of those values that the main graph holds."""


class Replacement:
    """Adds the nodes that take the place of one, named after it. An array among their operands becomes a constant."""

    def __init__(self, editor: Editor, node: ir.Node) -> None:
        self._editor, self.node, self._name = editor, node, str(node.name)

    def __call__(
        self,
        op_type: str,
        *operands: ir.Value | Array | np.generic | None,
        role: str | None = None,
        domain: str = "",
        outputs: int = 1,
        **attributes: Any,
    ) -> ir.Value:
        """Adds a node, and returns its first output. `role` ends its name, in place of the operator's."""
        name = self._editor.fresh(f"{self._name}/{role or op_type}")
        inputs = [
            o if o is None or isinstance(o, ir.Value) else self._editor.constant(o, f"{name}.constant")
            for o in operands
        ]
        while inputs and inputs[-1] is None:
            inputs.pop()
        result = self._editor.add(self.node, op_type, inputs, attributes, domain=domain, outputs=outputs)
        self.last.name = result.name = name
        return result

    @property
    def last(self) -> ir.Node:
        return self._editor.added[-1]

    def heir(self, op_type: str, *operands: ir.Value | Array | None, **attributes: Any) -> ir.Value:
        """Adds the node that takes over the name, and so is the site."""
        result = self(op_type, *operands, **attributes)
        self.last.name, self.node.name = self._name, self.last.name
        return result

    def attributes(self, *names: str) -> dict[str, Any]:
        """Those of the old node's attributes that it has."""
        return {name: self.node.attributes[name] for name in names if name in self.node.attributes}

    def is_read(self, index: int) -> bool:
        """Whether anything needs that output of the old node."""
        outputs = self.node.outputs[index : index + 1]
        return any(value.uses() or value.is_graph_output() for value in outputs)

    def finish(self, *results: ir.Value | None) -> None:
        """Gives the old node's outputs to these values."""
        for old, new in zip(self.node.outputs, results, strict=False):
            if new is not None and old.name:
                self._editor.replace(old, new)


def integers(*numbers: int) -> Array:
    return np.array(numbers, np.int64)


def last_two_swapped(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]
