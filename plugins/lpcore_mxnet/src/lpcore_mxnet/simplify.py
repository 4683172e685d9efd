"""Rewrites of a float graph that leave its outputs as they are."""

import numpy as np
from attrs import evolve

from lpcore_mxnet.graph import VARIABLE, Builder, Graph, Node, Tensor, parse

FUSED = ("_sg_mkldnn_conv", "_sg_mkldnn_fully_connected")
NORM_WITH_RELU = "_contrib_BatchNormWithReLU"
REGRESSIONS = {
    "LinearRegressionOutput": "_copy",
    "MAERegressionOutput": "_copy",
    "SVMOutput": "_copy",
    "LogisticRegressionOutput": "sigmoid",
}
NORM_EPSILON = 1e-3


def simplified(graph: Graph) -> Graph:
    """Plain operators, with batch norms folded into the layers before them."""
    return _folded(_canonical(_unfused(graph)))


def without_losses(graph: Graph) -> Graph:
    """The graph with plain outputs in place of its losses.

    A model from training ends in a loss, which demands a label that inference never reads.
    """
    new = Builder(graph)
    for node in graph.nodes.values():
        if node.op in REGRESSIONS:
            new.keep(Node(node.name, REGRESSIONS[node.op], node.inputs[:1]))
        elif node.op != "SoftmaxOutput":
            new.keep(node)
        elif node.get("multi_output") or node.get("preserve_shape"):
            axis = "1" if node.get("multi_output") else "-1"
            new.keep(Node(node.name, "softmax", node.inputs[:1], {"axis": axis}))
        else:
            rows = new.add(f"{node.name}_rows", "Flatten", node.inputs[0])
            shares = new.add(f"{node.name}_shares", "softmax", rows, axis=-1)
            new.keep(Node(node.name, "reshape_like", (shares, node.inputs[0])))
    return new.finished()


def _unfused(graph: Graph) -> Graph:
    outer = {n for n, node in graph.nodes.items() if node.op in FUSED and not node.get("quantized")}
    # The operators inside get their own names back, which those around them may have borrowed.
    new = Builder(evolve(graph, nodes={n: node for n, node in graph.nodes.items() if n not in outer}))
    for node in graph.nodes.values():
        if node.name in outer:
            new.replaced[node.result] = _inline(node, new)
        elif node.op == NORM_WITH_RELU:
            new.keep(evolve(node, op="BatchNorm"))
            new.replaced[node.result] = new.add(f"{node.name}_relu", "relu", node.result)
        else:
            new.keep(node)
    return new.finished()


def _inline(node: Node, new: Builder) -> Tensor:
    inner = parse(node.subgraphs[0], {})
    tensors = dict(zip(map(Tensor, inner.free_variables), map(new.current, node.inputs), strict=True))
    for part in (part for part in inner.nodes.values() if part.op != VARIABLE):
        tensors[part.result] = new.put(evolve(part, inputs=tuple(tensors[t] for t in part.inputs)))
    return tensors[inner.heads[0]]


def _canonical(graph: Graph) -> Graph:
    new = Builder(graph)
    for node in graph.nodes.values():
        is_idle = node.op in ("_copy", "BlockGrad") or (node.op == "Dropout" and node.get("mode") != "always")
        if is_idle and node.result not in graph.heads:
            new.replaced[node.result] = new.current(node.inputs[0])
        elif node.op == "relu":
            new.keep(evolve(node, op="Activation", attrs={"act_type": "relu"}))
        elif node.op == "BatchNorm" and node.get("fix_gamma", True) and node.inputs[1].node in graph.params:
            ones = new.constant(f"{node.name}_ones", np.ones_like(graph.params[node.inputs[1].node]))
            inputs = (node.inputs[0], ones, *node.inputs[2:])
            new.keep(evolve(node, inputs=inputs, attrs={**node.attrs, "fix_gamma": "False"}))
        else:
            new.keep(node)
    return new.finished()


def _folded(graph: Graph) -> Graph:
    new, readers = Builder(graph), graph.readers()
    for node in graph.nodes.values():
        if node.result in new.replaced:
            continue
        norm, *others = readers[node.result] or [None]
        if norm is None or others or not _can_fold(node, norm, graph):
            new.keep(node)
            continue
        weight, *bias = (graph.params[tensor.node] for tensor in node.inputs[1:])
        gamma, beta, mean, variance = (graph.params[t.node].astype(np.float64) for t in norm.inputs[1:])
        gain = gamma / np.sqrt(variance + norm.get("eps", NORM_EPSILON))
        folded = {
            "weight": weight * gain.reshape(-1, *[1] * (weight.ndim - 1)),
            "bias": beta + gain * (sum(bias) - mean),
        }
        held = (new.constant(f"{node.name}_{role}", a.astype(np.float32)) for role, a in folded.items())
        new.keep(evolve(node, inputs=(node.inputs[0], *held), attrs={**node.attrs, "no_bias": "False"}))
        new.replaced[norm.result] = node.result
    return new.finished()


def _can_fold(layer: Node, norm: Node, graph: Graph) -> bool:
    if norm.op != "BatchNorm" or norm.get("axis", 1) != 1 or norm.get("output_mean_var"):
        return False
    has_channels_first = layer.op == "Convolution" or (
        layer.op == "FullyConnected" and layer.get("flatten", True)
    )
    held = (graph.params.get(tensor.node) for tensor in (*layer.inputs[1:], *norm.inputs[1:]))
    return has_channels_first and all(array is not None and array.dtype == np.float32 for array in held)
