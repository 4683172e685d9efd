"""Finds the tensors whose channels can be rescaled by changing only the layers around them, and rescales them."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from attrs import evolve, frozen

from lpcore import Array
from lpcore.quantization import ChannelGroup
from lpcore_tf import packing
from lpcore_tf.flatbuffer import Graph, Node, Tensor
from lpcore_tf.quantize.operators import CHANNELS_FIRST, Finder

# These treat each channel apart, and commute with a positive factor.
PASSING = ("RELU", "LEAKY_RELU", "MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD", "MEAN", "ADD")
LINEAR = (schema.ActivationFunctionType.NONE, schema.ActivationFunctionType.RELU)


@frozen
class Region:
    group: ChannelGroup
    producers: tuple[Node, ...]
    consumers: tuple[Node, ...]


def _commutes(node: Node) -> bool:
    return getattr(node.options, "fusedActivationFunction", LINEAR[0]) in LINEAR


def _passes(node: Node) -> bool:
    if node.kind not in PASSING or not _commutes(node):
        return False
    operands = [tensor for tensor in node.inputs if tensor]
    if node.kind == "ADD":
        return all(t.data is None and t.shape[-1:] == node.outputs[0].shape[-1:] for t in operands)
    if node.kind in ("PAD", "MEAN"):
        if operands[1].data is None:
            return False
        values = operands[1].data.view(operands[1].dtype)
        return not values[-2:].any() if node.kind == "PAD" else set(values.tolist()) == {1, 2}
    return True


class _Walker:
    def __init__(self, graph: Graph, found: Finder) -> None:
        self._found, self._ends = found, {*graph.inputs, *graph.outputs}
        self._producers = {tensor: node for node in graph.nodes for tensor in node.outputs}
        self._readers: dict[Tensor | None, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for tensor in node.inputs:
                self._readers[tensor].append(node)

    def _is_layer(self, node: Node) -> bool:
        """Whether it is a layer whose weight is dense and its own, and whose input is traced."""
        operator, weight = self._found.operators.get(node), node.operand(1)
        is_free = len(self._readers[weight]) == 1 and not packing.is_sparse(weight)
        return bool(operator and operator.layer.input and is_free)

    def spread(self, start: Tensor) -> list[Tensor]:
        members = [start]
        for tensor in members:
            for node in filter(None, (self._producers.get(tensor), *self._readers[tensor])):
                if _passes(node):
                    ends = (t for t in (*node.inputs, *node.outputs) if t and t.dtype == "float32")
                    members += (t for t in dict.fromkeys(ends) if t not in members)
        return members

    def region(self, members: list[Tensor]) -> Region | None:
        if self._ends.intersection(members) or not all(tensor in self._producers for tensor in members):
            return None
        producers = [self._producers[t] for t in members if not _passes(self._producers[t])]
        consumers = [n for t in members for n in self._readers[t] if not _passes(n) and n.kind != "SHAPE"]
        if not consumers or not all(map(self._is_layer, (*producers, *consumers))):
            return None
        operators = [self._found.operators[node] for node in consumers]
        widths = {o.slots[0].shape[1] for o in operators if o.node.kind == "FULLY_CONNECTED"}
        if not all(map(_commutes, producers)) or widths - {members[0].shape[-1]}:
            return None
        keys, read = self._found.keys, {node.inputs[0] for node in consumers}
        rounded = (t for t in members if t not in read and self._producers[t] in self._found.operators)
        others = tuple(keys[tensor] + CHANNELS_FIRST for tensor in rounded)
        group = ChannelGroup(keys[members[0]], tuple(operator.layer.name for operator in operators), others)
        return Region(group, tuple(producers), tuple(consumers))


def find_regions(graph: Graph, found: Finder) -> list[Region]:
    walker, seen, regions = _Walker(graph, found), set[Tensor](), []
    for node in graph.nodes:
        if node.kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED") and node.outputs[0] not in seen:
            seen.update(members := walker.spread(node.outputs[0]))
            regions.append(walker.region(members))
    return [region for region in regions if region]


def rescaled(graph: Graph, found: Finder, scales: Mapping[Region, Array]) -> Graph:
    """The graph with the channels of each region divided by its scales."""
    inputs = {node: each for region, each in scales.items() for node in region.consumers}
    outputs = {node: each for region, each in scales.items() for node in region.producers}

    def changed(node: Node) -> Node:
        if node not in inputs and node not in outputs:
            return node
        (slot,), weight, bias = found.operators[node].slots, node.inputs[1], node.operand(2)
        assert weight is not None
        matrix, changes = slot.to_matrix(np.asarray(weight.floats)), {}
        if node in inputs:
            factors = inputs[node].reshape(slot.groups, 1, -1)
            matrix = matrix * factors.repeat(matrix.shape[2] // factors.shape[2], axis=2)
        if node in outputs:
            matrix = matrix / outputs[node].reshape(slot.groups, -1, 1)
            if bias:
                changes[2] = packing.replacement(bias, np.asarray(bias.floats) / outputs[node])
        return node.with_inputs(changes | {1: packing.replacement(weight, slot.from_matrix(matrix))})

    return evolve(graph, nodes=tuple(map(changed, graph.nodes)))
