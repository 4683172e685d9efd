"""Quantized tensors, as LiteRT stores them."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from attrs import evolve

from lpcore import Array
from lpcore.numerics import Grid, fit_grid
from lpcore.quantization import QuantizedWeight
from lpcore_tf.flatbuffer import Node, Tensor
from lpcore_tf.quantize.weights import Slot

INT8 = (-128, 127)
BIAS_LIMIT = 2**31 - 2**24  # leaves some room for the sum of products
FINEST_PRODUCT = 2**-10  # of an output's step


def parameters(scale: Array | float, zero_point: Array | float, axis: int = 0) -> Any:
    scales = np.ravel(scale).astype(np.float32)
    zero_points = np.broadcast_to(np.ravel(zero_point), scales.shape).astype(np.int64)
    return schema.QuantizationParametersT(
        scale=scales, zeroPoint=zero_points, quantizedDimension=axis if scales.size > 1 else 0
    )


def signed(grid: Grid) -> Any:
    return parameters(grid.scale, grid.zero_point - grid.low + INT8[0])


def scale_and_zero(quantization: Any) -> tuple[float, int]:
    return float(quantization.scale[0]), int(quantization.zeroPoint[0])


def grid_of(quantization: Any) -> Grid:
    scale, zero_point = scale_and_zero(quantization)
    return Grid(np.array(scale), np.array(zero_point), *INT8)


def integer_twin(tensor: Tensor, quantization: Any, name: str) -> Tensor:
    return evolve(tensor, name=name, dtype="int8", quantization=quantization)


def integer_constant(tensor: Tensor, quantization: Any = None) -> Tensor:
    """A constant in int8 with one scale, which is all that an operator's int8 kernel takes for a plain operand."""
    values = tensor.floats
    assert values is not None
    if quantization:
        grid = grid_of(quantization)
    else:
        finite = values[np.isfinite(values)]
        grid = fit_grid(finite.min(initial=0), finite.max(initial=0), *INT8, symmetric=False)
    integers = np.asarray(grid.quantize(values), np.int8)
    return Tensor.constant("", integers, parameters(grid.scale, grid.zero_point))


def integer_weight(weight: QuantizedWeight, slot: Slot) -> Tensor:
    quantization = parameters(weight.scale, weight.zero_point, slot.order[0])
    return Tensor.constant("", slot.from_matrix(weight.integers), quantization)


def with_idle_channels_mended(
    weight: QuantizedWeight, bias: Array, steps: tuple[float, float]
) -> QuantizedWeight:
    """The weight, with a fine scale for each channel of zeros.

    A channel of zeros may have any scale, but XNNPACK refuses a large one, and its bias needs a fine one. `steps`
    are the scales of the layer's input and output.
    """
    idle, sizes = ~weight.integers.any(axis=2, keepdims=True), np.abs(bias)
    if weight.scale.size == 1:
        idle, sizes = idle.all(keepdims=True), sizes.max()
    fine = np.maximum(steps[1] * FINEST_PRODUCT, 2 * np.reshape(sizes, idle.shape) / BIAS_LIMIT) / steps[0]
    return evolve(weight, scale=np.where(idle, fine, weight.scale).astype(np.float32))


def integer_bias(bias: Array, scale: Array) -> Tensor:
    integers = np.clip(np.rint(bias.astype(np.float64) / scale.ravel()), -BIAS_LIMIT, BIAS_LIMIT)
    return Tensor.constant("", integers.astype(np.int32), parameters(scale, 0))


def dequantize(source: Tensor, result: Tensor) -> Node:
    per_channel = source.quantization and len(source.quantization.scale) > 1
    return Node("DEQUANTIZE", (source,), (result,), 5 if per_channel else 2 if source.quantization else 3)
