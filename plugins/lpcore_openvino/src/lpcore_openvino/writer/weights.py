"""Weights in the forms that OpenVINO keeps narrow: a constant, its conversion to float, and its scales."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as ops

from lpcore import Array
from lpcore.quantization import LayerPlan, QuantizedWeight
from lpcore_openvino.graphs import constant, insert_after
from lpcore_openvino.layers import Operator, Slot, bias_input, bias_shape


class WeightWriter:
    """Stores a weight once, however many layers share it."""

    def __init__(self, nodes: Mapping[str, Any]) -> None:
        self._nodes = nodes
        self._made: dict[tuple[str, str], Any] = {}

    def write(self, operator: Operator, plan: LayerPlan) -> None:
        if (slot := operator.slot) is None:
            return
        node = self._nodes[operator.layer.name]
        identity = plan.option, plan.weights[0].key if plan.weights else operator.layer.weights[0]
        if identity not in self._made:
            self._made[identity] = _decoded(node.input_value(slot.index), slot, plan)
        node.input(slot.index).replace_source_output(self._made[identity].output(0))
        if (bias := plan.bias) is None:
            return
        if operator.bias_add:
            port = bias_input(self._nodes[operator.bias_add])
            port.replace_source_output(ops.constant(bias.reshape(tuple(port.get_shape()))).output(0))
        else:
            insert_after(node.output(0), lambda result: ops.add(result, bias.reshape(bias_shape(node, slot))))


def _decoded(original: Any, slot: Slot, plan: LayerPlan) -> Any:
    if not plan.weights:
        values = np.asarray(constant(original))
        narrow = _bfloat16(values) if plan.option == "bfloat16" else _float16(values)
        widened = ops.convert(narrow, "f32")
        # Unmarked, it would be folded on load, and take twice the memory.
        widened.get_rt_info()["decompression_0"] = ""
        return widened
    (weight,) = plan.weights
    if weight.form.block:
        return _in_blocks(weight, slot)
    integers = ops.constant(np.ascontiguousarray(slot.from_matrix(weight.integers)))
    return _scaled(integers, slot.per_output(weight.zero_point), slot.per_output(weight.scale))


def _scaled(integers: Any, zero_point: Array, scale: Array) -> Any:
    values = ops.convert(integers, "f32")
    if zero_point.any():
        values = ops.subtract(values, ops.convert(np.ascontiguousarray(zero_point), "f32"))
    return ops.multiply(values, np.ascontiguousarray(scale, np.float32))


def _in_blocks(weight: QuantizedWeight, slot: Slot) -> Any:
    """4-bit integers with a scale for each block of inputs. A last block that is not full is cut off after."""
    (outputs, inputs), block = weight.integers.shape[1:], weight.form.block or 1
    nibbles = np.pad(weight.integers[0], [(0, 0), (0, -inputs % block)]).ravel().view(np.uint8) & 15
    shape = ov.Shape([outputs, nibbles.size // outputs // block, block])
    packed = _typed(nibbles[0::2] | nibbles[1::2] << 4, shape, ov.Type.i4)
    values = _scaled(packed, weight.zero_point[0, ..., None], weight.scale[0, ..., None])
    values = ops.reshape(values, [outputs, nibbles.size // outputs], False)
    values = ops.slice(values, [0], [inputs], [1], [1]) if inputs % block else values
    return ops.transpose(values, [1, 0]) if slot.output_axis else values


def _float16(values: Array) -> Any:
    limit = np.finfo(np.float16).max
    return ops.constant(np.clip(values, -limit, limit).astype(np.float16))


def _bfloat16(values: Array) -> Any:
    """The upper half of each float32, rounded to the nearest, and on a tie to the even."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    halves = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    return _typed(halves, ov.Shape(list(values.shape)), ov.Type.bf16)


def _typed(content: Array, shape: Any, element: Any) -> Any:
    """A constant of a type that NumPy lacks, from its bytes."""
    return ov.op.Constant(ov.Tensor(content, shape, element), shared_memory=False)
