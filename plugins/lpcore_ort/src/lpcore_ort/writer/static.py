"""Static INT8 as QuantizeLinear and DequantizeLinear around float operators, which the runtime fuses."""

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore_ort.graphs import attribute, constant, op, operand
from lpcore_ort.operators import Operator
from lpcore_ort.writer.context import Context, Integers, Site
from lpcore_ort.writer.stored import TO_FLOAT


def write_convolution(context: Context, site: Site, shares_filters: bool) -> None:
    """Writes a convolution on integers. Its output's grid stands in for a Relu after it."""
    node, (input_grid, *output_grids) = site.node, site.plan.grids
    held = context.quantize(node, node.inputs[0], input_grid)
    if not output_grids:
        _write_unrounded(context, site, held)
        return
    inputs = [
        context.view(node, held),
        *_conv_constants(context, site, np.asarray(constant(held.scale)), shares_filters),
    ]
    context.publish(node, site.output, context.quantize(node, context.copy(node, inputs), output_grids[0]))


def _write_unrounded(context: Context, site: Site, held: Integers) -> None:
    """Writes a pointwise convolution as a matrix product that gives floats, in a pattern that the runtime fuses."""
    node, (weight,), axes = site.node, site.plan.weights, len(site.operator.slots[0].shape)
    rows = context.add(node, "Transpose", [held.values], {"perm": [0, *range(2, axes), 1]})
    matrix = context.shared(weight.integers[0].T, "matrix", weight.key)
    zero_point = context.own(weight.zero_point.ravel()[0], "zero")
    sums = context.add(node, "MatMulInteger", [rows, matrix, held.zero_point, zero_point])
    scales = context.shared(weight.scale.ravel() * constant(held.scale), "scale")
    result = context.add(node, "Mul", [context.add(node, "Cast", [sums], TO_FLOAT), scales])
    if site.plan.bias is not None:
        result = context.add(node, "Add", [result, context.shared(site.plan.bias, "bias")])
    context.replace(
        node.outputs[0],
        context.add(node, "Transpose", [result], {"perm": [0, axes - 1, *range(1, axes - 1)]}),
    )


def _conv_constants(context: Context, site: Site, input_scale: np.ndarray, is_shared: bool) -> list[ir.Value]:
    (weight,), slot, node = site.plan.weights, site.operator.slots[0], site.node
    scale, zero_point = (
        a.reshape(-1) if a.size > 1 else a.reshape(()) for a in (weight.scale, weight.zero_point)
    )
    operands = [
        context.shared(slot.from_matrix(weight.integers), "weight", weight.key if is_shared else node.name),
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
        if repeats := _repeats(node):
            context.publish(
                node, node.outputs[0], evolve(held, values=_repeated(context, node, held.values, repeats))
            )
            return
        operands = [held.values, *node.inputs[1:]]
        if op(node) == "Pad":
            operands[2:3] = [held.zero_point]
        context.copy(node, operands)
        for old, moved in zip(node.outputs, context.added[-1].outputs, strict=True):
            context.publish(node, old, evolve(held, values=moved))


def _repeats(node: ir.Node) -> tuple[int, int] | None:
    """How often a nearest Resize of an image repeats each row and column, if that is all it does."""
    scales = constant(operand(node, 2)) if op(node) == "Resize" and "axes" not in node.attributes else None
    if scales is None or scales.shape != (4,) or (scales[:2] != 1).any() or (scales % 1).any():
        return None
    mapping = attribute(node, "coordinate_transformation_mode", "half_pixel")
    rounding = attribute(node, "nearest_mode", "round_prefer_floor")
    is_even = (mapping == "asymmetric" and rounding == "floor") or (
        mapping == "half_pixel" and "round" in rounding
    )
    return (int(scales[2]), int(scales[3])) if is_even else None


def _repeated(context: Context, before: ir.Node, images: ir.Value, repeats: tuple[int, int]) -> ir.Value:
    """Copies whole pixels, in the layout of the integer kernels, where a Resize would copy value by value."""

    def whole(*numbers: int) -> ir.Value:
        return context.shared(np.array(numbers, np.int64), "shape")

    pixels = context.add(before, "Transpose", [images], {"perm": [0, 2, 3, 1]})
    spread = context.add(before, "Unsqueeze", [pixels, whole(2, 4)])
    spread = context.add(before, "Expand", [spread, whole(1, 1, repeats[0], 1, repeats[1], 1)])
    shape = context.add(before, "Mul", [context.add(before, "Shape", [pixels]), whole(1, *repeats, 1)])
    return context.add(
        before, "Transpose", [context.add(before, "Reshape", [spread, shape])], {"perm": [0, 3, 1, 2]}
    )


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


def hide_integers(context: Context, node: ir.Node) -> None:
    """Keeps the runtime from giving a node its integer kernel, as it would after a DequantizeLinear."""
    if held := context.integer_form.get(node.inputs[0]):
        values, zero_point = (
            context.add(node, "Cast", [v], TO_FLOAT) for v in (held.values, held.zero_point)
        )
        steps = context.add(node, "Sub", [values, zero_point])
        context.set_input(node, 0, context.add(node, "Mul", [steps, held.scale]))
