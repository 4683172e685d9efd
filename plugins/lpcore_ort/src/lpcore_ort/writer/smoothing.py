"""Folds the scales that smooth a product's input into the constants of the layer that makes that input.

A fold changes no result beyond float rounding. It is made only where nothing else reads the tensors that it
rescales, so a layer norm that also feeds a residual sum is left alone. What remains costs a Mul.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore import Array
from lpcore.quantization import LayerPlan
from lpcore_ort.cleanup import WAS_HALF
from lpcore_ort.graphs import CONTRIB, attribute, constant, op, operand
from lpcore_ort.operators import Operator, bias_operand
from lpcore_ort.writer.context import Context

SCALED_BY_OUTPUT = ("dynamic", "static", "weight-only")


def fold_smoothing(
    context: Context,
    operators: Mapping[str, Operator],
    layers: Mapping[str, LayerPlan],
    keep: Collection[str],
) -> dict[str, LayerPlan]:
    """Returns the layers' plans without the scales that it folded. Values named in `keep` are not rescaled."""
    readers: dict[ir.Value | None, list[str]] = defaultdict(list)
    for name in operators:
        if name in layers and layers[name].input_scales is not None:
            readers[context.nodes[name].inputs[0]].append(name)
    folder = _Folder(context, operators, layers, keep)
    for source, names in readers.items():
        scales = np.asarray(layers[names[0]].input_scales)  # the readers of a tensor share its scales
        if folder.divide(source, scales, readers=len(names)):
            folder.layers |= {name: evolve(folder.layers[name], input_scales=None) for name in names}
    return folder.layers


class _Folder:
    """Walks back from a tensor to the constants that can divide it."""

    def __init__(
        self,
        context: Context,
        operators: Mapping[str, Operator],
        layers: Mapping[str, LayerPlan],
        keep: Collection[str],
    ) -> None:
        self._context, self._keep, self.layers = context, keep, dict(layers)
        # By their last node. A shared weight is left out, since its scaled form would be stored as well.
        self._products = {
            context.nodes[operator.tail or name]: operator
            for name, operator in operators.items()
            if operator.layer.can_smooth and _is_only_reader(context.nodes[name], operator.slots[0].index)
        }
        self._in_layers = {*operators, *(operator.tail for operator in operators.values())}

    def divide(self, value: ir.Value | None, scales: Array, readers: int = 1) -> bool:
        """Divides the last axis of a value that has so many readers, or returns False and changes nothing."""
        if value is None or value.is_graph_output() or value.name in self._keep:
            return False
        node = value.producer()
        if node is None or sum(op(use.node) != "Shape" for use in value.uses()) != readers:
            return False
        if node in self._products:
            return self._product(self._products[node], scales)
        if node.name in self._in_layers or value is not node.outputs[0]:
            return False
        if (node.domain, node.op_type) == (CONTRIB, "MultiHeadAttention"):
            return self._attention(node, scales)
        match op(node):
            case "LayerNormalization" | "RMSNormalization" if attribute(node, "axis", -1) == -1:
                return self._constants([(node, index) for index in (1, 2) if operand(node, index)], scales)
            case "Relu":  # the scales are positive
                return self.divide(node.inputs[0], scales)
            case "Mul":
                return any(
                    self._constants([(node, index)], scales) or self.divide(node.inputs[index], scales)
                    for index in (0, 1)
                )
            case "Add":  # the bias of a layer norm that is spelled out
                return any(
                    _is_vector(node.inputs[index], scales)
                    and self.divide(node.inputs[1 - index], scales)
                    and self._constants([(node, index)], scales)
                    for index in (0, 1)
                )
        return False

    def _attention(self, node: ir.Node, scales: Array) -> bool:
        """Each channel of the output is a mean of the same channel of V, unless a bias or a cache adds to V."""
        is_plain = not any(operand(node, index) for index in (3, 6, 7)) and len(node.outputs) == 1
        return is_plain and self.divide(operand(node, 2), scales)

    def _constants(self, places: list[tuple[ir.Node, int]], scales: Array) -> bool:
        if not all(_is_vector(operand(*place), scales) for place in places):
            return False
        for node, index in places:
            self._divide_constant(node, index, scales)
        return True

    def _divide_constant(self, node: ir.Node, index: int, scales: Array) -> None:
        divided = np.asarray(constant(node.inputs[index])) / scales
        self._context.set_input(node, index, self._context.own(divided, "smoothed"))

    def _product(self, operator: Operator, scales: Array) -> bool:
        name, slot = operator.layer.name, operator.slots[0]
        if slot.shape[slot.output_axis] != len(scales):
            return False
        if (plan := self.layers.get(name)) is None:
            return self._float_product(operator, scales)
        if plan.option not in SCALED_BY_OUTPUT or plan.weights[0].scale.size != len(scales):
            return False
        weight = evolve(plan.weights[0], scale=plan.weights[0].scale / scales[:, None])
        bias = None if plan.bias is None else plan.bias / scales
        self.layers[name] = evolve(plan, weights=(weight,), bias=bias)
        return True

    def _float_product(self, operator: Operator, scales: Array) -> bool:
        if WAS_HALF in self._context.model.metadata_props:
            return False  # scaled weights could not be stored in 16 bits again
        node, slot = self._context.nodes[operator.layer.name], operator.slots[0]
        place = bias_operand(node, self._context.nodes.get(operator.tail or ""))
        if place and operand(*place):
            self._divide_constant(*place, scales)
        self._divide_constant(node, slot.index, slot.per_output(scales))
        return True


def _is_only_reader(node: ir.Node, index: int) -> bool:
    return (weight := node.inputs[index]) is not None and len(weight.uses()) == 1


def _is_vector(value: ir.Value | None, scales: Array) -> bool:
    """Whether a value is a constant with one number for each scale."""
    array = constant(value)
    return array is not None and (array.shape, array.dtype) == (scales.shape, scales.dtype)
