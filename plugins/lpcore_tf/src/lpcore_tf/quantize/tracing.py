"""Runs a program for tensors inside it, in memory, and times its parts."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from attrs import evolve

from lpcore import Array, Arrays
from lpcore.quantization import least_seconds
from lpcore_tf import flatbuffer, lite
from lpcore_tf.flatbuffer import Graph, Node, Program, Signature, Tensor
from lpcore_tf.quantize import tensors


class Tracer:
    """The tensors become outputs. Asking LiteRT to preserve them all would switch XNNPACK off."""

    def __init__(
        self, program: Program, signature: Signature, wanted: Iterable[Tensor], threads: int
    ) -> None:
        graph, self._wanted = program.graphs[signature.graph], tuple(dict.fromkeys(wanted))
        self._inputs = {name: graph.inputs[place] for name, place in signature.inputs.items()}
        places = {str(place): place for place in range(len(self._wanted))}
        traced = evolve(graph, outputs=(*self._wanted, *(t for t in graph.outputs if t not in self._wanted)))
        signatures = {"trace": evolve(signature, outputs=places or {"unused": 0})}
        content = flatbuffer.write(evolve(program.with_graph(signature.graph, traced), signatures=signatures))
        self._interpreter = lite.interpreter(content, threads)
        self._runner = self._interpreter.get_signature_runner("trace")

    def __call__(self, inputs: Arrays) -> dict[Tensor, Array]:
        found = self._runner(**{name: _fed(inputs[name], tensor) for name, tensor in self._inputs.items()})
        self._interpreter.reset_all_variables()
        return {tensor: found[str(place)] for place, tensor in enumerate(self._wanted)}


def _fed(array: Array, tensor: Tensor) -> Array:
    if array.dtype.kind != "f":
        return array
    if not tensor.quantization:
        return array.astype(tensor.dtype, copy=False)
    return np.asarray(tensors.grid_of(tensor.quantization).quantize(array), np.int8)


def operands(nodes: Sequence[Node]) -> list[Tensor]:
    """What the nodes take from the rest of their graph."""
    made = {tensor for node in nodes for tensor in node.outputs}
    taken = (tensor for node in nodes for tensor in node.inputs if tensor and tensor not in made)
    return [tensor for tensor in dict.fromkeys(taken) if tensor.data is None and not tensor.rest.isVariable]


def seconds_alone(nodes: Sequence[Node], values: Mapping[Tensor, Array], threads: int) -> float:
    """As a model of their own, since LiteRT's Python interface has no profiler."""
    graph = Graph(tuple(nodes), tuple(operands(nodes)), nodes[-1].outputs)
    opened = lite.interpreter(flatbuffer.write(Program((graph,))), threads)
    indices = (details["index"] for details in opened.get_input_details())
    lite.invoke(opened, {index: values[tensor] for index, tensor in zip(indices, graph.inputs, strict=True)})
    return least_seconds(opened.invoke)


def conversion_seconds(threads: int) -> float:
    """For one value, in one direction."""
    values = np.ones((1, 56, 56, 64), np.float32)
    before, after = (Tensor("", "float32", values.shape) for _ in range(2))
    integers = tensors.integer_twin(before, tensors.parameters(0.1, 0), "")
    nodes = Node("QUANTIZE", (before,), (integers,)), tensors.dequantize(integers, after)
    return seconds_alone(nodes, {before: values}, threads) / 2 / values.size
