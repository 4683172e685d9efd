"""Brings a graph to the form that the rest of the backend reads.

OpenVINO's own passes fold constants, batch norms and scales, and give each activation one spelling. Every node then
has a name of its own that is the same in each process, and a layer keeps the name that it had.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from openvino import _offline_transformations as offline
from openvino import opset13 as ops

from lpcore_openvino.attention import is_attention, keep_keys_in_rows
from lpcore_openvino.graphs import is_float32, kind, name_nodes, stored
from lpcore_openvino.layers import WEIGHTED

NOTE = "lpcore_name"  # passes hand a node's notes on to whatever replaces it, and not its name
NO_BIAS = "/WithoutBiases"  # which the ONNX reader adds to the name of a convolution


def _untranspose_inputs(graph: Any) -> None:
    """Gives each product with weights an input whose channels come last."""
    for node in graph.get_ordered_ops():
        if kind(node) == "MatMul" and node.get_transpose_a() and stored(node.input_value(1)):
            rank = node.input_value(0).get_partial_shape().rank
            if rank.is_static and (last := rank.get_length() - 1):
                swapped = ops.transpose(node.input_value(0), [*range(last - 1), last, last - 1])
                node.input(0).replace_source_output(swapped.output(0))
                node.set_attribute("transpose_a", False)
    graph.validate_nodes_and_infer_types()


def _share_equal_weights(graph: Any) -> None:
    """Joins the copies that the passes make of a shared weight, so that it is rounded and stored once."""
    seen: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for node in graph.get_ordered_ops():
        if kind(node) == "Constant" and is_float32(node.output(0)) and node.data.ndim == 2:
            alike = seen[node.data.shape, node.data[:1].tobytes()]
            if (
                first := next((other for other in alike if np.array_equal(other.data, node.data)), None)
            ) is None:
                alike.append(node)
                continue
            for port in node.output(0).get_target_inputs():
                port.replace_source_output(first.output(0))


def cleaned(original: Any, *, folds: bool) -> Any:
    graph = original.clone()
    names = {node.friendly_name for node in graph.get_ops()}
    for node in (node for node in graph.get_ops() if kind(node) in WEIGHTED):
        node.get_rt_info()[NOTE] = node.friendly_name.removesuffix(NO_BIAS)
    if folds:
        offline.apply_moc_transformations(graph, False)
        offline.apply_fused_names_cleanup(graph)
    for node in filter(is_attention, graph.get_ordered_ops()):
        keep_keys_in_rows(node)
    _untranspose_inputs(graph)
    _share_equal_weights(graph)
    layers: dict[str, Any] = {}
    for node in graph.get_ordered_ops():
        if NOTE in (notes := node.get_rt_info()):
            if kind(node) in WEIGHTED:
                layers.setdefault(notes[NOTE].astype(str), node)
            del notes[NOTE]
    name_nodes(graph, names - layers.keys(), "clean")
    for name, node in layers.items():
        node.friendly_name = name
    return graph
