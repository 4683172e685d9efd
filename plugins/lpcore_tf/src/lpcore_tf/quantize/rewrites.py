"""Replaces float operators by equal ones that have better int8 kernels, or any at all."""

from collections import Counter

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from attrs import evolve

from lpcore_tf.flatbuffer import Graph, Node, Tensor, renamed
from lpcore_tf.mediapipe import with_builtin_operators
from lpcore_tf.quantize.kernels import floats


def _is_global(pool: Node, source: Tensor) -> bool:
    options = pool.options
    covers = source.stated_shape[1:3] == (options.filterHeight, options.filterWidth)
    return covers and options.padding == schema.Padding.VALID and not options.fusedActivationFunction


def _rewritten(node: Node) -> Node:
    source = node.operand(0)
    if source is None or source.dtype != "float32":
        return node
    if node.kind == "AVERAGE_POOL_2D" and _is_global(node, source):
        # An int8 pool must keep its input's grid, which is far too coarse for averages. A mean need not.
        axes = Tensor.constant("", np.array([1, 2], np.int32))
        return Node("MEAN", (source, axes), node.outputs).with_options(schema.ReducerOptionsT(keepDims=True))
    if node.kind in ("SQUARE", "NEG"):
        factor = source if node.kind == "SQUARE" else Tensor.constant("", np.array(-1, np.float32))
        return Node("MUL", (source, factor), node.outputs).with_options(schema.MulOptionsT())
    return node


def rewritten(graph: Graph) -> Graph:
    return evolve(graph, nodes=tuple(map(_rewritten, with_builtin_operators(graph).nodes)))


def without_end_casts(graph: Graph) -> Graph:
    """The graph with float32 inputs and outputs where it only casts them from or to another float type."""
    readers = Counter(tensor for node in graph.nodes for tensor in node.inputs)
    inner: dict[Tensor, Tensor] = {}
    casts = set()
    for node in graph.nodes:
        if node.kind == "CAST" and len(ends := floats((*node.inputs, *node.outputs))) == 2:
            source, result = ends
            if source in graph.inputs and readers[source] == 1 and result.dtype == "float32":
                inner[source] = result
                casts.add(node)
            elif result in graph.outputs and not readers[result] and source.dtype == "float32":
                inner[result] = source
                casts.add(node)
    inputs, outputs = (tuple(inner.get(t, t) for t in side) for side in (graph.inputs, graph.outputs))
    nodes = tuple(node for node in graph.nodes if node not in casts)
    return renamed(Graph(nodes, inputs, outputs, graph.name), {new: old.name for old, new in inner.items()})
