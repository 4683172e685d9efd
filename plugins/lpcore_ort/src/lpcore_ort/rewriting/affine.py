"""Reads a chain of constant scales and shifts as one function, however it is spelled."""

import numpy as np
import onnx_ir as ir
from attrs import field, frozen

from lpcore import Array
from lpcore_ort.graphs import attribute, constant, only_consumer, op

ARITHMETIC = ("Add", "Sub", "Mul", "Div")
MARKS = ("Erf", "Tanh", "Pow", "Sqrt")  # of a GELU or a norm


def _doubles(values: Array | float) -> Array:
    return np.asarray(values, np.float64)


@frozen(eq=False)
class Affine:
    """scale · source + shift. Both broadcast against the source."""

    source: ir.Value
    scale: Array = field(default=1.0, converter=_doubles)
    shift: Array = field(default=0.0, converter=_doubles)

    def after(self, inner: "Affine") -> "Affine":
        return Affine(inner.source, self.scale * inner.scale, self.scale * inner.shift + self.shift)

    @property
    def numbers(self) -> tuple[float, float] | None:
        """The scale and the shift, if each is a single number that adds no axis to the source."""
        axes = rank(self.source)
        is_plain = all(
            p.size == 1 and p.ndim <= (1 if axes is None else axes) for p in (self.scale, self.shift)
        )
        return (self.scale.item(), self.shift.item()) if is_plain else None

    def by_channel(self, channels: int, axes: int) -> tuple[Array, Array] | None:
        """The scale and the shift of each channel of a tensor with that many axes, if nothing else varies."""
        shape = (1, channels, *[1] * (axes - 2))
        try:
            scale, shift = (np.broadcast_to(part, shape).ravel() for part in (self.scale, self.shift))
        except ValueError:
            return None
        return scale, shift


def rank(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def channel_count(value: ir.Value) -> int | None:
    size = value.shape[1] if value.shape is not None and len(value.shape) > 2 else None
    return size if isinstance(size, int) else None


def _floats(value: ir.Value | None) -> Array | None:
    array = constant(value)
    is_usable = array is not None and array.dtype == np.float32 and np.isfinite(array).all()
    return _doubles(array) if array is not None and is_usable else None


def step(node: ir.Node | None) -> Affine | None:
    """What one node computes, if that is a constant scale and shift."""
    if node is None or not node.inputs or (first := node.inputs[0]) is None:
        return None
    if op(node) == "Neg":
        return Affine(first, -1.0)
    if op(node) == "BatchNormalization":
        return _batch_norm(node, first)
    if op(node) not in ARITHMETIC or (second := node.inputs[1]) is None:
        return None
    left, right = _floats(first), _floats(second)
    source, number = (first, right) if right is not None else (second, left)
    if number is None or constant(source) is not None:
        return None
    match op(node):
        case "Add":
            return Affine(source, shift=number)
        case "Mul":
            return Affine(source, number)
        case "Sub":
            return Affine(source, shift=-number) if source is first else Affine(source, -1.0, number)
    return Affine(source, 1 / number) if source is first and number.all() else None


def _batch_norm(node: ir.Node, source: ir.Value) -> Affine | None:
    gamma, beta, mean, variance = map(_floats, node.inputs[1:])
    if gamma is None or beta is None or mean is None or variance is None:
        return None
    if len(node.outputs) > 1 or attribute(node, "training_mode", 0) or not (axes := rank(source)):
        return None
    scale, shape = gamma / np.sqrt(variance + attribute(node, "epsilon", 1e-5)), (-1, *[1] * (axes - 2))
    return Affine(source, scale.reshape(shape), (beta - mean * scale).reshape(shape))


def chain(value: ir.Value) -> Affine:
    """A value as a function of the earliest one, by way of values that nothing else reads."""
    found = Affine(value)
    while (found.source is value or only_consumer(found.source)) and (inner := step(found.source.producer())):
        found = found.after(inner)
    return found


def fused_by_runtime(graph: ir.Graph) -> set[ir.Node]:
    """The arithmetic around each GELU and norm, which is fused only while its constants are in place."""
    found = [node for node in graph if op(node) in MARKS]
    members = set(found)
    for node in found:
        for neighbour in (*node.predecessors(), *node.successors()):
            if op(neighbour) in ARITHMETIC and neighbour not in members:
                members.add(neighbour)
                found.append(neighbour)
    return members
