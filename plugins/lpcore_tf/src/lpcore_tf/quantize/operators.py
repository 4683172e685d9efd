"""Finds the layers of a program, and says what can be done with each."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ai_edge_litert import schema_py_generated as schema
from attrs import evolve, frozen

from lpcore.numerics import Window
from lpcore.quantization import Layer
from lpcore_tf import packing
from lpcore_tf.flatbuffer import Graph, Node, Program, Tensor
from lpcore_tf.quantize import kernels
from lpcore_tf.quantize.kernels import PRODUCTS, floats, has_integer_weights, moved
from lpcore_tf.quantize.names import site_names
from lpcore_tf.quantize.weights import Slot, slots

# Bytes for each weight. An option is offered where it takes fewer than the file does.
STORED_WIDTHS = {"float16": 2, "weight-only": 1}
CHANNELS_FIRST = " with channels first"  # marks a traced tensor as a convolution's window wants it


@frozen
class Operator:
    layer: Layer
    node: Node
    slots: tuple[Slot, ...] = ()


class Held(NamedTuple):
    """How a tensor comes to be in integers."""

    layer: str | None
    """None for an input of the model."""
    tensor: Tensor
    """The one whose range sets the grid."""


def _window(node: Node, slot: Slot) -> Window:
    options, kernel = node.options, slot.shape[1:3]
    dilations = options.dilationHFactor, options.dilationWFactor
    spans = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    is_padded = options.padding == schema.Padding.SAME  # near enough for sampling patches
    pads = tuple((span // 2, span - span // 2) if is_padded else (0, 0) for span in spans)
    return Window(kernel, (options.strideH, options.strideW), dilations, pads)


def _called(program: Program, index: int) -> Iterator[int]:
    """A graph, and those that its loops and branches run."""
    yield index
    for node in program.graphs[index].nodes:
        for options in filter(None, (node.options, node.rest.builtinOptions2)):
            for name, value in vars(options).items():
                if name.endswith("SubgraphIndex"):
                    yield from _called(program, value)


def _is_product(node: Node) -> bool:
    """Whether it is a product with a constant weight, and a bias that is constant or absent."""
    if node.kind not in PRODUCTS or not slots(node):
        return False
    bias = node.operand(PRODUCTS[node.kind][1])
    return bias is None or bias.floats is not None


def _has_integer_kernel(node: Node) -> bool:
    if node.kind == "GATHER":
        return bool(slots(node))
    kinds = {*kernels.RESCALING, *kernels.FIXED, *kernels.JOINS}
    types = {tensor.dtype for tensor in floats((*node.inputs, *node.outputs))}
    return node.kind in kinds and types == {"float32"}


class Finder:
    def __init__(self, program: Program, main: int, *, integer_only: bool) -> None:
        graph, called = program.graphs[main], set(_called(program, main))
        self.operators: dict[Node, Operator] = {}
        self.skipped: dict[str, tuple[str, str]] = {}
        self.skipped_weights = 0
        produced = [*graph.inputs, *(tensor for node in graph.nodes for tensor in node.outputs)]
        self.keys: Mapping[Tensor, str] = {tensor: f"tensor {place}" for place, tensor in enumerate(produced)}
        """A name for each tensor of the main graph that can be traced. The file's own need not be distinct."""
        self._integer_only, self._answers, self._weights = integer_only, _answers(graph), dict[object, str]()
        nodes = (node for each in program.graphs for node in each.nodes)
        self._dequantized = {n.outputs[0] for n in nodes if n.kind == "DEQUANTIZE" and has_integer_weights(n)}
        self._needed = _feeding_products(graph)
        self._held = {tensor: Held(None, tensor) for tensor in graph.inputs if integer_only}
        names = site_names(program)
        for index, each in enumerate(program.graphs):
            for node in each.nodes:
                if index in called:
                    self._visit(node, names[node], is_main=index == main)
                elif slots(node):
                    self._skip(node, names[node], "it belongs to another signature")

    def _visit(self, node: Node, name: str, *, is_main: bool) -> None:
        source = moved(node)
        if source in self._held:
            self._held |= dict.fromkeys(floats(node.outputs), self._held[source])
            return
        layer, found = Layer(name=name, kind=node.kind, options=()), slots(node)
        if found:
            layer = self._weighted(layer, node, found, is_main=is_main)
        if is_main and self._can_be_static(node):
            layer = self._static(layer, node)
        if layer.options:
            self.operators[node] = Operator(layer, node, found)
        elif floats((*node.inputs, *node.outputs)) and source is None:
            self._skip(node, name, self._why_skipped(node, is_main=is_main))

    def _weighted(self, layer: Layer, node: Node, found: tuple[Slot, ...], *, is_main: bool) -> Layer:
        places = ((node.inputs[slot.index], slot.order, slot.groups) for slot in found)
        keys = tuple(self._weights.setdefault(place, f"weight {len(self._weights)}") for place in places)
        is_table = node.kind in ("GATHER", "EMBEDDING_LOOKUP")
        count = sum(math.prod(slot.shape) for slot in found)
        size = sum(packing.stored_bytes(node.inputs[slot.index]) for slot in found)
        stored = tuple(option for option, width in STORED_WIDTHS.items() if count * width < size)
        layer = evolve(layer, options=stored, weights=keys, is_table=is_table, symmetric_weights=True)
        if node.kind not in kernels.VERSIONS["dynamic"] or not _is_product(node):
            return layer
        layer = evolve(layer, options=(*stored, "dynamic"))
        source = node.inputs[0]
        if not is_main or source is None or source not in self.keys:
            return layer
        key = self.keys[source]
        if node.kind == "FULLY_CONNECTED":
            return evolve(layer, input=key, takes_bias=True)
        return evolve(layer, input=key + CHANNELS_FIRST, window=_window(node, found[0]), takes_bias=True)

    def _can_be_static(self, node: Node) -> bool:
        if _is_product(node):
            return node.inputs[PRODUCTS[node.kind][0]] in self.keys
        if not _has_integer_kernel(node):
            return False
        variables = [tensor for tensor in floats(node.inputs) if tensor.data is None]
        if self._integer_only:
            return all(tensor in self.keys for tensor in variables)
        if kernels.has_computed_divisor(node):
            return False
        # Integers pay only where they spare the layers on both sides a conversion.
        is_fed = bool(variables) and all(tensor in self._held for tensor in variables)
        return is_fed and node.outputs[0] in self._needed

    def _static(self, layer: Layer, node: Node) -> Layer:
        sources = [self._held.get(t, Held(None, t)) for t in floats(node.inputs) if t.data is None]
        output = node.outputs[0]
        self._held[output] = Held(layer.name, output)
        return evolve(
            layer,
            options=(*layer.options, "static"),
            quantized=tuple(self.keys[tensor] for tensor in (*(held.tensor for held in sources), output)),
            fed_by={held.layer: self.keys[held.tensor] for held in sources if held.layer},
            integer_bias=node.kind in PRODUCTS,
            rounds_answer=node.kind == "FULLY_CONNECTED" and output in self._answers,
        )

    def _why_skipped(self, node: Node, *, is_main: bool) -> str:
        if node.kind in PRODUCTS:
            return self._why_no_product(node)
        if node.kind == "DEQUANTIZE" and has_integer_weights(node):
            return "it unpacks weights that are quantized already"
        if node.kind == "CUSTOM":
            return "it is a custom operator"
        if other := {tensor.dtype for tensor in floats((*node.inputs, *node.outputs))} - {"float32"}:
            return f"it takes or gives {', '.join(sorted(other))}"
        if not _has_integer_kernel(node):
            return "LiteRT has no int8 kernel for it that lpcore uses"
        if not is_main:
            return "it runs inside a loop or a branch, where no range can be calibrated"
        if kernels.has_computed_divisor(node):
            return "its divisor could round to zero"
        return "it has no weights, and does not lie between integer layers"

    def _why_no_product(self, node: Node) -> str:
        weight = node.inputs[1]
        assert weight is not None
        if weight.quantization or weight in self._dequantized:
            return "its weights are quantized already"
        if weight.data is None:
            return "its weights are computed at run time"
        if weight.floats is None:
            return f"its weights are {'sparse' if weight.rest.sparsity else weight.dtype}"
        if weight.floats.size < 2:
            return "it has only one weight"
        if not slots(node):
            return "it has a weight that is not a number, or is beyond 1e30"
        return "its input is a constant" if _is_product(node) else "its bias is not a float32 constant"

    def _skip(self, node: Node, name: str, reason: str) -> None:
        self.skipped[name] = (node.custom_code.decode() if node.custom_code else node.kind, reason)
        held = (tensor.floats for tensor in floats(node.inputs))
        self.skipped_weights += sum(values.size for values in held if values is not None and values.ndim > 1)


def _feeding_products(graph: Graph) -> set[Tensor]:
    needed: set[Tensor] = set()
    for node in reversed(graph.nodes):
        passes_on = (moved(node) or _has_integer_kernel(node)) and needed.intersection(node.outputs)
        if passes_on or _is_product(node):
            needed.update(floats(node.inputs))
    return needed


def _answers(graph: Graph) -> set[Tensor]:
    """The outputs, and what only a softmax or the like separates from them."""
    found = set(graph.outputs)
    for node in reversed(graph.nodes):
        if found.intersection(node.outputs) and (moved(node) or node.kind in kernels.FIXED):
            found.update(floats(node.inputs))
    return found
