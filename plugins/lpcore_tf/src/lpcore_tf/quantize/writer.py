"""Rewrites a float program as a plan says."""

import copy
from typing import Any

import numpy as np
from attrs import evolve

from lpcore import InputError
from lpcore.quantization import LayerPlan, Plan
from lpcore_tf import packing
from lpcore_tf.flatbuffer import Graph, Node, Tensor, renamed
from lpcore_tf.quantize import kernels, tensors
from lpcore_tf.quantize.kernels import PRODUCTS, floats, moved
from lpcore_tf.quantize.operators import Finder, Operator


class GraphWriter:
    """Writes a plan into one graph.

    Every float tensor can still be had afterwards, so a float operator never needs to change.
    """

    def __init__(self, graph: Graph, found: Finder, plan: Plan, *, integer_ends: bool) -> None:
        self._nodes: list[Node] = []
        self._held: dict[Tensor, Tensor] = {}  # the integers that a float tensor is computed as
        self._rounded: dict[tuple[Tensor, tuple[float, int]], Tensor] = {}
        self.layers: dict[str, list[Node]] = {}
        """What each layer became, less the conversions around it."""
        if integer_ends:
            self._hold_inputs(graph, found, plan)
        for node in graph.nodes:
            operator, start = found.operators.get(node), len(self._nodes)
            if operator and (layer_plan := plan.layers.get(operator.layer.name)):
                self._write(operator, layer_plan)
            elif (source := moved(node)) in self._held:
                held = self._held[source]
                self._publish(node.with_inputs({node.inputs.index(source): held}), held.quantization, "")
            else:
                self._nodes.append(node)
            if operator:
                self.layers[operator.layer.name] = [n for n in self._nodes[start:] if not _converts(n)]
        inputs = tuple(self._held.get(tensor, tensor) for tensor in graph.inputs)
        self.whole = evolve(graph, nodes=tuple(self._nodes), inputs=inputs)
        """With every float tensor of the original."""
        self._integer_ends = integer_ends

    def finished(self) -> Graph:
        graph = self.whole
        outputs = tuple(self._held.get(t, t) for t in graph.outputs) if self._integer_ends else graph.outputs
        used = {*outputs, *(tensor for node in graph.nodes for tensor in node.inputs)}
        nodes = tuple(node for node in graph.nodes if node.kind != "DEQUANTIZE" or node.outputs[0] in used)
        names = {new: old.name for new, old in zip(outputs, graph.outputs, strict=True)}
        return packing.packed(renamed(evolve(graph, nodes=nodes, outputs=outputs), names))

    def _hold_inputs(self, graph: Graph, found: Finder, plan: Plan) -> None:
        grids = {
            key: grid
            for operator in found.operators.values()
            for key, grid in zip(
                operator.layer.quantized, plan.layers[operator.layer.name].grids, strict=True
            )
        }
        for tensor in floats(graph.inputs):
            if found.keys[tensor] not in grids:
                raise InputError(f"The input {tensor.name} reaches no layer, so it has no int8 range.")
            quantization = tensors.signed(grids[found.keys[tensor]])
            self._held[tensor] = tensors.integer_twin(tensor, quantization, tensor.name)
            self._nodes.append(tensors.dequantize(self._held[tensor], tensor))

    def _write(self, operator: Operator, plan: LayerPlan) -> None:
        node = operator.node
        if plan.option == "static":
            (self._static_product if node.kind in PRODUCTS else self._static)(operator, plan)
            return
        if plan.bias is not None:
            # Even where it was float16, since XNNPACK refuses such a bias beside int8 weights.
            bias = Tensor.constant("", plan.bias.astype(np.float32))
            node = node.with_inputs({PRODUCTS[node.kind][1]: bias})
        if plan.option == "dynamic":
            self._nodes.append(_dynamic(node, operator, plan))
            return
        for place, slot in enumerate(operator.slots):
            original = node.inputs[slot.index]
            assert original is not None
            stored = tensors.integer_weight(plan.weights[place], slot) if plan.weights else _half(original)
            # XNNPACK folds this into the weight when it loads the model.
            self._nodes.append(tensors.dequantize(stored, unpacked := Tensor("", "float32", original.shape)))
            node = node.with_inputs({slot.index: unpacked})
        self._nodes.append(node)

    def _static_product(self, operator: Operator, plan: LayerPlan) -> None:
        node, (slot,), (weight,) = operator.node, operator.slots, plan.weights
        input_index, bias_index = PRODUCTS[node.kind]
        input_grid, output_grid = plan.grids
        source = self._integers(node.inputs[input_index], tensors.signed(input_grid))
        step = tensors.scale_and_zero(source.quantization)[0]
        bias = np.zeros(slot.channels, np.float32) if plan.bias is None else plan.bias
        weight = tensors.with_idle_channels_mended(weight, bias, (step, float(output_grid.scale)))
        changes = {input_index: source, slot.index: tensors.integer_weight(weight, slot)}
        if plan.bias is not None:
            changes[bias_index] = tensors.integer_bias(bias, weight.scale * np.float32(step))
        node = evolve(node, version=max(node.version, kernels.VERSIONS["static"][node.kind]))
        self._publish(node.with_inputs(changes), tensors.signed(output_grid), operator.layer.name)

    def _static(self, operator: Operator, plan: LayerPlan) -> None:
        node, (*input_grids, output) = operator.node, map(tensors.signed, plan.grids)
        joins, changes = node.kind in kernels.JOINS, {}
        for index, tensor in enumerate(node.inputs):
            if tensor is None or tensor.dtype != "float32":
                continue
            if tensor.data is not None:
                changes[index] = tensors.integer_constant(tensor, output if joins else None)
            else:
                changes[index] = self._integers(
                    tensor, output if joins else input_grids.pop(0), exactly=joins
                )
        if kernels.has_computed_divisor(node):
            changes[1] = self._without_zeros(changes[1])
        if node.kind in kernels.FIXED:
            output = tensors.parameters(*kernels.FIXED[node.kind])
        elif node.kind == "GATHER":
            output = changes[0].quantization
        self._publish(node.with_inputs(changes), output, operator.layer.name)

    def _without_zeros(self, tensor: Tensor) -> Tensor:
        """The integers, with the next step of their grid in place of zero."""
        zero = tensors.scale_and_zero(tensor.quantization)[1]
        step = zero + (1 if zero < tensors.INT8[1] else -1)
        zeros, steps = (Tensor.constant("", np.array(n, np.int8), tensor.quantization) for n in (zero, step))
        is_zero, result = evolve(tensor, name="", dtype="bool", quantization=None), evolve(tensor, name="")
        self._nodes.append(Node("EQUAL", (tensor, zeros), (is_zero,), 2))
        self._nodes.append(Node("SELECT_V2", (is_zero, steps, tensor), (result,)))
        return result

    def _integers(self, tensor: Tensor | None, quantization: Any, *, exactly: bool = False) -> Tensor:
        """A tensor in int8.

        A tensor that is computed in integers keeps its grid, unless another is demanded `exactly`.
        """
        assert tensor is not None
        wanted, held = tensors.scale_and_zero(quantization), self._held.get(tensor)
        if held and (not exactly or tensors.scale_and_zero(held.quantization) == wanted):
            return held
        if (tensor, wanted) not in self._rounded:
            self._rounded[tensor, wanted] = tensors.integer_twin(tensor, quantization, "")
            self._nodes.append(Node("QUANTIZE", (held or tensor,), (self._rounded[tensor, wanted],)))
        return self._rounded[tensor, wanted]

    def _publish(self, node: Node, quantization: Any, name: str) -> None:
        twins = {tensor: tensors.integer_twin(tensor, quantization, name) for tensor in floats(node.outputs)}
        self._nodes.append(evolve(node, outputs=tuple(twins.get(tensor, tensor) for tensor in node.outputs)))
        self._nodes += (tensors.dequantize(twin, tensor) for tensor, twin in twins.items())
        self._held |= twins


def _converts(node: Node) -> bool:
    return node.kind in ("QUANTIZE", "DEQUANTIZE") and bool(node.inputs[0] and node.inputs[0].data is None)


def _half(tensor: Tensor) -> Tensor:
    assert tensor.floats is not None
    return Tensor.constant("", tensor.floats.clip(packing.HALF.min, packing.HALF.max).astype(np.float16))


def _dynamic(node: Node, operator: Operator, plan: LayerPlan) -> Node:
    (slot,), (weight,) = operator.slots, plan.weights
    if node.kind == "FULLY_CONNECTED":
        options = copy.copy(node.options)
        options.asymmetricQuantizeInputs = True
        node = node.with_options(options)
    elif weight.scale.size == 1 and (node.kind == "DEPTHWISE_CONV_2D" or slot.groups > 1):
        weight = evolve(weight, scale=weight.scale.repeat(slot.channels))  # their only kernel is per channel
    node = evolve(node, version=max(node.version, kernels.VERSIONS["dynamic"][node.kind]))
    return node.with_inputs({slot.index: tensors.integer_weight(weight, slot)})
