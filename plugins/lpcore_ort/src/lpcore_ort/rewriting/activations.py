"""Gives each spelling of an activation its fastest form.

Hard-swish and SiLU become `x · HardSigmoid(x)` and `x · Sigmoid(x)`, which the runtime fuses.
"""

import math

import numpy as np
import onnx_ir as ir

from lpcore_ort.graphs import Editor, attribute, constant, only_consumer, op, operand
from lpcore_ort.rewriting.affine import Affine, chain, step

SIXTH = float(np.float32(1 / 6))
CLOSE = 1e-5  # exporters print a sixth with few digits


def _number(value: ir.Value | None) -> float | None:
    array = constant(value)
    is_number = array is not None and array.dtype == np.float32 and array.size == 1 and array.ndim < 2
    return float(array.item()) if array is not None and is_number else None


def _either_way(node: ir.Node) -> list[tuple[ir.Value, ir.Value]]:
    if len(node.inputs) != 2 or node.inputs[0] is None or node.inputs[1] is None:
        return []
    return [(node.inputs[0], node.inputs[1]), (node.inputs[1], node.inputs[0])]


def _scaled(editor: Editor, before: ir.Node, value: ir.Value, scale: float, shift: float = 0.0) -> ir.Value:
    for kind, number, neutral in (("Mul", scale, 1), ("Add", shift, 0)):
        if not math.isclose(number, neutral, rel_tol=CLOSE):
            value = editor.add_like(before, kind, [value, editor.constant(np.float32(number), "factor")])
    return value


def _bounds(node: ir.Node | None) -> tuple[float, float] | None:
    """The limits of a node that clips its first input."""

    def limit(value: ir.Value | None, absent: float) -> float | None:
        return absent if value is None else _number(value)

    match op(node), node.inputs[1:] if node else ():
        case "Relu", _:
            return 0.0, math.inf
        case "Clip", given:
            lower, upper = (*given, None, None)[:2]
        case "Max", [lower]:
            upper = None
        case "Min", [upper]:
            lower = None
        case _:
            return None
    low, high = limit(lower, -math.inf), limit(upper, math.inf)
    return None if low is None or high is None else (low, high)


def merge_clips(editor: Editor, node: ir.Node) -> bool:
    """Min(Relu(x), 6) and the like become one Clip."""
    source = operand(node, 0)
    if source is None or not (outer := _bounds(node)) or not only_consumer(source):
        return False
    if (first := source.producer()) is None or not (inner := _bounds(first)):
        return False
    low, high = max(inner[0], outer[0]), min(inner[1], outer[1])
    if not -math.inf < low < high < math.inf:
        return False
    limits = [editor.constant(np.float32(limit), "limit") for limit in (low, high)]
    editor.replace(node.outputs[0], editor.add(node, "Clip", [first.inputs[0], *limits]))
    return True


def hard_sigmoid(editor: Editor, node: ir.Node) -> bool:
    """Clip(a·x + b), where it gates something or is scaled to end at 1, becomes a HardSigmoid and a scale."""
    source, bounds = operand(node, 0), _bounds(node)
    if op(node) != "Clip" or source is None or not bounds or not -math.inf < bounds[0] < bounds[1] < math.inf:
        return False
    end, gain, offset = _scaled_on(node.outputs[0])
    products = [reader for reader in end.consumers() if op(reader) == "Mul" and not step(reader)]
    inner = _back_to(source, [value for reader in products for value in reader.inputs])
    (low, high), (scale, shift) = bounds, (inner.scale.item(), inner.shift.item())
    span = gain * (high - low)
    starts_at_zero, is_relu = gain * low + offset == 0, shift == low  # a ReLU6 is faster as it is
    is_gate = bool(products) or math.isclose(span, 1, rel_tol=CLOSE)
    if is_relu or not (starts_at_zero and is_gate):
        return False
    line = {
        "alpha": _snapped(scale / (high - low), SIXTH),
        "beta": _snapped((shift - low) / (high - low), 0.5),
    }
    gate = editor.add_like(node, "HardSigmoid", [inner.source], line)
    editor.take_name(node)
    editor.replace(end, _scaled(editor, node, gate, span))
    return True


def _scaled_on(value: ir.Value) -> tuple[ir.Value, float, float]:
    """The last value that is only a scale and shift of this one, with those two numbers."""
    scale, shift = 1.0, 0.0
    while (reader := only_consumer(value)) and (outer := step(reader)) and (numbers := outer.numbers):
        value, scale, shift = reader.outputs[0], scale * numbers[0], shift * numbers[0] + numbers[1]
    return value, scale, shift


def _back_to(value: ir.Value, stops: list[ir.Value | None]) -> Affine:
    """A value as a scale and shift of an earlier one, going no further back than to one of `stops`."""
    found = Affine(value)
    while found.source not in stops and (inner := step(found.source.producer())) and inner.numbers:
        found = found.after(inner)
    return found


def _snapped(number: float, exact: float) -> float:
    return exact if math.isclose(number, exact, rel_tol=CLOSE) else number


def exact_sixth(editor: Editor, node: ir.Node) -> bool:
    """Makes a HardSigmoid's slope exactly a sixth if it is nearly so.

    The runtime fuses hard-swish only if its slope is the float32 nearest to a sixth.
    """
    if op(node) != "HardSigmoid" or (alpha := attribute(node, "alpha", 0.2)) == _snapped(alpha, SIXTH):
        return False
    node.attributes["alpha"] = ir.AttrFloat32("alpha", SIXTH)
    return True


def hard_swish(editor: Editor, node: ir.Node) -> bool:
    if op(node) != "HardSwish":
        return False
    gate = editor.add_like(node, "HardSigmoid", node.inputs, {"alpha": SIXTH, "beta": 0.5})
    product = editor.add(node, "Mul", [node.inputs[0], gate])
    editor.take_name(node)
    editor.replace(node.outputs[0], product)
    return True


def sigmoid(editor: Editor, node: ir.Node) -> bool:
    """a / (1 + Exp(−x)) becomes a · Sigmoid(x)."""
    if op(node) not in ("Div", "Reciprocal") or (divisor := node.inputs[-1]) is None:
        return False
    outer = chain(divisor)
    if outer.numbers != (1, 1) or (power := outer.source.producer()) is None or op(power) != "Exp":
        return False
    inner = step(power.inputs[0].producer()) if power.inputs[0] else None
    if inner is None or inner.numbers != (-1, 0):
        return False
    result = editor.add_like(node, "Sigmoid", [inner.source])
    if op(node) == "Div" and _number(node.inputs[0]) != 1:
        result = editor.add(node, "Mul", [node.inputs[0], result])
    editor.replace(node.outputs[0], result)
    return True


def scale_after_gate(editor: Editor, node: ir.Node) -> bool:
    """(a·x) · (b·gate) becomes a·b · (x · gate), where the scales meet and may cancel."""
    for value, gate in _either_way(node) if op(node) == "Mul" else ():
        gating = chain(gate)
        if (maker := gating.source.producer()) is None or op(maker) not in ("Sigmoid", "HardSigmoid"):
            continue
        gated = _back_to(value, [maker.inputs[0]])
        gated = gated if gated.source is maker.inputs[0] else Affine(value)
        is_plain = gated.source is value and gating.source is gate
        if constant(value) is None and not is_plain and gating.numbers and not (gated.shift or gating.shift):
            end, scale, shift = _scaled_on(node.outputs[0])
            product = editor.copy(node, [gated.source, gating.source])
            product.type, product.shape = node.outputs[0].type, node.outputs[0].shape
            scale *= gated.scale.item() * gating.scale.item()
            editor.replace(end, _scaled(editor, node, product, scale, shift))
            return True
    return False


def leaky_relu(editor: Editor, node: ir.Node) -> bool:
    """Max(x, a·x), and a PRelu with one slope, become a LeakyRelu."""
    found: tuple[ir.Value | None, float] | None = None
    slopes = constant(node.inputs[1]) if op(node) == "PRelu" else None
    if slopes is not None and slopes.dtype == np.float32 and slopes.min() == slopes.max():
        found = node.inputs[0], float(slopes.max())
    for value, other in _either_way(node) if op(node) == "Max" else ():
        lower = step(other.producer())
        if lower and lower.source is value and lower.numbers and not lower.shift and 0 < lower.scale < 1:
            found = value, lower.numbers[0]
    if found:
        editor.replace(node.outputs[0], editor.add(node, "LeakyRelu", [found[0]], {"alpha": found[1]}))
    return found is not None


def _inside_relu(value: ir.Value) -> ir.Value | None:
    node = value.producer()
    return node.inputs[0] if node is not None and op(node) == "Relu" else None


def prelu(editor: Editor, node: ir.Node) -> bool:
    """Keras's Relu(x) − a · Relu(−x) becomes a PRelu."""
    orders = {"Add": _either_way(node), "Sub": _either_way(node)[:1]}
    for positive, negative in orders.get(str(op(node)), ()):
        source, slopes = _inside_relu(positive), chain(negative)
        mirrored = _inside_relu(slopes.source)
        inner = step(mirrored.producer()) if mirrored else None
        if inner and inner.source is source and inner.numbers == (-1, 0) and not slopes.shift.any():
            slope = editor.constant(np.float32(slopes.scale * (1 if op(node) == "Sub" else -1)), "slope")
            editor.replace(node.outputs[0], editor.add(node, "PRelu", [source, slope]))
            return True
    return False


RULES = (merge_clips, hard_sigmoid, exact_sixth, hard_swish, sigmoid, scale_after_gate, leaky_relu, prelu)
