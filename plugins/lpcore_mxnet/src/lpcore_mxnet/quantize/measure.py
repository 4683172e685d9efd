"""What can be learnt only by running kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

import mxnet as mx
import numpy as np

from lpcore import Arrays
from lpcore.quantization import least_seconds
from lpcore_mxnet.engine import Executor, on_cpu
from lpcore_mxnet.graph import VARIABLE, Graph, Node, Tensor
from lpcore_mxnet.threads import use_threads

ROUNDS, CALLS = 3, 2
CONVERSIONS = ("_contrib_quantize_v2", "_contrib_dequantize")


def saturates(threads: int) -> bool:
    """Whether integer products overflow, as on x86 without VNNI, which sums pairs of them in 16 bits."""
    use_threads(threads)
    data, weight = np.full((1, 64, 4, 4), 255, np.uint8), np.full((16, 64, 1, 1), 127, np.int8)
    low, zero, high = (mx.nd.array([end], mx.cpu()) for end in (-1, 0, 1))
    sums, _, _ = mx.nd.contrib.quantized_conv(
        on_cpu(data), on_cpu(weight), zero, high, low, high, kernel=(1, 1), num_filter=16, no_bias=True
    )
    return bool((sums.asnumpy() != 255 * 127 * 64).any())


def _seconds(executor: Executor, inputs: Mapping[str, Any]) -> float:
    def run() -> None:
        for _ in range(CALLS):
            executor.start(inputs)
        mx.nd.waitall()

    return least_seconds(run, ROUNDS) / CALLS


def _part(graph: Graph, names: Sequence[str]) -> tuple[Graph, list[Tensor]]:
    """Some nodes as a graph of their own, and the tensors that it reads, after which its inputs are named."""
    inside = {name: graph.nodes[name] for name in names}
    read = dict.fromkeys(t for node in inside.values() for t in node.inputs if t.node not in inside)
    fed = [tensor for tensor in read if tensor.node not in graph.params]
    variables = {tensor: Tensor(str(tensor)) if tensor in fed else tensor for tensor in read}
    nodes = {variable.node: Node(variable.node, VARIABLE) for variable in variables.values()}
    for name, node in inside.items():
        inputs = tuple(variables.get(tensor, tensor) for tensor in node.inputs)
        nodes[name] = Node(name, node.op, inputs, node.attrs, node.subgraphs)
    return Graph(nodes, (Tensor(names[-1]),), graph.params).pruned(), fed


def profile(
    graph: Graph, layers: Mapping[str, Sequence[str]], inputs: Arrays, threads: int
) -> tuple[dict[str, float], float]:
    """Seconds for each layer, and for the whole graph.

    MXNet's profiler knows operators only by type, so each layer is timed alone, on its real inputs.
    """
    parts = {}
    for layer, names in layers.items():
        # Conversions are counted apart, as the cost of a handover.
        if own := [name for name in names if name in graph.nodes and graph.nodes[name].op not in CONVERSIONS]:
            parts[layer] = _part(graph, own)
    tensors = list(dict.fromkeys(tensor for _, fed in parts.values() for tensor in fed))
    arrays = {name: on_cpu(array) for name, array in inputs.items()}
    traced = Executor(graph.computing(tensors), threads).start(arrays)
    values = dict(zip(map(str, tensors), traced, strict=True))
    seconds = {layer: _seconds(Executor(part, threads), values) for layer, (part, _) in parts.items()}
    return seconds, max(_seconds(Executor(graph, threads), arrays), sum(seconds.values()))


def conversion_seconds(threads: int) -> float:
    use_threads(threads)
    values = mx.nd.ones((1, 64, 56, 56), mx.cpu())

    def round_trip() -> None:
        integers = mx.nd.contrib.quantize_v2(values, out_type="int8", min_calib_range=-1, max_calib_range=1)
        mx.nd.contrib.dequantize(*integers).wait_to_read()

    return least_seconds(round_trip, 10) / 2 / int(values.size)
