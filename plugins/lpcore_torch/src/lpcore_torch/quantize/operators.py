"""Finds the layers of a normalized graph, and says what can be done with each."""

import zlib
from collections.abc import Sequence
from typing import Any

import torch
from attrs import evolve, frozen

from lpcore.numerics import Window
from lpcore.quantization import NARROWEST_TABLE, Layer
from lpcore_torch import graphs
from lpcore_torch.graphs import Graph, Node, Value, constant, only_user, operands

CONVOLUTIONS = tuple(
    f"aten::{name}"
    for name in ("_convolution", "_convolution_mode", "convolution", "conv1d", "conv2d", "conv3d")
)
KINDS = {
    **dict.fromkeys(CONVOLUTIONS, "Conv"),
    **{f"aten::conv_transpose{rank}d": "ConvTranspose" for rank in (1, 2, 3)},
    "aten::linear": "Linear",
    "aten::lstm": "LSTM",
    "aten::gru": "GRU",
    "aten::embedding": "Embedding",
    "aten::embedding_bag": "EmbeddingBag",
}
BETWEEN = {"aten::add": "Add", "aten::cat": "Concat"}  # these keep convolutions' outputs in integers
MOVES = ("aten::max_pool2d", "aten::upsample_nearest2d", "aten::relu")  # these only pick values
# Operators that cost time and stay in float. The rest mostly shift shapes about.
WORK = (
    "norm",
    "softmax",
    "attention",
    "matmul",
    "bmm",
    "einsum",
    "gelu",
    "silu",
    "hardswish",
    "pool",
    "sigmoid",
)
SETTINGS = ("bias", "stride", "padding", "dilation", "groups")
STORED = ("float16", "weight-only")


@frozen
class Operator:
    """A layer and its nodes, by their positions, which hold in any copy of the graph."""

    layer: Layer
    node: int
    end: int
    """The ReLU after it, which its output's quantizer replaces, or else the node itself."""
    takes_vectors: bool = False
    """Its input may have one axis, and integer products need two."""


def weight_operand(node: Node) -> Value | None:
    if node.kind() not in KINDS:
        return None
    given = operands(node)
    return given["params" if "params" in given else "weight"]


def weights(node: Node) -> list[Any]:
    """A layer's weights. A recurrent layer has several, between its biases."""
    held = constant(weight_operand(node))
    return [tensor for tensor in held if tensor.ndim == 2] if isinstance(held, list) else [held]


def is_transposed(node: Node) -> bool:
    given = operands(node)
    return KINDS[node.kind()] == "ConvTranspose" or ("transposed" in given and constant(given["transposed"]))


def groups(node: Node) -> int:
    given = operands(node)
    return int(constant(given["groups"])) if "groups" in given else 1


def is_depthwise(node: Node) -> bool:
    return groups(node) > 1 and weights(node)[0].shape[1] == 1


def to_matrix(weight: Any, node: Node) -> Any:
    """The weight as [groups, outputs, inputs]."""
    grouped = weight.reshape(groups(node), len(weight) // groups(node), *weight.shape[1:])
    return (grouped.transpose(1, 2) if is_transposed(node) else grouped).flatten(2)


def window(node: Node) -> Window:
    given, kernel = operands(node), tuple(weights(node)[0].shape[2:])
    strides, dilations, pads = (
        tuple((constant(given[name]) * len(kernel))[: len(kernel)])
        for name in ("stride", "dilation", "padding")
    )
    return Window(kernel, strides, dilations, tuple((pad, pad) for pad in pads))


def sources(node: Node) -> list[Value]:
    """The tensors that an integer kernel would take."""
    if node.kind() == "aten::cat":
        return list(node.inputsAt(0).node().inputs())
    return list(node.inputs())[: 2 if node.kind() == "aten::add" else 1]


def _why_not(node: Node) -> str | None:
    given = operands(node)
    if constant(weight_operand(node)) is None:
        return "its weights are computed as the model runs"
    if computed := [name for name in SETTINGS if name in given and not graphs.is_constant(given[name])]:
        return f"its {computed[0]} is computed as the model runs"
    for weight in weights(node):
        if weight.dtype != torch.float32:
            return f"its weights are {str(weight.dtype).removeprefix('torch.')}, not float32"
        if weight.ndim < 2 or not weight.numel():
            return f"its weights have the shape {list(weight.shape)}"
        if not weight.isfinite().all():
            return "its weights hold NaN or infinity"
    if "Embedding" in KINDS[node.kind()] and weights(node)[0].shape[1] < NARROWEST_TABLE:
        return "its table is too narrow"
    return None


def _clamp(node: Node) -> Node | None:
    after = only_user(node.output())
    if after is None or after.owningBlock() != node.owningBlock():
        return None
    from_zero = after.kind() == "aten::hardtanh" and constant(after.inputsAt(1)) == 0
    return after if from_zero or after.kind() in ("aten::relu", "aten::relu6") else None


class Finder:
    def __init__(self, graph: Graph, names: Sequence[str], *, bfloat16: bool) -> None:
        self._nodes = list(graphs.all_nodes(graph))
        self._positions = {node: position for position, node in enumerate(self._nodes)}
        self._aliases, self._casts = graph.alias_db(), ("bfloat16",) * bfloat16
        self._names = {value.unique(): name for name, value in graphs.all_values(graph)}
        self._keys: dict[tuple[Any, ...], str] = {}
        self.operators: dict[Node, Operator] = {}
        self.skipped: dict[str, tuple[str, str]] = {}
        self.skipped_weights = 0
        weighted = [node for node in self._nodes if node.kind() in KINDS]
        for node, name in zip(weighted, names, strict=True):
            if reason := _why_not(node):
                self.skipped[name] = KINDS[node.kind()], reason
                self.skipped_weights += sum(weight.numel() for weight in weights(node) if weight is not None)
            else:
                layer = self._weighted(node, name)
                self.operators[node] = Operator(layer, self._positions[node], self._positions[node])
        self._feeding = self._feeding_layers()
        # For each tensor that can be in integers: the layer that makes it so, and the tensor that sets its grid.
        self._integer: dict[int, tuple[str, str]] = {}
        for node in self._nodes:
            self._follow(node)

    def _tensor(self, value: Value) -> str:
        return self._names[value.unique()]

    def _key(self, weight: Any, node: Node, name: str) -> str:
        """A weight's key, which the layers that share the weight share too."""
        content = zlib.crc32(weight.contiguous().numpy().data)
        return self._keys.setdefault((content, weight.shape, groups(node), is_transposed(node)), name)

    def _weighted(self, node: Node, name: str) -> Layer:
        kind, held = "ConvTranspose" if is_transposed(node) else KINDS[node.kind()], weights(node)
        keys = tuple(self._key(weight, node, f"{name}:{number}") for number, weight in enumerate(held))
        layer = Layer(name=name, kind=kind, options=STORED, weights=keys, is_table="Embedding" in kind)
        if kind in ("Conv", "Linear"):
            options = (*STORED, *self._casts, *("dynamic",) * (kind == "Linear"), "static")
            layer = evolve(layer, options=options, input=self._tensor(node.inputsAt(0)), takes_bias=True)
            # Biases stay in float, so none can overflow.
            return evolve(layer, window=window(node)) if kind == "Conv" else evolve(layer, can_smooth=True)
        if kind in ("LSTM", "GRU"):
            given = {name: constant(value) for name, value in operands(node).items()}
            has_projection = len(held) != 2 * given["num_layers"] * (1 + given["bidirectional"])
            if given["has_biases"] and not has_projection:
                return evolve(layer, options=(*STORED, "dynamic"))
        return layer

    def _feeding_layers(self) -> set[int]:
        """Tensors that reach a layer later on, and so are not only the model's answer."""
        feeding: set[int] = set()
        for node in reversed(self._nodes):
            if node in self.operators or any(output.unique() in feeding for output in node.outputs()):
                feeding.update(value.unique() for value in node.inputs())
                feeding.update(value.unique() for block in node.blocks() for value in block.outputs())
        return feeding

    def _joins_integers(self, node: Node) -> bool:
        if node.kind() == "aten::cat":
            is_plain = node.inputsAt(0).node().kind() == "prim::ListConstruct" and only_user(node.inputsAt(0))
        else:
            is_plain = (
                node.kind() == "aten::add" and node.inputsSize() == 3 and constant(node.inputsAt(2)) == 1
            )
        return (
            bool(is_plain)
            and node.output().unique() in self._feeding
            and all(value.unique() in self._integer for value in sources(node))
        )

    def _follow(self, node: Node) -> None:
        if node.kind() in MOVES and (held := self._integer.get(node.inputsAt(0).unique())):
            if not self._aliases.has_writers(node.output()):
                self._integer.setdefault(node.output().unique(), held)
            return
        position = self._positions[node]
        if self._joins_integers(node):
            latest = max(
                (self._integer[value.unique()] for value in sources(node)), key=lambda held: int(held[1])
            )
            name = f"{latest[0]}/{node.kind().removeprefix('aten::')}"
            name += f"#{position}" * any(other.layer.name == name for other in self.operators.values())
            layer = Layer(name=name, kind=BETWEEN[node.kind()], options=("static",))
            self.operators[node] = Operator(layer, position, position)
        elif node not in self.operators:
            kind = node.kind().removeprefix("aten::")
            if node.kind() not in KINDS and any(word in kind for word in WORK):
                self.skipped[f"{kind}@{position}"] = kind, "it has no fast integer kernel"
            return
        if "static" not in (layer := self.operators[node].layer).options:
            return
        end = _clamp(node) or node
        earlier = [self._integer.get(value.unique()) for value in sources(node)]
        inputs = [
            held[1] if held else self._tensor(v) for held, v in zip(earlier, sources(node), strict=True)
        ]
        # A change in place would reach the float copy, and not the integers.
        if not self._aliases.has_writers(end.output()):
            self._integer[end.output().unique()] = layer.name, self._tensor(end.output())
        layer = evolve(
            layer,
            quantized=(*inputs, self._tensor(end.output())),
            fed_by=dict(filter(None, earlier)),
            # A depthwise convolution after a float activation, where dividing the input breaks no run of integers.
            can_smooth=layer.can_smooth or (bool(layer.window) and is_depthwise(node) and not any(earlier)),
            rounds_answer=end.output().unique() not in self._feeding,
        )
        self.operators[node] = Operator(layer, position, self._positions[end])
