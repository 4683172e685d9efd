"""Finds the tensors that can shrink to a single position.

OpenVINO 2026.5 gives wrong results from an integer convolution that has one output position and a scale for each
channel after it. So such a tensor must have one scale, even if the data never makes it that small.
"""

import math
from typing import Any

from lpcore import Arrays
from lpcore_openvino import storage
from lpcore_openvino.graphs import key

Shapes = dict[int, list[int]]


def _inferred(graph: Any, shapes: Shapes) -> Any:
    """The graph for inputs of these shapes, or None if it does not take them."""
    try:
        (graph := graph.clone()).reshape(shapes)
    except RuntimeError:
        return None
    return graph


def _smallest(graph: Any, example: Arrays) -> Any:
    """The graph for the smallest inputs that it takes, by halving each free axis in all inputs at once."""
    stated = [port.get_partial_shape() for port in graph.inputs]
    shapes = {n: list(example[storage.name_of(port)].shape) for n, port in enumerate(graph.inputs)}
    smallest = _inferred(graph, shapes) or graph
    for axis in range(max(map(len, shapes.values()))):
        free = [
            n
            for n in shapes
            if axis < len(shapes[n]) and (stated[n].rank.is_dynamic or stated[n][axis].is_dynamic)
        ]
        for length in (
            2**power for power in range((min((shapes[n][axis] for n in free), default=1) - 1).bit_length())
        ):
            tried = shapes | {n: [*shapes[n][:axis], length, *shapes[n][axis + 1 :]] for n in free}
            if found := _inferred(graph, tried):
                shapes, smallest = tried, found
                break
    return smallest


def single_positions(graph: Any, example: Arrays) -> set[str]:
    """The keys of the images that have just one position, or may have, at some size that the graph takes."""
    shapes = {
        key(t): t.get_partial_shape() for node in _smallest(graph, example).get_ops() for t in node.outputs()
    }
    return {
        name
        for name, shape in shapes.items()
        if shape.rank.is_dynamic or math.prod(list(shape.get_min_shape())[2:]) <= 1
    }
