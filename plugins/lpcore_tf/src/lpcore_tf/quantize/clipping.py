"""Finds the part of a tensor's range that its readers can tell apart, so that no level is spent on the rest."""

import math

from lpcore_tf.flatbuffer import Graph, Tensor

# Beyond these bounds each activation is constant, or within a tenth of its int8 kernel's step of that.
VISIBLE = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "HARD_SWISH": (-3.0, math.inf),
    "LOGISTIC": (-8.0, 8.0),
    "TANH": (-4.0, 4.0),
}
EVERYTHING = (-math.inf, math.inf)


def visible_ranges(graph: Graph) -> dict[Tensor, tuple[float, float]]:
    """The bounds of each tensor that only such activations read."""
    found = dict.fromkeys(graph.outputs, EVERYTHING)
    for node in graph.nodes:
        low, high = VISIBLE.get(node.kind, EVERYTHING)
        for tensor in filter(None, node.inputs):
            known = found.get(tensor, (low, high))
            found[tensor] = min(low, known[0]), max(high, known[1])
    return {tensor: bounds for tensor, bounds in found.items() if bounds != EVERYTHING}
