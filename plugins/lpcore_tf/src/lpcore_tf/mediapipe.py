"""Replaces MediaPipe's transposed convolution, a custom operator, by LiteRT's own, which has int8 and ONNX forms."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from attrs import evolve

from lpcore_tf.flatbuffer import Graph, Node, Tensor

PADDINGS = {1: schema.Padding.SAME, 2: schema.Padding.VALID}


def _builtin(node: Node) -> Node:
    source = node.operand(0)
    # LiteRT's operator is told its output's size, which must then be fixed.
    if node.custom_code != b"Convolution2DTransposeBias" or source is None or -1 in source.stated_shape:
        return node
    padding, stride_w, stride_h = np.frombuffer(bytes(node.rest.customOptions), "<i4", 3).tolist()
    options = schema.TransposeConvOptionsT(PADDINGS[padding], stride_w, stride_h)
    shape = Tensor.constant("", np.array(node.outputs[0].shape, np.int32))
    inputs = (shape, node.inputs[1], source, node.operand(2))
    return Node("TRANSPOSE_CONV", inputs, node.outputs, 3).with_options(options)


def with_builtin_operators(graph: Graph) -> Graph:
    return evolve(graph, nodes=tuple(map(_builtin, graph.nodes)))
