"""Matrix products and LSTMs on integer kernels. Their outputs are float, so no range is needed for them."""

import numpy as np
import onnx_ir as ir

from lpcore import Array, Knob
from lpcore_ort.graphs import AXES_AS_INPUT, CONTRIB, op
from lpcore_ort.writer.context import Context, Site
from lpcore_ort.writer.stored import TO_FLOAT

INPUT_RANGES = Knob("input_ranges", ("per_tensor", "per_row"), ("dynamic",), last_resort=True)


def write_product(context: Context, site: Site) -> None:
    node, plan, source = site.node, site.plan, site.node.inputs[0]
    bias = None if plan.bias is None else context.shared(plan.bias, "bias")
    if plan.input_scales is not None:
        operands = (source, context.shared(1 / plan.input_scales, "smoothing"))
        source = context.once(operands, lambda: context.add(node, "Mul", operands))
    write = {"static": _static, "dynamic": _dynamic, "int4": _int4}[plan.option]
    context.replace(site.output, write(context, site, source, bias))


def _weight_operands(context: Context, site: Site) -> tuple[ir.Value, ir.Value, ir.Value | None]:
    """Integers as [..., inputs, outputs], their scales, and their zero points unless those are all zero."""
    (weight,), slot = site.plan.weights, site.operator.slots[0]

    def per_output(values: Array) -> Array:
        return slot.per_output(values) if slot.leading or values.size == 1 else values.ravel()

    zero_point = context.own(per_output(weight.zero_point), "zero") if weight.zero_point.any() else None
    if slot.output_axis == 0 and _is_looked_up(site.node.inputs[slot.index]):
        # Stored as the table stores it. The runtime transposes it on load.
        matrix = context.add(
            site.node, "Transpose", [context.shared(weight.integers[0], "weight", weight.key)]
        )
    else:
        integers = slot.from_matrix(weight.integers) if slot.leading else weight.integers[0].T
        matrix = context.shared(integers, "matrix", weight.key)
    return matrix, context.shared(per_output(weight.scale), "scale"), zero_point


def _is_looked_up(weight: ir.Value | None) -> bool:
    return weight is not None and any(op(node) == "Gather" for node in weight.consumers())


def _static(context: Context, site: Site, source: ir.Value | None, bias: ir.Value | None) -> ir.Value:
    # Not DequantizeLinear, MatMul and Add, from which the runtime may make a float Gemm.
    held = context.quantize(site.node, source, site.plan.grids[0])
    if not context.dialect.has("product"):
        return _biased(context, site.node, _scaled_sums(context, site, *held.operands), bias)
    weight, scale, zero_point = _weight_operands(context, site)
    operands = [held.values, weight, held.scale, scale, held.zero_point, zero_point, bias]
    return context.add(site.node, "MatMulIntegerToFloat", operands, domain=CONTRIB)


def _dynamic(context: Context, site: Site, source: ir.Value | None, bias: ir.Value | None) -> ir.Value:
    node = site.node

    def quantize() -> tuple[ir.Value | None, ...]:
        reach = (
            _row_reach(context, node, source) if context.knobs.get(INPUT_RANGES.name) == "per_row" else None
        )
        scaled = source if reach is None else context.add(node, "Div", [source, reach])
        context.add(node, "DynamicQuantizeLinear", [scaled], outputs=3)
        return (*context.added[-1].outputs, reach)

    values, input_scale, input_zero_point, reach = context.once((id(node.graph), source, "dynamic"), quantize)
    product = _scaled_sums(context, site, values, input_scale, input_zero_point)
    return _biased(
        context, node, product if reach is None else context.add(node, "Mul", [product, reach]), bias
    )


def _scaled_sums(
    context: Context, site: Site, values: ir.Value, input_scale: ir.Value, input_zero_point: ir.Value
) -> ir.Value:
    """A scaled integer product, in the pattern of standard operators that the runtime fuses into one."""
    node, (weight, scale, zero_point) = site.node, _weight_operands(context, site)
    zero_point = zero_point or context.own(np.int8(0), "zero")
    sums = context.add(node, "MatMulInteger", [values, weight, input_zero_point, zero_point])
    scales = context.add(node, "Mul", [input_scale, scale])
    return context.add(node, "Mul", [context.add(node, "Cast", [sums], TO_FLOAT), scales])


def _biased(context: Context, node: ir.Node, product: ir.Value, bias: ir.Value | None) -> ir.Value:
    return product if bias is None else context.add(node, "Add", [product, bias])


def _row_reach(context: Context, node: ir.Node, source: ir.Value | None) -> ir.Value:
    """Each row's largest magnitude. Divided by it, no row can coarsen the others' grid."""
    magnitudes = context.add(node, "Abs", [source])
    if context.model.opset_imports[""] < AXES_AS_INPUT:
        largest = context.add(node, "ReduceMax", [magnitudes], {"axes": [-1]})
    else:
        largest = context.add(
            node, "ReduceMax", [magnitudes, context.shared(np.array([-1], np.int64), "axes")]
        )
    return context.add(node, "Max", [largest, context.shared(np.finfo(np.float32).tiny, "tiny")])


def _packed(values: Array, multiple: int) -> Array:
    """Signed 4-bit values as unsigned pairs in a byte, after filling the last axis up to a multiple."""
    unsigned = (np.pad(values, [(0, 0), (0, -values.shape[1] % multiple)]) + 8).astype(np.uint8)
    return np.asarray(unsigned[:, 0::2] | unsigned[:, 1::2] << 4)


def _int4(context: Context, site: Site, source: ir.Value | None, bias: ir.Value | None) -> ir.Value:
    node, (weight,) = site.node, site.plan.weights
    (outputs, inputs), block = weight.integers.shape[1:], weight.form.block or 0
    packed = context.shared(
        _packed(weight.integers[0], block).reshape(outputs, -1, block // 2), "int4", weight.key
    )
    with np.errstate(over="ignore"):
        half = weight.scale[0].astype(np.float16)
    if np.array_equal(half, weight.scale[0]):
        scales = context.add(node, "Cast", [context.shared(half, "scale", weight.key)], TO_FLOAT)
    else:
        scales = context.shared(weight.scale[0], "scale", weight.key)
    zero_points = (
        context.shared(_packed(weight.zero_point[0], 2), "zero") if weight.zero_point.any() else None
    )
    attributes = {"K": inputs, "N": outputs, "bits": 4, "block_size": block}
    operands = [source, packed, scales, zero_points, None, bias]
    return context.add(node, "MatMulNBits", operands, attributes, domain=CONTRIB)


def write_lstm(context: Context, site: Site) -> None:
    node, weights = site.node, site.plan.weights
    operands = [*node.inputs, *[None] * (8 - len(node.inputs))]
    operands[1:3] = [
        context.shared(weight.integers.swapaxes(1, 2), "matrix", weight.key) for weight in weights
    ]
    for weight in weights:
        for values, stem in ((weight.scale, "scale"), (weight.zero_point, "zero")):
            directions = len(weight.integers)
            operands.append(
                context.shared(values[..., 0] if values.size > 1 else values.repeat(directions), stem)
            )
    attributes = {name: value for name, value in node.attributes.items() if name != "layout"}
    context.add(node, "DynamicQuantizeLSTM", operands, attributes, domain=CONTRIB, outputs=len(node.outputs))
    for old, new in zip(node.outputs, context.added[-1].outputs, strict=True):
        if old.name:
            context.replace(old, new)
