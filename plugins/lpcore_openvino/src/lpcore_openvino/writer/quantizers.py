"""Puts a FakeQuantize on the inputs of integer layers. The runtime works out the rest.

It rounds a layer's output for the next one inside the kernel, after any activation, so outputs need no range of
their own, and a scale for each channel costs next to nothing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen
from openvino import opset13 as ops

from lpcore import Array
from lpcore.numerics import Grid
from lpcore.quantization import Plan
from lpcore_openvino.graphs import insert_after, kind, only_reader, place, readers
from lpcore_openvino.layers import CONVOLUTIONS, Operator

LEVELS = 256
# Rounding before these gives what rounding after would, and they then move bytes.
KEEP_CHANNELS = ("MaxPool",)
MOVES = (*KEEP_CHANNELS, "Reshape", "Transpose", "Squeeze", "Unsqueeze")


@frozen(eq=False)
class Quantizer:
    grid: Grid
    scales: Array | None = None
    """By which the channels are divided first."""
    slack: int = 1
    """By which the range is widened, so that the values take fewer bits."""

    def __call__(self, tensor: Any) -> Any:
        ends = self.slack * self.grid.dequantize(np.array([self.grid.low, self.grid.high], np.float32))
        source = tensor if self.scales is None else ops.multiply(tensor, 1 / self.scales)
        return ops.fake_quantize(source, *ends, *ends, LEVELS)


def add_quantizers(
    nodes: Mapping[str, Any], operators: Mapping[str, Operator], plan: Plan, bits: int
) -> None:
    """Quantizes the inputs of the plan's integer layers.

    Layers that read a tensor in the same form share its quantizer.
    """
    inputs: dict[tuple[str, bool, int], tuple[Quantizer, list[Any]]] = {}
    for name, own in ((name, own) for name, own in plan.layers.items() if own.grids):
        operator, scales, (grid, *others) = operators[name], own.input_scales, own.grids
        if scales is not None and (window := operator.layer.window):
            scales = scales.reshape(1, -1, *[1] * len(window.kernel))
        quantizers = [Quantizer(grid, scales)]
        if operator.slot is None:  # the second operand stands where weights do, and may take no more bits
            quantizers.append(Quantizer(others[0], slack=2 ** (8 - bits)))
        elif others:  # a shortcut, which the other branch adds as integers
            insert_after(
                (nodes[name] if own.bias is None else only_reader(nodes[name].output(0))).output(0),
                Quantizer(others[0]),
            )
        for index, quantizer in enumerate(quantizers):
            identity = operator.layer.quantized[index], scales is not None, quantizer.slack
            inputs.setdefault(identity, (quantizer, []))[1].append(nodes[name].input(index))
    for quantizer, ports in inputs.values():
        _quantize(ports, operators, quantizer)


def _quantize(ports: list[Any], operators: Mapping[str, Operator], quantizer: Quantizer) -> None:
    tensor, served = ports[0].get_source_output(), set(map(place, ports))
    others = [port.get_node() for port in readers(tensor) if place(port) not in served]
    is_plain, is_convolved = (
        quantizer.scales is None,
        all(kind(port.get_node()) in CONVOLUTIONS for port in ports),
    )
    if not others or (is_convolved and is_plain and all(_shares(node, operators) for node in others)):
        insert_after(_origin(tensor, MOVES if is_plain else KEEP_CHANNELS * is_convolved), quantizer)
        return
    own = quantizer(tensor).output(0)
    for port in ports:
        port.replace_source_output(own)


def _shares(node: Any, operators: Mapping[str, Operator]) -> bool:
    """Whether a node may read the integers too, so that the float tensor is never written."""
    return node.friendly_name not in operators and kind(node) != "Result"


def _origin(tensor: Any, through: tuple[str, ...]) -> Any:
    """The earliest tensor that holds these values, and that nothing else reads."""
    while kind(node := tensor.get_node()) in through and only_reader(node.input_value(0)) is not None:
        if any(map(readers, node.outputs()[1:])):  # a pool's indices
            break
        tensor = node.input_value(0)
    return tensor
