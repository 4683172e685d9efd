"""Finds the layers of a clean graph, and says what can be done with each."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import evolve, frozen

from lpcore import Array
from lpcore.numerics import Window
from lpcore.quantization import NARROWEST_TABLE, Layer
from lpcore_openvino.attention import is_attention
from lpcore_openvino.graphs import constant, is_float32, key, kind, only_reader, readers, stored

CONVOLUTIONS = ("Convolution", "GroupConvolution")
TRANSPOSED = ("ConvolutionBackpropData", "GroupConvolutionBackpropData")
RECURRENT = ("LSTMSequence", "GRUSequence", "RNNSequence", "LSTMCell", "GRUCell", "RNNCell")
BODIES = ("If", "Loop", "TensorIterator")
WEIGHTED = (*CONVOLUTIONS, *TRANSPOSED, "MatMul", "Gather")
STORED = ("float16", "weight-only")
# The runtime does these inside the layer before them, or they take no time.
FREE = (
    *("Parameter", "Constant", "Result", "Convert", "ShapeOf", "Range", "Broadcast", "Reshape", "Squeeze", "Unsqueeze"),
    *("Add", "Subtract", "Multiply", "Relu", "Clamp", "HSwish", "Swish", "Gelu", "Sigmoid", "MaxPool", "Gather"),
)  # fmt: skip
LARGEST_WEIGHT = 1e30
OTHER_FLOATS = {"f64": "float64", "f16": "float16", "bf16": "bfloat16"}


@frozen
class Slot:
    """A weight in an input of a node."""

    index: int
    shape: tuple[int, ...]
    output_axis: int
    is_grouped: bool = False
    """Its first axis holds separate matrices."""

    def to_matrix(self, weight: Array) -> Array:
        """As [groups, outputs, inputs]."""
        moved = weight.swapaxes(self.output_axis, int(self.is_grouped))
        return moved.reshape(self.shape[0] if self.is_grouped else 1, self.shape[self.output_axis], -1)

    def from_matrix(self, matrix: Array) -> Array:
        swapped = np.broadcast_to(0, self.shape).swapaxes(self.output_axis, int(self.is_grouped)).shape
        return matrix.reshape(swapped).swapaxes(self.output_axis, int(self.is_grouped))

    def per_output(self, values: Array) -> Array:
        """A value for each output, or one for all, shaped to broadcast against the weight."""
        kept = (self.output_axis, *[0] * self.is_grouped)
        shape = [size if axis in kept and values.size > 1 else 1 for axis, size in enumerate(self.shape)]
        return values.reshape(shape)


@frozen
class Operator:
    """A layer and its nodes, which are named so that they can be found in any copy of the graph."""

    layer: Layer
    slot: Slot | None = None
    bias_add: str | None = None


def _slot(node: Any) -> Slot | None:
    index = 0 if kind(node) == "Gather" else 1
    weight = constant(node.input_value(index)) if kind(node) in WEIGHTED else None
    if (
        weight is None
        or not weight.size
        or not -LARGEST_WEIGHT < weight.min() <= weight.max() < LARGEST_WEIGHT
    ):
        return None
    is_grouped = kind(node).startswith("Group")
    if kind(node) in (*CONVOLUTIONS, *TRANSPOSED):
        return Slot(index, weight.shape, is_grouped + (kind(node) in TRANSPOSED), is_grouped)
    if weight.ndim != 2:
        return None
    if kind(node) == "MatMul":
        return None if node.get_transpose_a() else Slot(index, weight.shape, int(not node.get_transpose_b()))
    axis = node.input_value(2).get_node()
    is_by_rows = kind(axis) == "Constant" and not axis.data.any()
    return Slot(index, weight.shape, 0) if is_by_rows and weight.shape[1] >= NARROWEST_TABLE else None


def _window(node: Any, slot: Slot) -> Window:
    stated, kernel = node.get_attributes(), slot.shape[2 + slot.is_grouped :]
    pads = list(zip(stated["pads_begin"], stated["pads_end"], strict=False))
    if stated["auto_pad"] != "explicit":  # near enough for sampling patches
        reaches = (
            (size - 1) * step // 2 + (size + 1) % 2
            for size, step in zip(kernel, stated["dilations"], strict=True)
        )
        pads = [(reach, reach) if stated["auto_pad"].startswith("same") else (0, 0) for reach in reaches]
    return Window(
        kernel,
        tuple(stated["strides"]),
        tuple(stated["dilations"]),
        tuple((max(a, 0), max(b, 0)) for a, b in pads),
    )


def bias_shape(node: Any, slot: Slot) -> tuple[int, ...]:
    """The shape in which a value for each output broadcasts against a layer's result."""
    if kind(node) == "MatMul":
        return (slot.shape[slot.output_axis],)
    return (1, math.prod(slot.shape[: 1 + slot.is_grouped]), *[1] * (len(slot.shape) - 2 - slot.is_grouped))


def bias_input(add: Any) -> Any:
    """The input of an Add that is a constant, or None."""
    return next((port for port in add.inputs() if stored(port.get_source_output())), None)


def _bias_add(node: Any, slot: Slot) -> str | None:
    after, shape = only_reader(node.output(0)), bias_shape(node, slot)
    if after is None or kind(after) != "Add" or (port := bias_input(after)) is None:
        return None
    found, rank = tuple(port.get_shape()), node.output(0).get_partial_shape().rank
    is_bias = math.prod(found) == math.prod(shape) and found[-len(shape) :] == shape[-len(found) :]
    return after.friendly_name if is_bias and rank.is_static and len(found) <= rank.get_length() else None


def _meets_convolution(result: Any) -> bool:
    """Whether it is only added to the result of another convolution, whose kernel then does that sum."""
    if (add := only_reader(result)) is None or kind(add) != "Add":
        return False
    others = [tensor.get_node() for tensor in add.input_values() if key(tensor) != key(result)]
    makers = [
        *others,
        *(
            t.get_node()
            for node in others
            if kind(node) == "Add" and bias_input(node)
            for t in node.input_values()
        ),
    ]
    return any(kind(node) in CONVOLUTIONS for node in makers)


def _lost_an_axis(tensor: Any) -> bool:
    """Whether it comes from a reduction that drops an axis, whose kernel then misplaces a scale for each channel."""
    node = tensor.get_node()
    while not kind(node).startswith("Reduce"):
        sources = [source for source in node.input_values() if not stored(source)]
        if len(sources) != 1 or kind(node) in WEIGHTED:
            return False
        node = sources[0].get_node()
    return not node.get_attributes()["keep_dims"]


def _weighted(node: Any, slot: Slot, floats: tuple[str, ...]) -> Operator:
    weight = f"{stored(node.input_value(slot.index)).friendly_name}:{slot.output_axis}"
    layer = Layer(name=node.friendly_name, kind=kind(node), options=(*STORED, *floats), weights=(weight,))
    if kind(node) == "Gather":
        return Operator(evolve(layer, options=STORED, is_table=True), slot)
    if kind(node) in TRANSPOSED:
        return Operator(layer, slot)
    source, is_product = node.input_value(0), kind(node) == "MatMul"
    # A residual sum shares the quantizer of a convolution's input, and is fast only with one scale for it.
    is_shared = any(kind(port.get_node()) not in CONVOLUTIONS for port in readers(source))
    bias_add = _bias_add(node, slot)
    result = (only_reader(node.output(0)) if bias_add else node).output(0)
    shortcut = (
        (key(result),) if not is_product and len(readers(source)) > 1 and _meets_convolution(result) else ()
    )
    layer = evolve(
        layer,
        options=(*layer.options, "static", *["int4"] * is_product),
        input=key(source),
        window=None if is_product else _window(node, slot),
        quantized=(key(source), *shortcut),
        symmetric=shortcut,
        takes_bias=True,
        can_smooth=(is_product or not is_shared) and not _lost_an_axis(source),
        symmetric_weights=True,
    )
    return Operator(layer, slot, bias_add)


def _weightless(node: Any, floats: tuple[str, ...]) -> Operator:
    layer = Layer(name=node.friendly_name, kind=kind(node), options=floats)
    if is_attention(node):
        operands = tuple(key(node.input_value(index)) for index in (0, 1))
        layer = evolve(layer, options=(*floats, "static"), quantized=operands, symmetric=operands)
    return Operator(layer)


def _operators(graph: Any, floats: tuple[str, ...]) -> Iterator[Operator]:
    for node in graph.get_ordered_ops():
        if not (node.get_output_size() and is_float32(node.output(0))):
            continue
        if slot := _slot(node):
            yield _weighted(node, slot, floats)
        elif kind(node) in (*RECURRENT, *BODIES) or is_attention(node):
            yield _weightless(node, floats)


def _other_float(node: Any) -> str | None:
    """The type of a node's result, if that is a float other than float32."""
    return OTHER_FLOATS.get(node.get_output_element_type(0).get_type_name())


def _why_skipped(node: Any) -> str | None:
    if kind(node) in (*WEIGHTED, *RECURRENT) and (other := _other_float(node)):
        return f"it computes in {other}, and this backend takes only float32. For ONNX, try --backend onnxruntime"
    if kind(node) in FREE or not any(map(is_float32, node.outputs())):
        return None
    if kind(node) in WEIGHTED:
        return "its second operand is not a constant matrix of finite floats"
    return "it has no weights, and takes the float type of the layer before it"


def find_operators(
    graph: Any, floats: tuple[str, ...]
) -> tuple[dict[str, Operator], dict[str, tuple[str, str]]]:
    """The operators in running order, and the kind and reason of each other node that computes something.

    `floats` are the narrower types that layers may compute in.
    """
    operators = {operator.layer.name: operator for operator in _operators(graph, floats)}
    others = (node for node in graph.get_ordered_ops() if node.friendly_name not in operators)
    return operators, {
        node.friendly_name: (kind(node), why) for node in others if (why := _why_skipped(node))
    }


def owners(graph: Any, operators: Mapping[str, Operator]) -> dict[str, str]:
    """For each node, the layer that it works for: the latest before it, or else the first after it."""
    nodes = graph.get_ordered_ops()
    place = {name: number for number, name in enumerate(operators) if not operators[name].layer.is_table}
    found = {name: name for name in operators}
    for node in (node for node in nodes if node.friendly_name not in found):
        before = (found.get(tensor.get_node().friendly_name) for tensor in node.input_values())
        if layers := [name for name in before if name in place]:
            found[node.friendly_name] = max(layers, key=place.__getitem__)
    for node in (node for node in reversed(nodes) if node.friendly_name not in found):
        after = (
            found.get(port.get_node().friendly_name)
            for out in node.outputs()
            for port in out.get_target_inputs()
        )
        if layers := [name for name in after if name]:
            found[node.friendly_name] = min(layers, key=lambda name: (place.get(name, -1), name))
    return found
