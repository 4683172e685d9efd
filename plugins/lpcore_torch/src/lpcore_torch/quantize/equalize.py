"""Finds channels that can be rescaled without changing the model's outputs, and rescales them.

Only those that a depthwise convolution reads are offered. Before other layers, that did not lower the error.
"""

from collections import Counter
from collections.abc import Mapping

import torch
from attrs import frozen

from lpcore import Array
from lpcore.quantization import ChannelGroup, Layer
from lpcore_torch import graphs
from lpcore_torch.graphs import Builder, Graph, Node, Value, constant
from lpcore_torch.quantize import operators
from lpcore_torch.quantize.operators import is_depthwise

# f(s·x) = s·f(x) for each channel, when s > 0.
PROPORTIONAL = ("relu", "leaky_relu", "prelu", "contiguous")
SPATIAL = ("max_pool", "avg_pool", "adaptive_avg_pool", "upsample_", "reflection_pad", "replication_pad")


@frozen
class Region:
    group: ChannelGroup
    producers: tuple[Node, ...]
    consumers: tuple[Node, ...]


def unshare_biases(graph: Graph) -> None:
    """Gives each convolution a bias of its own, since TorchScript stores equal constants once."""
    for node in list(graphs.all_nodes(graph)):
        is_shared = node.kind() in operators.CONVOLUTIONS and len(node.inputsAt(2).uses()) > 1
        if is_shared and (bias := constant(node.inputsAt(2))) is not None:
            node.replaceInput(2, Builder(graph, node).value(bias))


def _carried(node: Node, rank: int) -> list[Value]:
    """The operands whose channels reach the operator's output in proportion."""
    kind, given = node.kind().removeprefix("aten::"), list(node.inputs())
    if kind == "add":
        return given[:2]
    if kind in ("pad", "constant_pad_nd"):
        pads, fill = constant(given[1]), given[-1]
        passes = pads and len(pads) <= 2 * (rank - 2) and graphs.is_constant(fill) and not constant(fill)
    elif kind.startswith(SPATIAL):
        passes = node.outputsSize() == 1 and kind.endswith(f"{rank - 2}d")
    else:
        passes = kind in PROPORTIONAL
    return given[:1] if passes else []


def _connected(start: Value, rank: int) -> tuple[set[int], list[Node], list[Node]]:
    """The tensors that share the channels of `start`, the operators that make them, and those that read them."""
    tensors, seen, makers, readers = [start], {start.unique()}, [], []
    for tensor in tensors:
        if not (joined := _carried(tensor.node(), rank)):
            makers.append(tensor.node())
        for use in tensor.uses():
            if tensor.unique() in (value.unique() for value in _carried(use.user, rank)):
                joined.append(use.user.output())
            elif use.user.kind() != "aten::size":
                readers.append(use.user)
        for value in joined:
            if value.unique() not in seen:
                seen.add(value.unique())
                tensors.append(value)
    return seen, makers, readers


def find_regions(graph: Graph, layers: Mapping[Node, Layer]) -> dict[str, Region]:
    """The regions that can be rescaled, by their first convolution.

    A region is closed: only convolutions with weights of their own write into it and read it.
    """
    users = Counter(key for layer in layers.values() for key in layer.weights)
    own = {
        node: layer
        for node, layer in layers.items()
        if layer.window and users[layer.weights[0]] == 1 and graphs.only_user(node.inputsAt(1))
    }
    names = {value.unique(): name for name, value in graphs.all_values(graph)}
    rounded = {tensor for layer in layers.values() for tensor in layer.quantized}
    regions, seen = {}, set[int]()
    for start, layer in own.items():
        if start.output().unique() in seen:
            continue
        (weight,) = operators.weights(start)
        rank, width = weight.ndim, len(weight)
        tensors, makers, readers = _connected(start.output(), rank)
        seen |= tensors
        if not (all(node in own for node in (*makers, *readers)) and any(map(is_depthwise, readers))):
            continue
        shapes = {(made.ndim, len(made)) for node in makers for made in operators.weights(node)}
        if shapes == {(rank, width)} and all(operators.weights(node)[0].ndim == rank for node in readers):
            others = {names[tensor] for tensor in tensors} & rounded - {own[node].input for node in readers}
            group = ChannelGroup(layer.name, tuple(own[node].name for node in readers), tuple(sorted(others)))
            regions[layer.name] = Region(group, tuple(makers), tuple(readers))
    return regions


def _multiply(value: Value, factors: torch.Tensor) -> None:
    """Replaces a constant's tensor, and keeps its layout. The factors run over its first axes."""
    if (held := constant(value)) is not None:
        factors = factors.reshape(*factors.shape, *[1] * (held.ndim - factors.ndim))
        value.node().t_("value", held.clone().mul_(factors))


def rescale(region: Region, scales: Array) -> None:
    """Divides the region's channels by the scales. No operator is added, so every name and position holds."""
    factors = torch.tensor(scales, dtype=torch.float32)
    for node in region.producers:
        _multiply(node.inputsAt(1), 1 / factors)
        _multiply(node.inputsAt(2), 1 / factors)
    for node in region.consumers:
        groups, outputs = operators.groups(node), len(operators.weights(node)[0])
        _multiply(node.inputsAt(1), factors.reshape(groups, -1).repeat_interleave(outputs // groups, 0))
