"""Fuses GELU, in its erf and its tanh form.

Exporters group the same products in many ways, so the arithmetic on each side of the Erf or Tanh is expanded
into a polynomial and its coefficients are compared. Guarantees that the result differs only by rounding.
"""

import math
from collections import defaultdict

import onnx_ir as ir

from lpcore_ort.fusion.graphs import Builder, is_op, made_by, only_reader, operands, scalar
from lpcore_ort.graphs import CONTRIB

Polynomial = dict[tuple[ir.Value, ...], float]
"""Coefficients by monomial, whose factors are sorted by identity."""

_ARITHMETIC = ("Add", "Mul", "Div", "Pow")
_MAX_DEPTH = 5
_SLOPE = math.sqrt(2 / math.pi)
# For each gate: the fused operator, and the coefficients of the gate's argument by power of x.
_FORMS = {
    "Erf": ("Gelu", {1: math.sqrt(0.5)}),
    "Tanh": ("FastGelu", {1: _SLOPE, 3: _SLOPE * 0.044715}),
}


def fuse_gelu(graph: ir.Graph) -> int:
    count = 0
    for gate in [node for node in graph if is_op(node, *_FORMS)]:
        op_type, powers = _FORMS[gate.op_type]
        argument = _expand(operands(gate)[0])
        x = next((monomial[0] for monomial in argument if monomial), None)
        if x is None or not _close(argument, {(x,) * power: c for power, c in powers.items()}):
            continue
        if (output := _gated(x, gate.outputs[0])) is not None:
            builder = Builder(graph, output)
            builder.replace(builder.op(op_type, x, domain=CONTRIB))
            count += 1
    return count


def _gated(x: ir.Value, gate: ir.Value) -> ir.Value | None:
    """The value that equals x (1 + gate) / 2."""
    wanted = _product({(x,): 0.5}, {(): 1.0, (gate,): 1.0})
    value = gate
    while node := only_reader(value, *_ARITHMETIC):
        value = node.outputs[0]
        if _close(_expand(value), wanted):
            return value
    return None


def _expand(value: ir.Value, depth: int = 0) -> Polynomial:
    """`value` as a polynomial. A value with several readers, as x always is, stays a variable."""
    if (number := scalar(value)) is not None:
        return {(): number}
    node = made_by(value, *_ARITHMETIC)
    if node is None or depth > _MAX_DEPTH or (depth and not only_reader(value, *_ARITHMETIC)):
        return {(value,): 1.0}
    left, right = (_expand(operand, depth + 1) for operand in operands(node))
    match node.op_type, scalar(operands(node)[1]):
        case "Add", _:
            return {monomial: left.get(monomial, 0) + right.get(monomial, 0) for monomial in left | right}
        case "Mul", _:
            return _product(left, right)
        case "Div", float(divisor) if divisor:
            return _product(left, {(): 1 / divisor})
        case "Pow", 3.0:
            return _product(left, _product(left, left))
    return {(value,): 1.0}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    for a, p in left.items():
        for b, q in right.items():
            result[tuple(sorted(a + b, key=id))] += p * q
    return result


def _close(found: Polynomial, wanted: Polynomial) -> bool:
    # Models spell the constants out to as few as six digits.
    return found.keys() == wanted.keys() and all(
        math.isclose(found[monomial], c, rel_tol=1e-5) for monomial, c in wanted.items()
    )
