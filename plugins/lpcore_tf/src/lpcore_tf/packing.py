"""Weights that a float file stores in 16 bits or sparsely, and unpacks when it loads."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from attrs import evolve

from lpcore import Array
from lpcore_tf import flatbuffer
from lpcore_tf.flatbuffer import Graph, Node, Program, Tensor

HALF = np.finfo(np.float16)
UNPACKING_BYTES = 80  # about what a DEQUANTIZE and its result add to a file


def _unpacking(stored: Tensor) -> list[Node]:
    """The operators that make dense float32 of a constant, in order."""
    nodes = []
    if stored.rest.sparsity:
        nodes.append(Node("DENSIFY", (stored,), (stored := Tensor("", stored.dtype, stored.shape),)))
    if stored.dtype == "float16":
        nodes.append(Node("DEQUANTIZE", (stored,), (Tensor("", "float32", stored.shape),), 3))
    return nodes


def _values(stored: Tensor) -> Array:
    assert stored.data is not None
    if not stored.rest.sparsity:
        return stored.data.view(stored.dtype).reshape(stored.shape).astype(np.float32)
    nodes = _unpacking(stored)
    opened = Interpreter(
        model_content=flatbuffer.write(Program((Graph(tuple(nodes), (), nodes[-1].outputs),))),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    opened.allocate_tensors()
    opened.invoke()
    return np.asarray(opened.get_tensor(opened.get_output_details()[0]["index"]))


def unpacked(graph: Graph) -> Graph:
    """The graph with such weights as float32 constants, each of which remembers how it was stored."""
    origins: dict[Tensor | None, Tensor] = {}
    constants: dict[Tensor | None, Tensor] = {}
    for node in graph.nodes:
        if node.kind not in ("DENSIFY", "DEQUANTIZE") or node.outputs[0] in graph.outputs:
            continue
        stored, (result,) = origins.get(node.inputs[0], node.inputs[0]), node.outputs
        if stored and stored.data is not None and stored.dtype in ("float16", "float32"):
            origins[result] = stored
            if result.dtype == "float32":
                constants[result] = evolve(Tensor.constant(result.name, _values(stored)), stored=stored)
    nodes = [node for node in graph.nodes if constants.keys().isdisjoint(node.outputs)]
    read = {tensor for node in nodes for tensor in node.inputs}
    kept = (n for n in nodes if origins.keys().isdisjoint(n.outputs) or read.intersection(n.outputs))
    return evolve(
        graph, nodes=tuple(evolve(n, inputs=tuple(constants.get(t, t) for t in n.inputs)) for n in kept)
    )


def packed(graph: Graph) -> Graph:
    """The graph with those constants as they were stored, but for vectors that are smaller in float32."""
    nodes: list[Node] = []
    results: dict[Tensor | None, Tensor] = {}
    for node in graph.nodes:
        for tensor in filter(None, node.inputs):
            if tensor.stored and tensor not in results and _is_worth_packing(tensor):
                nodes += _unpacking(tensor.stored)
                results[tensor] = nodes[-1].outputs[0]
        nodes.append(evolve(node, inputs=tuple(results.get(tensor, tensor) for tensor in node.inputs)))
    return evolve(graph, nodes=tuple(nodes))


def stored_bytes(tensor: Tensor | None) -> int:
    """What a constant takes in its file, with the indices of a sparse one."""
    assert tensor is not None
    stored = tensor.stored or tensor
    assert stored.data is not None
    axes = stored.rest.sparsity.dimMetadata if stored.rest.sparsity else ()
    indices = (vector for axis in axes for vector in (axis.arraySegments, axis.arrayIndices) if vector)
    return stored.data.size + sum(np.asarray(vector.values).nbytes for vector in indices)


def _is_worth_packing(tensor: Tensor) -> bool:
    return tensor.floats is not None and tensor.floats.nbytes - stored_bytes(tensor) > UNPACKING_BYTES


def is_sparse(tensor: Tensor | None) -> bool:
    return bool(tensor and tensor.stored and tensor.stored.rest.sparsity)


def replacement(old: Tensor, values: Array) -> Tensor:
    """A float32 constant to take the place of `old`. It is rounded to 16 bits if that one was, and if it fits."""
    is_half = old.stored is not None and old.stored.dtype == "float16"
    if not is_half or np.abs(values).max() > HALF.max:
        return Tensor.constant(old.name, values.astype(np.float32))
    stored = Tensor.constant("", values.astype(np.float16))
    return evolve(Tensor.constant(old.name, _values(stored)), stored=stored)
