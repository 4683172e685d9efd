"""Brings a graph to the form that the rest of the backend reads.

OpenVINO's own passes fold constants, batch norms and scales, and give each activation one spelling. Every node then
has a name of its own that is the same in each process, and a layer keeps the name that it had.
"""

from typing import Any

from openvino import _offline_transformations as offline

from lpcore_openvino.graphs import kind, name_nodes
from lpcore_openvino.layers import WEIGHTED

NOTE = "lpcore_name"  # passes hand a node's notes on to whatever replaces it, and not its name
NO_BIAS = "/WithoutBiases"  # which the ONNX reader adds to the name of a convolution


def cleaned(original: Any, *, folds: bool) -> Any:
    graph = original.clone()
    names = {node.friendly_name for node in graph.get_ops()}
    for node in (node for node in graph.get_ops() if kind(node) in WEIGHTED):
        node.get_rt_info()[NOTE] = node.friendly_name.removesuffix(NO_BIAS)
    if folds:
        offline.apply_moc_transformations(graph, False)
        offline.apply_fused_names_cleanup(graph)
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
