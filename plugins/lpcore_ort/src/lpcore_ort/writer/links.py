"""Operators without weights on integers. The runtime has kernels for few of them, of which the others are made."""

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore import Array, Knob
from lpcore.numerics import Grid, fit_grid
from lpcore_ort.equalize import unscaled
from lpcore_ort.graphs import CONTRIB, attribute, constant, op
from lpcore_ort.links import SIGMOID_REACH, activations, gated_by
from lpcore_ort.writer.context import Context, Integers, Site

SILU = Knob("silu", ("fused", "integer"), ("static",), affects_cost=True)


def _covering(smallest: float, largest: float) -> Grid:
    return fit_grid(smallest, largest, 0, 255, symmetric=False)


UNIT = _covering(0, 1)


def write_link(context: Context, site: Site) -> None:
    """Writes an operator without weights on integers. Its output's grid stands in for a Relu after it."""
    write = {"HardSigmoid": _hard_sigmoid, "Sigmoid": _sigmoid, "PRelu": _prelu, "Resize": _resize}
    context.publish(site.node, site.output, write.get(site.node.op_type, _fused_by_runtime)(context, site))


def _fused_by_runtime(context: Context, site: Site) -> Integers:
    node, (*input_grids, output_grid) = site.node, site.plan.grids
    if op(node) == "Mul" and (silu := _silu(context, site)):
        return context.quantize(node, silu, output_grid)
    grids = dict(zip(activations(node), input_grids, strict=True))
    inputs = [
        context.view(node, context.quantize(node, value, grids[value]))
        if value in grids
        else _rounded(context, node, np.asarray(constant(value)))
        for value in node.inputs
    ]
    return context.quantize(node, context.copy(node, inputs), output_grid)


def _silu(context: Context, site: Site) -> ir.Value | None:
    """One float operator between two conversions, in place of the two integer ones, where the plan prefers it."""
    if context.knobs.get(SILU.name) != "fused":
        return None
    for value, grid in zip(activations(site.node), site.plan.grids, strict=False):
        if any(context.sigmoid_of.get(other) is value for other in site.node.inputs):
            view = context.view(site.node, context.quantize(site.node, value, grid))
            return context.add(site.node, "QuickGelu", [view], {"alpha": 1.0}, domain=CONTRIB)
    return None


def _rounded(context: Context, before: ir.Node, values: Array) -> ir.Value:
    """A constant operand on a grid of its own. A single number is exact."""
    grid = _covering(float(values.min()), float(values.max()))
    stored = context.shared(grid.quantize(values).astype(np.uint8), "operand")
    return context.view(before, context.on_grid(stored, grid))


def _channelwise(
    context: Context, before: ir.Node, held: Integers, scales: Array, shift: float, grid: Grid
) -> Integers:
    """scales · x + shift, clipped to a grid, by a depthwise convolution of one tap."""
    count, step = scales.size, scales.ravel().astype(np.float32) / 64
    ones = np.full((count, *[1] * scales.ndim), 64, np.int8)  # large, so that the shift is rounded finely
    bias_step = np.float32(constant(held.scale)) * step
    constants = (
        [
            context.shared(ones, "ones"),
            context.shared(step, "scale"),
            context.own(np.zeros(count, np.int8), "zero"),
        ],
        [
            context.shared(np.rint(shift / bias_step).astype(np.int32), "bias"),
            context.shared(bias_step, "scale"),
        ],
    )
    operands = [context.add(before, "DequantizeLinear", each, {"axis": 0}) for each in constants]
    result = context.add(before, "Conv", [context.view(before, held), *operands], {"group": count})
    return context.quantize(before, result, grid)


def _hard_sigmoid(context: Context, site: Site) -> Integers:
    """Writes a HardSigmoid as a line, which rounding to a grid from 0 to 1 clips."""
    node, (source, scales) = site.node, unscaled(site.node)
    slope, middle = attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)
    held = context.quantize(node, source, site.plan.grids[0])
    if scales is not None:
        return evolve(_channelwise(context, node, held, slope * scales, middle, UNIT), is_final=True)
    sloped = evolve(held, scale=context.shared(np.float32(slope * constant(held.scale)), "scale"))
    line = context.add(node, "Add", [context.view(node, sloped), _rounded(context, node, np.array(middle))])
    return evolve(context.quantize(node, line, UNIT), is_final=True)


def _sigmoid(context: Context, site: Site) -> Integers:
    node, (source, scales) = site.node, unscaled(site.node)
    held = context.quantize(node, source, site.plan.grids[0])
    if scales is not None:
        held = _channelwise(context, node, held, scales, 0, _covering(-SIGMOID_REACH, SIGMOID_REACH))
    elif gated_by(node, source):
        context.sigmoid_of[node.outputs[0]] = source
    return context.quantize(node, context.copy(node, [context.view(node, held)]), site.plan.grids[1])


def _prelu(context: Context, site: Site) -> Integers:
    """max(x, 0) + slope · min(x, 0)"""
    node, (input_grid, output_grid) = site.node, site.plan.grids
    held = context.quantize(node, node.inputs[0], input_grid)
    above, below = (
        context.view(node, evolve(held, values=context.add(node, "Clip", [held.values, *bounds])))
        for bounds in ([held.zero_point], [None, held.zero_point])
    )
    sloped = context.add(node, "Mul", [below, _rounded(context, node, np.asarray(constant(node.inputs[1])))])
    sloped = context.view(node, context.quantize(node, sloped, output_grid))
    return context.quantize(node, context.add(node, "Add", [above, sloped]), output_grid)


def _resize(context: Context, site: Site) -> Integers:
    node = site.node
    held = context.quantize(node, node.inputs[0], site.plan.grids[0])
    return evolve(held, values=context.copy(node, [held.values, *node.inputs[1:]]))


def cap_integers(context: Context, node: ir.Node) -> None:
    """The ceilings of a ReLU6 whose channels were rescaled. Those that the grid does not reach cost nothing."""
    if held := context.integer_form.get(node.inputs[0]):
        steps = np.rint(np.asarray(constant(node.inputs[1])) / constant(held.scale)) + constant(
            held.zero_point
        )
        if steps.min() < UNIT.high and not context.dialect.has("integer_min"):
            return
        if steps.min() < UNIT.high:
            ceilings = context.shared(np.minimum(steps, UNIT.high).astype(np.uint8), "ceilings")
            held = evolve(held, values=context.add(node, "Min", [held.values, ceilings]))
        context.publish(node, node.outputs[0], held)
