"""Fills the channels around a depthwise convolution up to the width that its fast integer kernel needs.

The added channels are written by weights of zero and read by weights of zero. The float kernels work on whole
blocks of channels anyway, so they lose nothing.
"""

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.graphs import Editor, attribute, constant, op, operand
from lpcore_ort.rewriting.affine import channel_count, rank
from lpcore_ort.rewriting.scales import constants_of

BLOCK = 16
# Each output channel depends on the same input channel alone, and is finite where that is.
CHANNELWISE = (
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "Add", "Mul"),
    *("MaxPool", "AveragePool", "GlobalAveragePool"),
)  # fmt: skip


def _is_depthwise(node: ir.Node) -> bool:
    held = constants_of(node) if op(node) == "Conv" else None
    return held is not None and held[0].shape[:2] == (attribute(node, "group", 1), 1) and len(held[0]) > 1


def _is_dense(node: ir.Node | None) -> bool:
    return (
        node is not None
        and op(node) == "Conv"
        and attribute(node, "group", 1) == 1
        and bool(constants_of(node))
    )


def _hands_on(node: ir.Node | None) -> bool:
    return node is not None and ((op(node) in CHANNELWISE and len(node.outputs) == 1) or _is_depthwise(node))


def _same_channels(start: ir.Value) -> list[ir.Value]:
    tensors = [start]
    for tensor in tensors:
        for node in (node for node in (tensor.producer(), *tensor.consumers()) if node and _hands_on(node)):
            carried = node.inputs if op(node) in ("Add", "Mul") else node.inputs[:1]
            tensors += [v for v in dict.fromkeys((*carried, *node.outputs)) if v and v not in tensors]
    return tensors


def widen(editor: Editor, node: ir.Node) -> bool:
    if not _is_depthwise(node) or not (missing := -(width := attribute(node, "group", 1)) % BLOCK):
        return False
    tensors = _same_channels(node.outputs[0])
    makers = [tensor.producer() for tensor in tensors]
    readers = [reader for tensor in tensors for reader in tensor.consumers() if not _hands_on(reader)]
    is_closed = all(_hands_on(maker) or _is_dense(maker) for maker in makers) and all(map(_is_dense, readers))
    if not is_closed or any(
        t.is_graph_output() or t.graph is not node.graph or (channel_count(t), rank(t)) != (width, 4)
        for t in tensors
    ):
        return False

    def fill(layer: ir.Node, index: int, axis: int) -> None:
        values: Array = np.asarray(constant(layer.inputs[index]))
        filled = np.pad(values, [(0, missing * (each == axis)) for each in range(values.ndim)])
        editor.set_input(layer, index, editor.constant(filled, f"{layer.name}.widened"))

    for maker in (maker for maker in makers if maker and op(maker) == "Conv"):
        if _is_depthwise(maker):
            maker.attributes["group"] = ir.AttrInt64("group", width + missing)
        for index in (1, 2) if operand(maker, 2) else (1,):
            fill(maker, index, 0)
    for reader in readers:
        fill(reader, 1, 1)
    for tensor in tensors:
        tensor.shape = ir.Shape([None, width + missing, None, None])
    return True
