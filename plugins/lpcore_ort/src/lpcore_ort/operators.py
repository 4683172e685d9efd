"""Finds the layers of a clean model, and says what can be done with each."""

import re
from collections.abc import Container

import numpy as np
import onnx_ir as ir
from attrs import evolve, frozen

from lpcore.numerics import Window
from lpcore.quantization import NARROWEST_TABLE, Layer
from lpcore_ort.graphs import CONTRIB, attribute, constant, only_consumer, op, operand
from lpcore_ort.links import activations, clamp_after, interpolates, moves_values, why_no_kernel
from lpcore_ort.weights import Slot, slots

WEIGHTED = ("Conv", "ConvTranspose", "MatMul", "Gemm", "LSTM", "GRU")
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
QUANTIZED = re.compile("^Q(Linear|Gemm|Attention)|[qQ]uantize|Integer|NBits")
DECODING = ("Softmax", "Exp", "Shape")  # a layer after these reads a distribution or a size, and not features
UNSEEN = "it feeds only outputs that are not tensors, which no metric sees"


@frozen
class Operator:
    """A layer and its nodes, which are named so that they can be found in any copy of the graph."""

    layer: Layer
    slots: tuple[Slot, ...] = ()
    tail: str | None = None
    """A node that belongs to the layer: a MatMul's bias Add, or the Relu or Clip that a quantizer replaces."""


def bias_operand(node: ir.Node, tail: ir.Node | None) -> tuple[ir.Node, int] | None:
    """Where a layer's bias is, or would go."""
    if op(node) == "MatMul":
        return (tail, 1 if tail.inputs[0] is node.outputs[0] else 0) if tail else None
    return (node, 2) if op(node) in ("Conv", "Gemm") else None


def is_pointwise(node: ir.Node) -> bool:
    """Whether a node is a convolution that multiplies each position by one matrix."""
    weight = constant(operand(node, 1)) if op(node) == "Conv" else None
    steps = (*attribute(node, "strides", ()), attribute(node, "group", 1))
    return weight is not None and {*weight.shape[2:], *steps} == {1} and not any(attribute(node, "pads", ()))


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
        self._leading = self._leading_to_layers()
        for node in graph:
            self._follow(node)

    def _feeding_static_layers(self) -> set[ir.Value | None]:
        needed: set[ir.Value | None] = set()
        for node in reversed(self._graph):
            if node in self.operators and "static" in self.operators[node].layer.options:
                needed.add(node.inputs[0])
            elif needed.intersection(node.outputs):
                if not why_no_kernel(node):
                    needed.update(activations(node))
                elif moves_values(node) or op(node) in ("Relu", "Clip"):
                    needed.add(node.inputs[0])
        return needed

    def _leading_to_layers(self) -> set[ir.Value | None]:
        """The tensors that some layer still works on. The rest are the answer, or are only decoded into it."""
        leading: set[ir.Value | None] = set()
        for node in reversed(self._graph):
            if node in self.operators or (op(node) not in DECODING and leading.intersection(node.outputs)):
                leading.update(node.inputs)
        return leading

    def _follow(self, node: ir.Node) -> None:
        sources = activations(node)
        if moves_values(node) and node.inputs[0] in self._integer:
            self._integer |= dict.fromkeys(node.outputs, self._integer[sources[0]])
            return
        if op(node) == "Relu" and sources[0] in self._integer:
            self._integer[node.outputs[0]] = self._integer[sources[0]][0], str(node.outputs[0].name)
            return
        if (
            not why_no_kernel(node)
            and node.outputs[0] in self._needed
            and sources
            # A squeeze-and-excite's gate is small, and may as well come in float.
            and (any if op(node) == "Mul" else all)(s in self._integer for s in sources)
        ):
            tail = clamp_after(node)
            layer = Layer(name=str(node.name), kind=node.op_type, options=("static",))
            self.operators[node] = Operator(layer, tail=tail.name if tail else None)
        elif node not in self.operators or "static" not in self.operators[node].layer.options:
            return
        operator = self.operators[node]
        quantized = [self._integer[s][1] if s in self._integer else str(s.name) for s in sources]
        fed_by = dict(self._integer[source] for source in sources if source in self._integer)
        output = (clamp_after(node) or node).outputs[0]
        if interpolates(node):
            self._integer[node.outputs[0]] = operator.layer.name, quantized[0]
        # Products give floats, and a last pointwise convolution is written as one.
        elif op(node) not in ("Gemm", "MatMul") and (output in self._leading or not is_pointwise(node)):
            self._integer[output] = operator.layer.name, str(output.name)
            quantized.append(str(output.name))
        layer = evolve(operator.layer, quantized=tuple(quantized), fed_by=fed_by)
        if output not in self._leading:
            layer = evolve(layer, unclipped=layer.quantized[len(sources) :])
        self.operators[node] = evolve(operator, layer=layer)


def why_skipped(node: ir.Node) -> str | None:
    if QUANTIZED.search(node.op_type):
        return "it is quantized already"
    if node.domain == "ai.onnx.ml":
        return (
            None if node.op_type == "ZipMap" else "it is a classical ML operator, which has no integer form"
        )
    if (node.domain, node.op_type) == (CONTRIB, "Attention"):
        return "its weights stay fused, since MultiHeadAttention lacks its rotation, its mask or its cache"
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
    if moves_values(node) or op(node) in CHEAP:
        return None
    if op(node) in ("Relu", "Clip") or not (reason := why_no_kernel(node)):
        return "it has no weights, and does not lie between integer convolutions"
    return reason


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
