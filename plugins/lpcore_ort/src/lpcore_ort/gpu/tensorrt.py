"""Writes int8 as TensorRT takes it, with the rest in float16.

Integers are signed, and zero points are 0. A quantizer stands on the input of each layer with weights, and on the skip
input of a sum after a convolution. None stands on an output, so that TensorRT can fuse bias, sum and activation.
Weights have a scale for each output, and biases stay in float.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore.numerics import Grid
from lpcore_ort.gpu.half import HalfWriter, typed
from lpcore_ort.gpu.ranges import HALF, Ranges
from lpcore_ort.operators import Operator, bias_operand
from lpcore_ort.writer.context import Context, Site


class TensorRtWriter(HalfWriter):
    def __init__(
        self, graph: ir.Graph, operators: Mapping[str, Operator], ranges: Ranges, was_half: bool
    ) -> None:
        super().__init__(graph, operators, ranges, was_half)
        self._skips: dict[ir.Node, tuple[int, Grid]] = {}

    def site(self, context: Context, site: Site) -> None:
        node, plan = site.node, site.plan
        if plan.option != "static":
            super().site(context, site)
            return
        if plan.bias is not None and (place := bias_operand(node, site.tail)):
            context.set_input(*place, context.shared(plan.bias, "bias"))
        if site.tail and plan.grids[1:]:
            self._skips[site.tail] = int(site.tail.inputs[0] is node.outputs[0]), plan.grids[1]
        is_half = node.name in self._fitting
        source = self._half(context, node, node.inputs[0]) if is_half else node.inputs[0]
        if plan.input_scales is not None:
            operands = source, context.shared(_stored(1 / plan.input_scales, is_half), "smoothing")
            source = context.once(operands, lambda: _stated(context.add(node, "Mul", operands), is_half))
        rounded = _rounded(context, node, source, plan.grids[0], is_half)
        self._replace(context, node, {0: rounded, 1: _weight(context, site, is_half)}, is_half)

    def other(self, context: Context, node: ir.Node) -> None:
        if node not in self._skips:
            super().other(context, node)
            return
        (place, grid), is_half = self._skips[node], self._follows(node)
        skip = self._half(context, node, node.inputs[place]) if is_half else node.inputs[place]
        self._replace(context, node, {place: _rounded(context, node, skip, grid, is_half)}, is_half)

    def _replace(
        self, context: Context, node: ir.Node, inputs: Mapping[int, ir.Value], is_half: bool
    ) -> None:
        if is_half:
            self._write(context, node, inputs)
            return
        for place, value in inputs.items():
            context.set_input(node, place, value)


def _stated(value: ir.Value, is_half: bool) -> ir.Value:
    return typed(value) if is_half else value


def _stored(scale: Array, is_half: bool) -> Array:
    """A scale in float32 or float16, held positive and finite in that type."""
    if not is_half:
        return np.asarray(scale, np.float32)
    return np.asarray(np.clip(scale, float(HALF.smallest_subnormal), float(HALF.max)), np.float16)


def _rounded(
    context: Context, before: ir.Node, value: ir.Value | None, grid: Grid, is_half: bool
) -> ir.Value:
    """Quantizes a value to signed int8, and dequantizes it.

    A tensor that is never negative was calibrated for 255 steps, and gets 127.
    """
    step = grid.scale * (grid.high - grid.zero_point) / 127
    grid_operands = context.shared(_stored(step, is_half), "scale"), context.shared(np.int8(0), "zero")

    def make() -> ir.Value:
        integers = context.add(before, "QuantizeLinear", [value, *grid_operands])
        return _stated(context.add(before, "DequantizeLinear", [integers, *grid_operands]), is_half)

    rounded: ir.Value = context.once((value, *grid_operands), make)
    return rounded


def _weight(context: Context, site: Site, is_half: bool) -> ir.Value:
    (weight,), slot = site.plan.weights, site.operator.slots[0]
    scale = weight.scale.ravel() if weight.scale.size > 1 else weight.scale.reshape(())
    operands = [
        context.shared(slot.from_matrix(weight.integers), "weight", weight.key),
        context.shared(_stored(scale, is_half), "scale"),
        context.shared(np.zeros(scale.shape, np.int8), "zero"),
    ]
    return _stated(context.add(site.node, "DequantizeLinear", operands, {"axis": slot.output_axis}), is_half)
