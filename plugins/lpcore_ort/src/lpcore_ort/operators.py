"""Finds the layers of a clean model, and says what can be done with each."""

from collections.abc import Container

import numpy as np
import onnx_ir as ir
from attrs import evolve, frozen

from lpcore.numerics import Window
from lpcore.quantization import NARROWEST_TABLE, Layer
from lpcore_ort.graphs import attribute, constant, only_consumer, op, operand
from lpcore_ort.weights import Slot, slots

WEIGHTED = ("Conv", "ConvTranspose", "MatMul", "Gemm", "LSTM", "GRU")
# These have integer kernels, which keep a convolution's output in integers until the next layer.
BETWEEN = ("Add", "Mul", "Concat", "AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu")
# These only move or pick values, so they run on integers as they are.
MOVES = ("MaxPool", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Split")
CHEAP = (
    "Shape",
    "Size",
    "Constant",
    "ConstantOfShape",
    "Cast",
    "Identity",
    "Expand",
    "Range",
    "If",
    "Loop",
    "Scan",
)
STORED = ("float16", "weight-only")
UNSEEN = "it feeds only outputs that are not tensors, which no metric sees"


@frozen
class Operator:
    """A layer and its nodes, which are named so that they can be found in any copy of the graph."""

    layer: Layer
    slots: tuple[Slot, ...] = ()
    tail: str | None = None
    """A node that belongs to the layer: a MatMul's bias Add, or the Relu or Clip that a quantizer replaces."""


def _has_integer_kernel(node: ir.Node) -> bool:
    """The integer pool counts the part of a last window that overhangs the input, which the float one does not."""
    overhangs = op(node) == "AveragePool" and attribute(node, "ceil_mode", 0)
    return op(node) in BETWEEN and not (overhangs and attribute(node, "count_include_pad", 0))


def moves_values(node: ir.Node) -> bool:
    if op(node) == "Resize":
        modes = attribute(node, "mode", "nearest"), attribute(node, "coordinate_transformation_mode", "")
        return bool(modes[0] == "nearest" and modes[1] != "tf_crop_and_resize")
    return op(node) in MOVES and (op(node) == "Split" or len(node.outputs) == 1)


def bias_operand(node: ir.Node, tail: ir.Node | None) -> tuple[ir.Node, int] | None:
    """Where a layer's bias is, or would go."""
    if op(node) == "MatMul":
        return (tail, 1 if tail.inputs[0] is node.outputs[0] else 0) if tail else None
    return (node, 2) if op(node) in ("Conv", "Gemm") else None


def clamp_after(node: ir.Node) -> ir.Node | None:
    """A following Relu, or a Clip from zero up, which the output's quantizer does for free."""
    after = only_consumer(node.outputs[0])
    if after is None or op(after) not in ("Relu", "Clip"):
        return None
    bounded = operand(after, 2) is None or constant(after.inputs[2]) is not None
    return after if op(after) == "Relu" or (constant(operand(after, 1)) == 0 and bounded) else None


def _bias_add(node: ir.Node, outputs: int) -> ir.Node | None:
    after = only_consumer(node.outputs[0])
    if after is None or op(after) != "Add":
        return None
    return (
        after
        if any((c := constant(value)) is not None and c.shape == (outputs,) for value in after.inputs)
        else None
    )


def _window(node: ir.Node, slot: Slot) -> Window:
    kernel = slot.shape[2:]
    strides, dilations = (
        tuple(attribute(node, name, [1] * len(kernel))) for name in ("strides", "dilations")
    )
    pads = list(attribute(node, "pads", [0] * 2 * len(kernel)))
    if attribute(node, "auto_pad", "NOTSET").startswith("SAME"):  # near enough for sampling patches
        pads = 2 * [
            (size - 1) * dilation // 2 + (size + 1) % 2
            for size, dilation in zip(kernel, dilations, strict=True)
        ]
    return Window(
        kernel, strides, dilations, tuple(zip(pads[: len(kernel)], pads[len(kernel) :], strict=True))
    )


def weighted(node: ir.Node, found: list[Slot], traceable: bool) -> Operator | None:
    slot, source, tail = found[0], node.inputs[0], None
    keys = tuple(
        f"{getattr(node.inputs[s.index], 'name', '')}:{s.output_axis}:{s.leading}:{s.groups}" for s in found
    )
    layer = Layer(name=str(node.name), kind=node.op_type, options=STORED, weights=keys)
    tensor = source.name if traceable and source is not None else None
    static = ("static",) if tensor else ()
    has_constant_bias = operand(node, 2) is None or constant(node.inputs[2]) is not None
    match op(node):
        case "Conv" if has_constant_bias:
            tail = clamp_after(node)
            layer = evolve(
                layer,
                options=(*STORED, *static),
                input=tensor,
                window=_window(node, slot),
                takes_bias=True,
                integer_bias=True,
                channel_zero_points=False,
            )
        case "Gemm" | "MatMul" if not slot.leading:
            tail = _bias_add(node, slot.shape[1]) if op(node) == "MatMul" else None
            layer = evolve(
                layer,
                options=(*STORED, "dynamic", *static, "int4"),
                input=tensor,
                takes_bias=op(node) == "Gemm" or tail is not None,
                can_smooth=tensor is not None,
            )
        case "MatMul":
            layer = evolve(layer, options=(*STORED, "dynamic"), channel_zero_points=False)
        case "LSTM" if attribute(node, "layout", 0) == 0:
            layer = evolve(layer, options=(*STORED, "dynamic"), channel_zero_points=False)
        case "Gather":
            layer = evolve(layer, is_table=True)
            if slot.shape[1] < NARROWEST_TABLE:
                return None
    return Operator(layer, tuple(found), tail.name if tail else None)


class _Finder:
    def __init__(self, graph: ir.Graph, unseen: Container[ir.Node]) -> None:
        self._graph = graph
        self.operators: dict[ir.Node, Operator] = {}
        # For each tensor that can be in integers: the layer that makes it so, and the tensor that sets its grid.
        self._integer: dict[ir.Value | None, tuple[str, str]] = {}
        for node in (node for node in graph.all_nodes() if node not in unseen):
            if (found := slots(node)) and (operator := weighted(node, found, node.graph is graph)):
                self.operators[node] = operator
        self._needed = self._feeding_static_layers()
        for node in graph:
            self._follow(node)

    def _feeding_static_layers(self) -> set[ir.Value | None]:
        needed: set[ir.Value | None] = set()
        for node in reversed(self._graph):
            if node in self.operators and "static" in self.operators[node].layer.options:
                needed.add(node.inputs[0])
            elif needed.intersection(node.outputs):
                if _has_integer_kernel(node):
                    needed.update(node.inputs)
                elif moves_values(node) or op(node) in ("Relu", "Clip"):
                    needed.add(node.inputs[0])
        return needed

    def _follow(self, node: ir.Node) -> None:
        sources = list(node.inputs)
        if moves_values(node) and sources[0] in self._integer:
            self._integer |= dict.fromkeys(node.outputs, self._integer[sources[0]])
            return
        if op(node) == "Relu" and sources[0] in self._integer:
            self._integer[node.outputs[0]] = self._integer[sources[0]][0], str(node.outputs[0].name)
            return
        if (
            _has_integer_kernel(node)
            and node.outputs[0] in self._needed
            and all(s in self._integer for s in sources)
        ):
            tail = clamp_after(node)
            layer = Layer(name=str(node.name), kind=node.op_type, options=("static",))
            self.operators[node] = Operator(layer, tail=tail.name if tail else None)
        elif node in self.operators and "static" in self.operators[node].layer.options:
            sources = sources[:1]
        else:
            return
        operator = self.operators[node]
        quantized = [self._integer[s][1] if s in self._integer else str(s and s.name) for s in sources]
        fed_by = dict(self._integer[source] for source in sources if source in self._integer)
        if op(node) not in ("Gemm", "MatMul"):  # whose kernels give floats
            output = (clamp_after(node) or node).outputs[0]
            self._integer[output] = operator.layer.name, str(output.name)
            quantized.append(str(output.name))
        layer = evolve(operator.layer, quantized=tuple(quantized), fed_by=fed_by)
        self.operators[node] = evolve(operator, layer=layer)


def why_skipped(node: ir.Node) -> str | None:
    if op(node) in WEIGHTED:
        weight = constant(operand(node, 1))
        if weight is None:
            return "its second operand is not a constant weight"
        return (
            "its weights are not a finite float32 matrix"
            if weight.dtype == np.float32
            else f"it is {weight.dtype}"
        )
    if op(node) == "Gather" and (table := constant(node.inputs[0])) is not None and table.dtype.kind == "f":
        return "its table is too narrow, or is not looked up by rows"
    if op(node) in BETWEEN and not _has_integer_kernel(node):
        return "its integer kernel is wrong where the last window overhangs the input"
    if op(node) in BETWEEN or op(node) in ("Relu", "Clip"):
        return "it has no weights, and does not lie between integer convolutions"
    return None if moves_values(node) or op(node) in (*CHEAP, "Gather") else "it has no fast integer kernel"


def _subgraphs(node: ir.Node) -> list[ir.Graph]:
    return [each.as_graph() for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH]


def _unseen(graph: ir.Graph) -> set[ir.Node]:
    """The nodes that feed no tensor among the outputs, so that damage to them would go unmeasured."""
    needed: set[ir.Value | None] = {out for out in graph.outputs if not isinstance(out.type, ir.SequenceType)}
    unseen: set[ir.Node] = set()
    for node in reversed(graph):
        within = [node, *(inner for subgraph in _subgraphs(node) for inner in subgraph.all_nodes())]
        if needed.isdisjoint(node.outputs):
            unseen.update(within)
        else:
            needed.update(value for each in within for value in each.inputs)
    return unseen


def find_operators(model: ir.Model) -> tuple[dict[str, Operator], dict[str, tuple[str, str]]]:
    """The operators in running order, and the kind and reason of each other node that computes something."""
    unseen = _unseen(model.graph)
    found, nodes = _Finder(model.graph, unseen).operators, list(model.graph.all_nodes())
    operators = {str(node.name): found[node] for node in nodes if node in found}
    members = {*operators, *(operator.tail for operator in operators.values())}
    others = (node for node in nodes if node.name not in members)
    reasons = {node: UNSEEN if node in unseen and slots(node) else why_skipped(node) for node in others}
    return operators, {str(node.name): (node.op_type, why) for node, why in reasons.items() if why}
