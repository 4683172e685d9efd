"""Finds attentions, and writes them in the form that OpenVINO runs fastest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from openvino import opset13 as ops

from lpcore_openvino.graphs import is_float32, kind, only_reader, stored, substitute

ATTENTION = "ScaledDotProductAttention"
ON_SCORES = ("Add", "Multiply", "Divide", "Select")
MOST_STEPS = 5


def is_attention(node: Any) -> bool:
    """Whether it is a whole one, or a product of two activations that leads through scales and masks to a softmax."""
    if kind(node) != "MatMul" or any(map(stored, node.input_values())):
        return kind(node) == ATTENTION
    for _ in range(MOST_STEPS):
        if (node := only_reader(node.output(0))) is None or kind(node) not in ON_SCORES:
            break
    return node is not None and kind(node) == "Softmax"


def keep_keys_in_rows(node: Any) -> None:
    """Leaves the keys' last axis in place, and has the product transpose them, which is ten times as quick."""
    keys, order = node.input_value(1), None
    while (
        kind(maker := keys.get_node()) == "Transpose" and kind(maker.input_value(1).get_node()) == "Constant"
    ):
        keys, own = maker.input_value(0), maker.input_value(1).get_node().data
        order = own if order is None else own[order]
    if order is None or len(order) < 2:
        return
    if kind(node) == "MatMul" and not node.get_transpose_b():
        order = np.array([*order[:-2], order[-1], order[-2]])
        node.set_attribute("transpose_b", True)
    node.input(1).replace_source_output(ops.transpose(keys, order.copy()).output(0))


def spell_out(node: Any, after_product: Callable[[Any], Any] = lambda scores: scores) -> None:
    """Writes a plain attention as its two products. The runtime's own spelling would move the keys' last axis."""
    query, key, value, *more = node.input_values()
    width = query.get_partial_shape()[-1] if query.get_partial_shape().rank.is_static else None
    is_plain = not node.get_attributes()["causal"] and len(more) <= 2 and all(map(is_float32, more))
    if not (is_plain and width is not None and width.is_static):
        return
    scale = more[1] if more[1:] else np.float32(width.get_length() ** -0.5)
    scores = ops.multiply(after_product(ops.matmul(query, key, False, True)), scale)
    is_masked = more and not (stored(more[0]) and not stored(more[0]).data.any())
    weights = ops.softmax(ops.add(scores, more[0]) if is_masked else scores, -1)
    substitute(node, ops.matmul(weights, value, False, False))
