"""Each operator's way of laying out its weights, and the one layout that lpcore works in."""

import numpy as np
from attrs import frozen

from lpcore import Array
from lpcore_tf.flatbuffer import Node

LSTM_MATRICES = range(1, 9)


@frozen
class Slot:
    """A weight in an input of a node."""

    index: int
    shape: tuple[int, ...]
    order: tuple[int, ...]
    """Its axes, with that of the channels first."""
    channels: int
    groups: int = 1

    def to_matrix(self, weight: Array) -> Array:
        """As [groups, outputs, inputs]."""
        return weight.transpose(self.order).reshape(self.groups, self.channels // self.groups, -1)

    def from_matrix(self, matrix: Array) -> Array:
        return matrix.reshape([self.shape[axis] for axis in self.order]).transpose(np.argsort(self.order))


def _slot(node: Node, index: int) -> Slot | None:
    tensor = node.operand(index)
    values = tensor.floats if tensor else None
    if values is None or values.size < 2 or not -1e30 < values.min() <= values.max() < 1e30:
        return None
    shape, axes = values.shape, tuple(range(values.ndim))
    last_first, source = (axes[-1], *axes[:-1]), node.inputs[0]
    depth = source.shape[-1] if source and source.shape else 1
    match node.kind:
        case "CONV_2D":
            return Slot(index, shape, (0, 3, 1, 2), shape[0], max(1, depth // shape[3]))
        case "DEPTHWISE_CONV_2D":
            return Slot(index, shape, last_first, shape[3], depth)
        case "FULLY_CONNECTED" | "TRANSPOSE_CONV" | "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return Slot(index, shape, axes, shape[0])
    # A scale and a zero point take 12 bytes, so a vector with one of each for every value would grow.
    if max(shape) == values.size:
        return Slot(index, shape, axes, 1)
    if node.kind in ("GATHER", "EMBEDDING_LOOKUP"):
        return Slot(index, shape, axes, shape[0])
    return Slot(index, shape, last_first, shape[-1])


def slots(node: Node) -> tuple[Slot, ...]:
    """The node's finite float32 weights. A scalar is none, since storing it in 8 bits saves nothing."""
    match node.kind:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV" | "FULLY_CONNECTED":
            indices = [1]
        case "CONV_3D" | "CONV_3D_TRANSPOSE" | "PRELU" | "EMBEDDING_LOOKUP":
            indices = [1]
        case "ADD" | "SUB" | "MUL" | "BATCH_MATMUL":
            indices = [0, 1]
        case "GATHER":
            indices = [0]
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            indices = list(LSTM_MATRICES)
        case _:
            indices = []
    return tuple(slot for index in indices if (slot := _slot(node, index)))
