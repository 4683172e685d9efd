"""Runs graphs in MXNet."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import mxnet as mx

from lpcore import Array, Arrays
from lpcore_mxnet.graph import Graph
from lpcore_mxnet.threads import use_threads

# Without these, fused operators pack their weights on each call.
STATIC = {"static_alloc": True, "static_shape": True}
REPACKING = ("Convolution", "Deconvolution", "FullyConnected")


class RunError(RuntimeError):
    pass


def cause(error: BaseException) -> str:
    """An error's message, without the stack trace of MXNet's C++ code."""
    lines = [line.strip() for line in str(error).split("Stack trace:")[0].splitlines()]
    told = " ".join(line for line in lines if line and not line.startswith(("Traceback", "File ", "[bt]")))
    return re.sub(r"MXNetError: |\[[\d:]+\] \S+:\d+: ", "", told)[:400]


@contextmanager
def _briefly() -> Iterator[None]:
    try:
        yield
    except mx.MXNetError as error:
        raise RunError(cause(error)) from error


def symbol_of(graph: Graph) -> Any:
    return mx.sym.load_json(json.dumps(graph.to_dict()))


def on_cpu(array: Array) -> Any:
    return mx.nd.array(array, mx.cpu(), array.dtype)


def _check_reshapes(graph: Graph, inputs: Mapping[str, Any]) -> None:
    """Refuses inputs that a Reshape does not fit.

    With oneDNN, a reshape to another size, as of a model with a fixed batch, writes past its buffer.
    """
    reshapes = [node for node in graph.nodes.values() if node.op == "Reshape"]
    if not reshapes:
        return
    part = graph.computing(tensor for node in reshapes for tensor in (node.inputs[0], node.result))
    _, shapes, _ = symbol_of(part).infer_shape_partial(**{n: inputs[n].shape for n in part.free_variables})
    for node, before, after in zip(reshapes, shapes[::2], shapes[1::2], strict=True):
        if before and after and min(*before, *after) > 0 and math.prod(before) != math.prod(after):
            raise RunError(f"{node.name} cannot reshape {list(before)} to {list(after)}.")


class Executor:
    """Runs a graph as a hybridized Gluon block does."""

    def __init__(self, graph: Graph, threads: int) -> None:
        self._graph, self._symbol, self._threads = graph, symbol_of(graph), threads
        self._names = self._symbol.list_inputs()
        self._graph_inputs = graph.free_variables
        self._shapes: object = None
        self._params: dict[str, Any] = {}
        self._operator: Any = None

    def start(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Starts a run on NDArrays, and returns the NDArrays that the engine has yet to fill."""
        use_threads(self._threads)
        shapes = [(inputs[name].shape, inputs[name].dtype) for name in self._graph_inputs]
        if shapes != self._shapes:
            _check_reshapes(self._graph, inputs)
            self._prepare()
            self._shapes = shapes
        outputs = self._operator(*(self._params[n] if n in self._params else inputs[n] for n in self._names))
        return outputs if isinstance(outputs, list) else [outputs]

    def _prepare(self) -> None:
        """Makes the operator for a new shape.

        Kernels serve one shape, and unfused layers repack their weights in place for it.
        """
        mx.nd.waitall()
        if not self._params or any(node.op in REPACKING for node in self._graph.nodes.values()):
            self._params = {name: on_cpu(array) for name, array in self._graph.params.items()}
        places = {
            "data_indices": [place for place, name in enumerate(self._names) if name not in self._params],
            "param_indices": [place for place, name in enumerate(self._names) if name in self._params],
        }
        self._operator = mx.nd.CachedOp(self._symbol, list((STATIC | places).items()))

    def run(self, inputs: Arrays) -> list[Array]:
        with _briefly():
            fed = {name: on_cpu(array) for name, array in inputs.items() if name in self._graph_inputs}
            return [output.asnumpy() for output in self.start(fed)]
