"""Finds the layers of a clean model for a device with no float arithmetic, and what stands in the way."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from attrs import evolve, frozen

from lpcore.quantization import Layer
from lpcore_ort.graphs import attribute, constant, only_consumer, op, operand
from lpcore_ort.links import clamp_after, moves_values
from lpcore_ort.operators import WEIGHTED, Operator, weighted, why_skipped
from lpcore_ort.weights import slots

# Functions of one value, which a table of 256 entries computes.
TABLES = (
    *("Relu", "Clip", "LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Softplus", "Softsign"),
    *("Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Erf", "Abs", "Neg", "Exp"),
)
MORE_MOVES = ("Identity", "Expand", "Tile")
# These give the same answer on the integers as on what they stand for.
READERS = ("Shape", "Size", "ArgMax", "ArgMin")


@frozen
class Tensor:
    """A tensor's type and shape, as one batch showed them."""

    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]


def moves(node: ir.Node) -> bool:
    """Whether it runs on integers as they are."""
    is_move = pad_fill(node) == 0 if op(node) == "Pad" else moves_values(node) or op(node) in MORE_MOVES
    source = node.inputs[0] if is_move else None
    return source is not None and (constant(source) is None or source.is_graph_input())


def pad_fill(node: ir.Node) -> float | None:
    """The number that a Pad fills with: 0 if it repeats values, and None if it is computed."""
    if operand(node, 2) is None or attribute(node, "mode", "constant") != "constant":
        return 0
    return None if (given := constant(node.inputs[2])) is None else float(given.item())


def activations(node: ir.Node) -> list[ir.Value]:
    """The inputs that arrive as 8-bit integers."""
    data = node.inputs if op(node) in ("Add", "Sub", "Mul", "Concat", "MatMul") else node.inputs[:1]
    return [value for value in data if value is not None and constant(value) is None]


def last_node(node: ir.Node, tail: ir.Node | None) -> ir.Node:
    """A layer's last node: a Relu or Clip that its saturation stands for, or else its bias's Add, or the node."""
    end = tail if tail and op(node) == "MatMul" else node
    return clamp_after(end) or end


def _unfit_window(pool: ir.Node) -> str | None:
    """Why ConvInteger cannot sum the pool's windows."""
    if attribute(pool, "ceil_mode", 0):
        return "it has ceil_mode, which ConvInteger lacks"
    if attribute(pool, "auto_pad", "").startswith("SAME") and max(attribute(pool, "dilations", [1])) > 1:
        return "it has dilations with auto_pad, and ConvInteger takes them only with explicit pads"
    return None


def _has_integer_form(node: ir.Node) -> bool:
    variable = [value for value in node.inputs if value is not None and constant(value) is None]
    finite = all(np.isfinite(c).all() for value in node.inputs if (c := constant(value)) is not None)
    match op(node):
        case "Add" | "Sub" | "Mul":
            return bool(variable) and finite
        case "Concat" | "MatMul":
            return len(variable) == len(node.inputs)
        case "Div":
            return variable == [node.inputs[0]] and finite and bool(np.all(constant(node.inputs[1])))
        case "Pad":  # whose fill may lie outside its input's grid
            return node.inputs[0] in variable and pad_fill(node) is not None
        case "AveragePool" if _unfit_window(node):
            return False
        case "AveragePool" | "GlobalAveragePool" | "ReduceMean" | "Softmax" | "BatchNormalization":
            return variable == [node.inputs[0]] and len(node.outputs) == 1
    return op(node) in TABLES and variable == [node.inputs[0]]


def _operator(node: ir.Node) -> Operator | None:
    if (found := slots(node)) and (operator := weighted(node, found, traceable=True)):
        if "static" not in operator.layer.options or constant(node.inputs[0]) is not None:
            return None
        # Smoothing would take a float Mul, and the integer kernels take one zero point for a weight.
        layer = evolve(operator.layer, can_smooth=False, integer_bias=True, channel_zero_points=False)
        return evolve(operator, layer=evolve(layer, options=("static",)))
    if _has_integer_form(node):
        return Operator(Layer(name=str(node.name), kind=node.op_type, options=("static",)))
    return None


def _is_interface(node: ir.Node) -> bool:
    source, result = node.inputs[0], node.outputs[0]
    return op(node) == "Cast" and source is not None and (source.is_graph_input() or result.is_graph_output())


def _is_answer(value: ir.Value) -> bool:
    """Whether a value only leaves the model, and so need not be rounded to 8 bits."""
    reader = only_consumer(value)
    return _is_interface(reader) if reader else value.is_graph_output() and not value.uses()


def find_operators(
    model: ir.Model, tensors: Mapping[str, Tensor]
) -> tuple[dict[str, Operator], dict[str, tuple[str, str]]]:
    """The operators in running order, and the kind and reason of each node that would compute in float."""

    def is_float(value: ir.Value | None) -> bool:
        seen = tensors.get(str(value and value.name))
        return seen is not None and seen.dtype.kind == "f"

    operators, obstacles, members = {}, {}, set[ir.Node | None]()
    # For each tensor in integers: the layer that makes it, and the tensor that sets its grid.
    made: dict[ir.Value | None, tuple[str, str]] = {}
    by_name = {node.name: node for node in model.graph}
    for node in model.graph:
        if node in members or op(node) in READERS or not any(map(is_float, (*node.inputs, *node.outputs))):
            continue
        # A Pad of the model's input is a layer, so that the input is quantized before it.
        if moves(node) and (op(node) != "Pad" or node.inputs[0] in made):
            made |= dict.fromkeys(node.outputs, made[node.inputs[0]]) if node.inputs[0] in made else {}
        elif operator := _operator(node):
            tail, sources = by_name.get(operator.tail) if operator.tail else None, activations(node)
            last = last_node(node, tail)
            members |= {tail, last}
            quantized = [made[source][1] if source in made else str(source.name) for source in sources]
            is_clamped = last is not node and op(last) != "Add"
            if is_clamped or not (operator.slots and _is_answer(last.outputs[0])):
                made[last.outputs[0]] = operator.layer.name, str(last.outputs[0].name)
                quantized.append(str(last.outputs[0].name))
            layer = evolve(
                operator.layer,
                quantized=tuple(quantized),
                fed_by=dict(made[source] for source in sources if source in made),
            )
            operators[layer.name] = evolve(
                operator, layer=layer, tail=operator.tail or (last.name if is_clamped else None)
            )
        elif not (node.inputs and _is_interface(node)):
            unfit = why_skipped(node) if op(node) in WEIGHTED and not slots(node) else None
            obstacles[str(node.name)] = node.op_type, unfit or _obstacle(node)
    return operators, obstacles


def _obstacle(node: ir.Node) -> str:
    if op(node) == "AveragePool" and (reason := _unfit_window(node)):
        return reason
    if op(node) == "Pad":
        return "what it fills with is not a constant"
    if op(node) in ("Conv", "Gemm") and slots(node):
        return "its bias is not a constant"
    return "lpcore has no form of it in standard integer operators"
