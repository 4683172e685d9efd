"""Layers that compute in integers.

Without VNNI, x86 sums pairs of uint8 × int8 products in 16 bits, which 8-bit weights overflow. Each kernel is
held to 7-bit weights in its own way.
"""

import numpy as np
from attrs import evolve

from lpcore import Array
from lpcore.numerics import Grid, weight_grid
from lpcore.quantization import LayerPlan, QuantizedWeight
from lpcore_mxnet.graph import Node
from lpcore_mxnet.quantize.context import INT8_RANGE, UINT8_RANGE, Context, Integers, calibrated_range
from lpcore_mxnet.quantize.floats import convolution_flags, with_bias
from lpcore_mxnet.quantize.operators import Operator

NO_SLOPE = "1e-20"  # a ReLU makes MXNet's output uint8, and a leaky one makes it int8
ANCHOR_SLACK = 2  # steps by which a filter's largest weight may be raised


def _centred(weight: QuantizedWeight) -> tuple[Array, Array]:
    """Integers as [outputs, inputs] and scales as [outputs, 1]. Neither kernel takes a zero point."""
    integers, scale = weight.integers.astype(np.float32), weight.scale
    if weight.zero_point.any():
        values = (integers - weight.zero_point) * scale
        grid = weight_grid(values, evolve(weight.form, symmetric=True))
        integers, scale = grid.quantize(values), grid.scale
    integers = integers.reshape(-1, integers.shape[-1])
    return integers, np.broadcast_to(scale.reshape(-1, 1), (len(integers), 1))


def _filters(weight: QuantizedWeight, is_depthwise: bool) -> Array:
    """Floats from which the kernel gets our integers back.

    It takes only floats, and scales each filter so that its largest weight is 127.5, or half of that where an
    int8 input could saturate. So that weight is put just there. A depthwise filter has too few to spare one.
    """
    integers, scale = _centred(weight)
    if not is_depthwise:
        top = INT8_RANGE / 2 ** (8 - weight.form.bits)
        integers = integers.clip(-top, top)
        largest = np.arange(len(integers)), np.abs(integers).argmax(1)
        peaks = integers[largest]
        integers[largest] = np.where(np.abs(peaks) >= top - ANCHOR_SLACK, np.sign(peaks) * top, peaks)
    return np.asarray(integers * scale, np.float32)


def convolution(operator: Operator, plan: LayerPlan, new: Context) -> None:
    (node, bias), (weight,) = with_bias(operator, plan, new), plan.weights
    name = node.inputs[1].node
    filters = new.shared(
        (weight.key, "filters"),
        f"{name}_rounded",
        lambda: _filters(weight, operator.is_depthwise).reshape(new.params[name].shape),
    )
    data = new.as_integers(node.inputs[0], plan.grids[0])
    chain, inputs, ranges = [node], [[data.values, filters, *bias]], [data.low, data.high]
    if operator.addition and operator.addend:
        addend = new.as_integers(operator.addend, plan.grids[1])
        chain, inputs, ranges = [node, operator.addition], [*inputs, [addend.values]], [*ranges, *addend[1:]]
    signed = True
    if activation := operator.activation:
        slope = activation.get("slope", 0.25) if activation.op == "LeakyReLU" else 0
        signed = bool(slope) or operator.result in new.signed
        leaky = "LeakyReLU", {"act_type": "leaky", "slope": str(slope or NO_SLOPE)}
        op, attrs = leaky if signed else ("Activation", {"act_type": "relu"})
        chain.append(Node(activation.name, op, (), attrs))  # the range does a clip's upper end
    output = calibrated_range(plan.grids[-1], signed=signed, ceiling=operator.ceiling)
    flags = convolution_flags(operator)
    made = new.fuse("_sg_mkldnn_conv", chain, inputs, *ranges, quantized=True, **flags, **output)
    new.made_integers(operator.result, made)


def fully_connected(operator: Operator, plan: LayerPlan, new: Context) -> None:
    """Writes a product on integers.

    The kernel takes our integers only with one scale and an 8-bit bias, so both are applied after it.
    """
    node, (weight,) = operator.node, plan.weights
    integers, scale = _centred(weight)
    data, shift = _unsigned_rows(node, plan.grids[0], plan.input_scales, new)
    matrix = new.shared(
        (weight.key, "matrix"), f"{node.inputs[1].node}_int8", lambda: integers.astype(np.int8)
    )
    low, high = (
        new.constant(f"{node.name}_weight_{end}", np.array([value], np.float32))
        for end, value in (("min", -INT8_RANGE), ("max", INT8_RANGE))
    )
    result = new.fuse(
        "_sg_mkldnn_fully_connected",
        [evolve(node, attrs={**node.attrs, "no_bias": "True"})],
        [[data.values, matrix]],
        *(data.low, data.high, low, high),
        quantized=True,
        enable_float_output=True,
    )
    scales = scale.ravel()
    bias = (0 if plan.bias is None else plan.bias) - shift * scales * integers.sum(1, dtype=np.float64)
    for op, role, values in (("broadcast_mul", "scale", scales), ("broadcast_add", "bias", bias)):
        held = new.constant(f"{node.name}_{role}", values.astype(np.float32))
        result = new.add(f"{node.name}_with_{role}", op, result, held)
    if operator.activation:
        result = new.add(operator.activation.name, "relu", result)
    new.replaced[operator.result] = result


def _unsigned_rows(node: Node, grid: Grid, smoothing: Array | None, new: Context) -> tuple[Integers, float]:
    """The input as uint8, and what was added to it in place of a zero point."""
    rows, shift = new.current(node.inputs[0]), float(grid.zero_point * grid.scale)
    if smoothing is not None:
        rows = new.add(f"{node.name}_rows", "Flatten", rows) if node.get("flatten", True) else rows
        gains = new.constant(f"{node.name}_smoothing", (1 / smoothing).astype(np.float32))
        rows = new.add(f"{node.name}_smooth", "broadcast_mul", rows, gains)
    if shift:
        rows = new.add(f"{node.name}_shift", "_plus_scalar", rows, scalar=shift)
    ends = {"min_calib_range": 0, "max_calib_range": f"{UINT8_RANGE * float(grid.scale):.9g}"}
    made = new.add(f"{node.name}_quantize", "_contrib_quantize_v2", rows, out_type="uint8", **ends)
    return Integers.of(made), shift


def carry(node: Node, new: Context) -> None:
    """Writes a pooling or concatenation of tensors that are all integers."""
    parts = [new.integers[tensor] for tensor in node.inputs]
    inputs = (*(part.values for part in parts), *(end for part in parts for end in part[1:]))
    op = f"_contrib_quantized_{node.op.lower()}"
    new.made_integers(node.result, new.put(Node(f"{node.name}_int8", op, inputs, node.attrs)))
