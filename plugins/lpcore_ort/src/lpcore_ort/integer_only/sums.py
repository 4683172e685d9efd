"""Each kind of layer as whole numbers of 32 bits, which one requantization then takes to the layer's grid."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from attrs import frozen

from lpcore import Array
from lpcore.numerics import Grid
from lpcore_ort.graphs import AXES_AS_INPUT, attribute, constant, op, operand
from lpcore_ort.integer_only.arithmetic import Arithmetic
from lpcore_ort.writer.context import Context, Site

FINE = 2**20  # steps within an 8-bit step, where a factor or a quotient is not whole
EXPONENTIAL_ONE = 2**20
WEIGHT_OFFSET = 128  # uint8 × int8 saturates on x86 without VNNI, and uint8 × uint8 never does


@frozen
class Operand:
    """An activation in uint8."""

    values: ir.Value
    grid: Grid
    shape: tuple[int, ...]
    """Of one batch: only its rank and its channels hold for all."""

    @property
    def zero_point(self) -> Array:
        return self.grid.zero_point.astype(np.uint8)


@frozen
class Sums:
    values: ir.Value
    """int32."""
    scale: Array | float


def weighted(emit: Arithmetic, context: Context, site: Site, x: Operand) -> Sums:
    (weight,), slot, is_conv = site.plan.weights, site.operator.slots[0], op(site.node) == "Conv"
    unsigned = (weight.integers.astype(np.int16) + WEIGHT_OFFSET).astype(np.uint8)
    stored = context.shared(
        slot.from_matrix(unsigned) if is_conv else unsigned[0].T, "weight", (weight.key, is_conv, slot.shape)
    )
    zero_point = np.uint8(int(weight.zero_point.flat[0]) + WEIGHT_OFFSET)
    kind, attributes = ("ConvInteger", dict(site.node.attributes)) if is_conv else ("MatMulInteger", {})
    sums = emit(kind, x.values, stored, x.zero_point, zero_point, **attributes)
    channels = (-1, *[1] * (len(slot.shape) - 2))
    scale = (x.grid.scale * weight.scale).reshape(channels if weight.scale.size > 1 else ())
    if site.plan.bias is not None:
        bias = site.plan.bias.astype(np.float64).reshape(channels) / scale
        sums = emit("Add", sums, np.rint(bias).astype(np.int32))
    return Sums(sums, scale)


def product(emit: Arithmetic, node: ir.Node, a: Operand, b: Operand) -> Sums:
    if op(node) == "MatMul":
        values = emit("MatMulInteger", a.values, b.values, a.zero_point, b.zero_point)
    else:
        values = emit("Mul", emit.centred(a.values, a.grid), emit.centred(b.values, b.grid))
    return Sums(values, a.grid.scale * b.grid.scale)


def linear(emit: Arithmetic, node: ir.Node, operands: Sequence[Operand]) -> Sums:
    """The sums of an Add, a Sub, a batch norm, or a Mul or Div by a constant.

    Whole factors bring all terms to one fine scale, so that their sum is rounded only once.
    """
    factors, offset = _coefficients(node, len(operands[0].shape))
    steps = [
        np.asarray(factor, np.float64) * float(x.grid.scale)
        for factor, x in zip(factors, operands, strict=True)
    ]
    scale = (max(np.abs(array).max() for array in (*steps, offset / 255)) or 1.0) / FINE
    terms = [
        emit("Mul", emit.centred(x.values, x.grid), np.rint(step / scale).astype(np.int32))
        for x, step in zip(operands, steps, strict=True)
    ]
    total = functools.reduce(functools.partial(emit, "Add"), terms)
    return Sums(
        emit("Add", total, np.rint(offset / scale).astype(np.int32)) if offset.ndim or offset else total,
        scale,
    )


def _coefficients(node: ir.Node, rank: int) -> tuple[list[Array | float], Array]:
    """A factor for each activation, and what is added."""
    held = [None if (array := constant(value)) is None else array.astype(np.float64) for value in node.inputs]
    known = [array for array in held if array is not None]
    match op(node):
        case "BatchNormalization":
            gain, shift, mean, variance = (array.reshape(-1, *[1] * (rank - 2)) for array in known)
            factor = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
            return [factor], shift - mean * factor
        case "Mul":
            return [known[0]], np.zeros(())
        case "Div":
            return [1 / known[0]], np.zeros(())
    signed = list(zip((1.0, -1.0 if op(node) == "Sub" else 1.0), held, strict=True))
    offset = sum(sign * array for sign, array in signed if array is not None)
    return [sign for sign, array in signed if array is None], np.asarray(offset, np.float64)


def mean(emit: Arithmetic, node: ir.Node, x: Operand) -> Sums:
    """The sums of a mean. The count comes from the input's shape, which may differ from one run to the next."""
    if op(node) == "GlobalAveragePool":
        axes = list(range(2, len(x.shape)))
    else:
        given = constant(operand(node, 1))
        axes = list(attribute(node, "axes", []) if given is None else given)
    if not axes and attribute(node, "noop_with_empty_axes", 0):
        return Sums(emit.centred(x.values, x.grid), x.grid.scale)
    reduced = np.array(axes or range(len(x.shape)), np.int64)
    total = emit(
        "ReduceSum", emit.centred(x.values, x.grid), reduced, keepdims=attribute(node, "keepdims", 1)
    )
    count = emit("ReduceProd", emit("Gather", emit("Shape", x.values), reduced), keepdims=0)
    return _quotient(emit, total, count, x.grid.scale)


def pool(emit: Arithmetic, node: ir.Node, x: Operand) -> Sums:
    window = {
        name: value
        for name, value in node.attributes.items()
        if name not in ("ceil_mode", "count_include_pad")
    }
    kernel, channels = attribute(node, "kernel_shape", ()), x.shape[1]
    ones = np.ones((channels, 1, *kernel), np.uint8)
    total = emit("ConvInteger", x.values, ones, x.zero_point, group=channels, **window)
    is_padded = any(attribute(node, "pads", ())) or attribute(node, "auto_pad", "").startswith("SAME")
    if not is_padded or attribute(node, "count_include_pad", 0):
        return Sums(total, x.grid.scale / math.prod(kernel))
    inside = emit("Expand", np.uint8(1), emit("Shape", x.values))
    return _quotient(
        emit, total, emit.wide(emit("ConvInteger", inside, ones, group=channels, **window)), x.grid.scale
    )


def softmax(emit: Arithmetic, node: ir.Node, x: Operand, opset: int) -> Sums:
    axes, values = (
        np.array([attribute(node, "axis", -1)], np.int64),
        emit("Cast", x.values, to=ir.DataType.INT32),
    )
    top = (
        emit("ReduceMax", values, axes)
        if opset >= AXES_AS_INPUT
        else emit("ReduceMax", values, axes=axes.tolist())
    )
    table = np.rint(EXPONENTIAL_ONE * np.exp(-np.arange(256) * float(x.grid.scale))).astype(np.int32)
    powers = emit("Gather", table, emit("Sub", top, values))
    return _quotient(emit, powers, emit("ReduceSum", emit.wide(powers), axes), 1.0)


def _quotient(emit: Arithmetic, total: ir.Value, count: ir.Value, scale: Array | float) -> Sums:
    fine = emit("Div", emit("Mul", emit.wide(total), np.int64(FINE)), count)
    return Sums(emit("Cast", fine, to=ir.DataType.INT32), scale / FINE)
