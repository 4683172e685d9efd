"""Static INT8 as QuantizeLinear and DequantizeLinear around float operators, which the runtime fuses."""

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore_ort.graphs import attribute, constant, op
from lpcore_ort.operators import Operator
from lpcore_ort.writer.context import Context, Site


def write_static(context: Context, site: Site) -> None:
    """A convolution, or an operator between convolutions. Its output's grid stands in for a Relu after it."""
    node, (*input_grids, output_grid) = site.node, site.plan.grids
    inputs = [
        context.add(node, "DequantizeLinear", context.quantize(node, value, grid).operands)
        for value, grid in zip(node.inputs, input_grids, strict=False)
    ]
    if site.plan.weights:
        inputs += _conv_constants(context, site, input_grids[0].scale)
    result = context.copy(node, inputs)
    context.publish(node, site.output, context.quantize(node, result, output_grid))


def _conv_constants(context: Context, site: Site, input_scale: np.ndarray) -> list[ir.Value]:
    (weight,), slot, node = site.plan.weights, site.operator.slots[0], site.node
    scale, zero_point = (
        a.reshape(-1) if a.size > 1 else a.reshape(()) for a in (weight.scale, weight.zero_point)
    )
    operands = [
        context.shared(slot.from_matrix(weight.integers), "weight", weight.key),
        context.shared(scale, "scale"),
        context.own(zero_point, "zero"),
    ]
    constants = [context.add(node, "DequantizeLinear", operands, {"axis": 0})]
    if site.plan.bias is not None:
        bias_scale = input_scale * scale
        bias = np.rint(site.plan.bias.astype(np.float64) / bias_scale).astype(np.int32)
        operands = [context.shared(bias, "bias"), context.shared(bias_scale, "scale")]
        constants.append(context.add(node, "DequantizeLinear", operands, {"axis": 0}))
    return constants


def move_integers(context: Context, node: ir.Node) -> None:
    """Runs a pool or a reshape on the integers, if its input is in integers."""
    if (held := context.integer_form.get(node.inputs[0])) and node.graph is context.model.graph:
        context.copy(node, [held.values, *node.inputs[1:]])
        for old, moved in zip(node.outputs, context.added[-1].outputs, strict=True):
            context.publish(node, old, evolve(held, values=moved))


def keep_in_float(context: Context, node: ir.Node, operator: Operator | None) -> None:
    """Keeps the runtime from quantizing a float layer itself.

    It does that on load, with saturating weights, to a layer that lies between a per-tensor DequantizeLinear
    and a QuantizeLinear. The same scale given for each channel computes the same, and is left alone.
    """
    held = context.integer_form.get(node.inputs[0])
    if held is None or operator is None:
        return
    slot = operator.slots[0]
    channels = (
        slot.shape[1] * attribute(node, "group", 1)
        if op(node) == "Conv"
        else slot.shape[1 - slot.output_axis]
    )
    spread = [
        context.shared(np.full(channels, constant(v)), stem)
        for v, stem in ((held.scale, "scale"), (held.zero_point, "zero"))
    ]
    context.set_input(node, 0, context.add(node, "DequantizeLinear", [held.values, *spread], {"axis": 1}))
