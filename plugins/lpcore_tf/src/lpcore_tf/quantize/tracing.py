"""Runs a program for tensors inside it, in memory, and times its parts."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from attrs import evolve

from lpcore import Array, Arrays, SpaceRequest
from lpcore_tf import driver, flatbuffer, lite
from lpcore_tf.flatbuffer import Graph, Node, Program, Signature, Tensor
from lpcore_tf.quantize import tensors
from lpcore_tf.session import quiet

TRACE = "trace"


def traced(program: Program, signature: Signature, wanted: Sequence[Tensor]) -> bytes:
    """The program with one signature, whose outputs are those tensors, named by their places."""
    graph, places = program.graphs[signature.graph], {str(place): place for place in range(len(wanted))}
    graph = evolve(graph, outputs=(*wanted, *(tensor for tensor in graph.outputs if tensor not in wanted)))
    signatures = {TRACE: evolve(signature, outputs=places or {"unused": 0})}
    return flatbuffer.write(evolve(program.with_graph(signature.graph, graph), signatures=signatures))


class Tracer:
    """Runs a program with the wanted tensors as its outputs.

    Asking LiteRT to preserve them all would switch XNNPACK off.
    """

    def __init__(
        self, program: Program, signature: Signature, wanted: Iterable[Tensor], threads: int
    ) -> None:
        self._wanted = tuple(dict.fromkeys(wanted))
        self._interpreter = lite.interpreter(traced(program, signature, self._wanted), threads)
        self._runner = self._interpreter.get_signature_runner(TRACE)
        self._inputs = self._runner.get_input_details()

    def __call__(self, inputs: Arrays) -> dict[Tensor, Array]:
        found = self._runner(
            **{name: driver.fed(inputs[name], details) for name, details in self._inputs.items()}
        )
        self._interpreter.reset_all_variables()
        return {tensor: found[str(place)] for place, tensor in enumerate(self._wanted)}


def operands(nodes: Sequence[Node]) -> list[Tensor]:
    """What the nodes take from the rest of their graph."""
    made = {tensor for node in nodes for tensor in node.outputs}
    taken = (tensor for node in nodes for tensor in node.inputs if tensor and tensor not in made)
    return [tensor for tensor in dict.fromkeys(taken) if tensor.data is None and not tensor.rest.isVariable]


def seconds_alone(
    layers: Iterable[Sequence[Node]], values: Mapping[Tensor, Array], request: SpaceRequest
) -> list[float]:
    """Times each layer as a model of its own, since LiteRT's Python interface has no profiler."""
    graphs = (Graph(tuple(nodes), tuple(operands(nodes)), nodes[-1].outputs) for nodes in layers)
    models = [(flatbuffer.write(Program((g,))), [values[tensor] for tensor in g.inputs]) for g in graphs]
    with quiet():
        return list(request.call(driver.least_seconds, models, request.threads))


def seconds_together(program: Program, signature: Signature, inputs: Arrays, request: SpaceRequest) -> float:
    with quiet():
        content = traced(program, signature, ())
        return float(request.call(driver.signature_seconds, content, request.threads, TRACE, inputs))


def conversion_seconds(request: SpaceRequest) -> float:
    """The seconds that one value takes from float to int8, or back."""
    values = np.ones((1, 56, 56, 64), np.float32)
    before, after = (Tensor("", "float32", values.shape) for _ in range(2))
    integers = tensors.integer_twin(before, tensors.parameters(0.1, 0), "")
    nodes = Node("QUANTIZE", (before,), (integers,)), tensors.dequantize(integers, after)
    return seconds_alone([nodes], {before: values}, request)[0] / 2 / values.size
