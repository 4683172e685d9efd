"""Finds the layers of a simplified graph, and says what can be done with each."""

from collections.abc import Iterator

import numpy as np
from attrs import evolve, frozen

from lpcore.numerics import Window
from lpcore.quantization import NARROWEST_TABLE, Layer
from lpcore_mxnet.graph import VARIABLE, Graph, Node, Tensor

WEIGHTED = ("Convolution", "FullyConnected", "Deconvolution", "Embedding")
STORED = ("float16", "weight-only")
CHEAP = (VARIABLE, "Flatten", "Reshape", "_copy", "Dropout", "expand_dims", "squeeze")
FLATTENED = "/flat"  # after a tensor's name: that tensor with one row for each sample


@frozen
class Operator:
    """A layer's node, and those after it that its kernel computes too."""

    layer: Layer
    node: Node
    addition: Node | None = None
    activation: Node | None = None
    is_depthwise: bool = False

    @property
    def members(self) -> list[Node]:
        return [node for node in (self.node, self.addition, self.activation) if node]

    @property
    def result(self) -> Tensor:
        return self.members[-1].result

    @property
    def addend(self) -> Tensor | None:
        operands = self.addition.inputs if self.addition else ()
        return next((tensor for tensor in operands if tensor != self.node.result), None)

    @property
    def ceiling(self) -> float:
        return float(self.activation.get("a_max", np.inf)) if self.activation else np.inf


def moves_integers(node: Node) -> bool:
    """Whether it has an integer kernel that needs no range of its own. A global mean is left its extra precision."""
    if node.op == "Pooling":
        is_plain = node.get("pooling_convention", "valid") in ("valid", "full") and not node.get(
            "global_pool"
        )
        return (
            is_plain and node.get("pool_type", "max") in ("max", "avg") and len(node.get("kernel", ())) == 2
        )
    return node.op == "Concat" and node.get("dim", 1) == 1


def _window(node: Node) -> Window:
    kernel = tuple(np.atleast_1d(node.get("kernel")).tolist())
    strides, dilations, pads = (
        tuple(np.broadcast_to(node.get(name, default), len(kernel)).tolist())
        for name, default in (("stride", 1), ("dilate", 1), ("pad", 0))
    )
    return Window(kernel, strides, dilations, tuple(zip(pads, pads, strict=True)))


def _is_rectifier(node: Node) -> bool:
    """Whether it is a ReLU or a leaky one. Only these commute with the output's scale, which oneDNN applies first."""
    return (node.op, node.get("act_type", "leaky")) in (("Activation", "relu"), ("LeakyReLU", "leaky"))


class Finder:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers = graph, graph.readers()
        self._claimed: set[str] = set()
        # Backwards, so that of two convolutions that are added, the later one takes the addition.
        found = [
            self._operator(node) for node in reversed(list(graph.nodes.values())) if self._is_layer(node)
        ]
        by_end = {operator.result.node: operator for operator in found}
        self._convolutions = {o.result: o for o in found if o.node.op == "Convolution"}
        self.carried = self._carried()
        """The poolings and concatenations that lie between convolutions, and may pass integers on."""
        self.operators = {
            by_end[name].node.name: self._linked(by_end[name]) for name in graph.nodes if name in by_end
        }
        others = [node for name, node in graph.nodes.items() if name not in self._claimed | self.carried]
        self.skipped = {node.name: (node.op, self._why(node)) for node in others if node.op not in CHEAP}
        held = {tensor.node for node in others for tensor in node.inputs if tensor.node in graph.params}
        self.skipped_weights = sum(graph.params[name].size for name in held)

    def signed(self, saturates: bool) -> set[Tensor]:
        """The tensors that must be int8, even if they are never negative."""
        signed: set[Tensor] = set()
        for operator in self._convolutions.values():
            if operator.addend:  # the sum is made in place, so its type is the addend's
                signed |= {operator.addend, operator.result}
            if saturates and not operator.is_depthwise:
                signed.add(operator.node.inputs[0])
        for name in reversed(list(self._graph.nodes)):
            if name in self.carried and Tensor(name) in signed:
                signed.update(self._graph.nodes[name].inputs)
        return signed

    def _is_layer(self, node: Node) -> bool:
        if node.op not in WEIGHTED or not str(node.get("layout", "NC")).startswith("NC"):
            return False
        held = [self._graph.params.get(tensor.node) for tensor in node.inputs[1:]]
        is_narrow = node.op == "Embedding" and node.get("output_dim") < NARROWEST_TABLE
        return not is_narrow and all(
            array is not None and array.dtype == np.float32 and np.isfinite(array).all() for array in held
        )

    def _why(self, node: Node) -> str:
        if node.op in WEIGHTED:
            return "its weights are not finite float32 parameters, or are a very narrow table"
        if moves_integers(node) or node.op == "elemwise_add":
            return "it has no weights, and does not lie between integer convolutions"
        return "it has no fast integer kernel"

    def _only_reader(self, node: Node) -> Node | None:
        readers = self._readers[node.result]
        return readers[0] if len(readers) == 1 else None

    def _operator(self, node: Node) -> Operator:
        weight = node.inputs[1].node
        groups = node.get("num_group", 1) if node.op == "Convolution" else 1
        layer = Layer(name=node.name, kind=node.op, options=STORED, weights=(f"{groups}:{weight}",))
        integer = evolve(layer, options=(*STORED, "static"), takes_bias=True, channel_zero_points=False)
        after, addition, activation = self._only_reader(node), None, None
        if node.op == "Convolution":
            layer = evolve(integer, input=str(node.inputs[0]), window=_window(node), integer_bias=True)
            if after and after.op == "elemwise_add" and after.name not in self._claimed:
                addition, after = after, self._only_reader(after)
            is_clip = after and after.op == "clip" and after.get("a_min") == 0 < after.get("a_max")
            activation = after if after and (_is_rectifier(after) or (is_clip and not addition)) else None
        elif node.op == "FullyConnected":
            rows = str(node.inputs[0]) + FLATTENED * bool(node.get("flatten", True))
            layer = evolve(integer, input=rows, quantized=(rows,), can_smooth=True)
            activation = after if after and after.op == "Activation" and _is_rectifier(after) else None
        elif node.op == "Embedding":
            layer = evolve(layer, is_table=True)
        is_depthwise = groups > 1 and self._graph.params[weight].shape[:2] == (groups, 1)
        if groups > 1 and not is_depthwise:  # for which MXNet's integer operator gives wrong results
            layer = evolve(layer, options=STORED)
        operator = Operator(layer, node, addition, activation, is_depthwise)
        self._claimed.update(member.name for member in operator.members)
        return operator

    def _carried(self) -> set[str]:
        fed, movers = set(self._convolutions), [n for n in self._graph.nodes.values() if moves_integers(n)]
        for node in movers:
            if fed.issuperset(node.inputs):
                fed.add(node.result)
        wanted = {t for o in self._convolutions.values() for t in (o.node.inputs[0], o.addend)}
        for node in reversed(movers):
            # The largest of some integers is exact, and quicker to find, whoever reads it.
            if node.op == "Pooling" and node.get("pool_type", "max") == "max":
                wanted.add(node.result)
            if node.result in wanted:
                wanted.update(node.inputs)
        return {node.name for node in movers if node.result in fed & wanted}

    def _makers(self, tensor: Tensor) -> Iterator[Operator]:
        pending, seen = [tensor], set()
        while pending:
            if (current := pending.pop()) in self._convolutions:
                yield self._convolutions[current]
            elif current.node in self.carried and current not in seen:
                seen.add(current)
                pending += self._graph.nodes[current.node].inputs

    def _linked(self, operator: Operator) -> Operator:
        if operator.node.op != "Convolution":
            return operator
        output, reader = operator.result, self._only_reader(operator.members[-1])
        if reader and reader.op == "Concat" and reader.name in self.carried and operator.ceiling == np.inf:
            output = reader.result  # on one grid, the parts need no second rounding
        read = [tensor for tensor in (operator.node.inputs[0], operator.addend) if tensor]
        fed_by = {maker.node.name: str(maker.result) for tensor in read for maker in self._makers(tensor)}
        quantized = tuple(map(str, (*read, output)))
        return evolve(operator, layer=evolve(operator.layer, quantized=quantized, fed_by=fed_by))
