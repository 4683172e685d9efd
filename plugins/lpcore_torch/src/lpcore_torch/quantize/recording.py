"""Makes a graph return what passes through it, inside branches and loops too."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from lpcore import Array, Arrays
from lpcore_torch import graphs
from lpcore_torch.binding import as_array
from lpcore_torch.graphs import Builder, Graph, Value


class Recorder:
    def __init__(self, graph: Graph, element: Any) -> None:
        self._graph, start = graph, Builder(graph, next(iter(graph.nodes())))
        self._names, self._values = start.list([], torch.StringType.get()), start.list([], element)

    def add(self, build: Builder, name: str, value: Value) -> None:
        build("aten::append", self._names, name)
        build("aten::append", self._values, value)

    def runnable(self) -> Callable[..., dict[str, list[Any]]]:
        """A function that runs the graph and returns what was recorded.

        The graph's own output is kept, or the work that leads only there would be dropped.
        """
        for value in (self._names, self._values):
            self._graph.registerOutput(value)
        self._graph.makeMultiOutputIntoTuple()
        function = graphs.runnable(self._graph)

        def run(*arguments: Any) -> dict[str, list[Any]]:
            recorded = defaultdict(list)
            for name, value in zip(*function(*arguments)[1:], strict=True):
                recorded[name].append(value)
            return recorded

        return run


def tracer(graph: Graph, tensors: Mapping[str, Value]) -> Callable[..., Arrays]:
    """A function that runs the graph and returns those tensors.

    A tensor of a branch that is not taken is empty, and one in a loop has a sample for each turn.
    """
    aliases, following = graph.alias_db(), graphs.successors(graph)
    changing = {name for name, value in tensors.items() if aliases.has_writers(value)}
    recorder = Recorder(graph, torch.TensorType.get())
    for name, value in tensors.items():
        build = Builder(graph, following[value.node()])
        recorder.add(build, name, build("aten::clone", value) if name in changing else value)
    run = recorder.runnable()

    def trace(*arguments: Any) -> Arrays:
        with torch.jit.optimized_execution(False):
            recorded = run(*arguments)
        return {name: _joined([as_array(tensor) for tensor in recorded[name]]) for name in tensors}

    return trace


def _joined(arrays: list[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0]
    alike = [np.atleast_2d(array) for array in arrays if array.shape[1:] == arrays[0].shape[1:]]
    return np.concatenate(alike) if alike else np.zeros(0, np.float32)
