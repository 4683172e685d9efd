"""What the writers of one model share."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
from attrs import frozen

from lpcore import Array
from lpcore.numerics import Grid
from lpcore.quantization import LayerPlan
from lpcore_ort.dialect import Dialect
from lpcore_ort.graphs import Editor
from lpcore_ort.operators import Operator


@frozen
class Site:
    node: ir.Node
    tail: ir.Node | None
    operator: Operator
    plan: LayerPlan

    @property
    def output(self) -> ir.Value:
        return (self.tail or self.node).outputs[0]


@frozen
class Integers:
    """An activation in uint8."""

    values: ir.Value
    scale: ir.Value
    zero_point: ir.Value
    is_final: bool = False
    """Its readers take it on this grid, whichever they were planned for."""

    @property
    def operands(self) -> list[ir.Value]:
        return [self.values, self.scale, self.zero_point]


class Context(Editor):
    def __init__(self, model: ir.Model, knobs: Mapping[str, str], dialect: Dialect | None = None) -> None:
        super().__init__(model)
        self.knobs, self.dialect = knobs, dialect or Dialect()
        self.integer_form: dict[ir.Value | None, Integers] = {}
        """For each float value that is only the dequantized view of integers."""
        self.sigmoid_of: dict[ir.Value | None, ir.Value | None] = {}
        """For each gate of a SiLU that is on integers, its input."""
        self._made: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Makes a thing once for each key, so that shared weights stay shared, and a tensor is quantized once."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def shared(self, array: Array | np.generic, stem: str, key: Hashable = None) -> ir.Value:
        """A constant that is stored once. Without a key it is known by its content, so it should be small."""
        array = np.asarray(array)
        identity = (array.dtype.str, array.shape, array.tobytes() if key is None else (stem, key))
        value: ir.Value = self.once(identity, lambda: self.constant(array, f"{stem}{len(self._made)}"))
        return value

    def own(self, array: Array | np.generic, stem: str) -> ir.Value:
        """A constant for one reader. The runtime cannot emulate Arm on layers that share an int8 zero point."""
        return self.shared(array, stem, key=object())

    def on_grid(self, values: ir.Value, grid: Grid) -> Integers:
        return Integers(values, *self._grid(grid))

    def _grid(self, grid: Grid) -> tuple[ir.Value, ir.Value]:
        return self.shared(grid.scale, "scale"), self.shared(grid.zero_point.astype(np.uint8), "zero")

    def quantize(self, before: ir.Node, value: ir.Value | None, grid: Grid) -> Integers:
        scale, zero_point = self._grid(grid)
        held = self.integer_form.get(value)
        if held and (held.is_final or (held.scale is scale and held.zero_point is zero_point)):
            return held
        operands = (value, scale, zero_point)
        return self.on_grid(self.once(operands, lambda: self.add(before, "QuantizeLinear", operands)), grid)

    def view(self, before: ir.Node, integers: Integers) -> ir.Value:
        """The integers as floats. The runtime fuses an operator between such views and a quantizer."""
        return self.add(before, "DequantizeLinear", integers.operands)

    def publish(self, before: ir.Node, old: ir.Value, integers: Integers) -> None:
        """Readers of `old` get a float view of the integers, and static ones look through it."""
        view = self.view(before, integers)
        self.replace(old, view)
        self.integer_form[view] = integers
        self.sigmoid_of[view] = self.sigmoid_of.get(old)
