"""Grids for weights, which come as [groups, outputs, inputs]."""

import numpy as np
from attrs import frozen

from lpcore import Array
from lpcore.numerics.quantize import Grid, fit_grid

CLIPS = (1.0, 0.93, 0.86, 0.79, 0.72)


@frozen
class WeightFormat:
    bits: int
    """7 keeps pairs of uint8 × int8 products within the 16 bits that x86 without VNNI sums them in."""
    per_channel: bool = True
    symmetric: bool = True
    block: int | None = None
    """Inputs that share a scale, where a whole channel does not."""


def weight_grid(weights: Array, form: WeightFormat, importance: Array | None = None) -> Grid:
    """A grid that broadcasts against the weights.

    Given each input's mean square as `importance`, [groups, inputs], it clips where that lowers the output error.
    """
    groups, outputs, inputs = weights.shape
    low, high = -(2 ** (form.bits - 1)), 2 ** (form.bits - 1) - 1
    if form.symmetric and form.bits == 8:
        low += 1  # some kernels negate weights
    block = form.block or inputs
    filling = [(0, 0), (0, 0), (0, -inputs % block)]
    cells = (np.pad(weights, filling) if inputs % block else weights).reshape(groups, outputs, -1, block)
    shared = (3,) if form.per_channel or form.block else (0, 1, 2, 3)
    smallest, largest = cells.min(shared, keepdims=True), cells.max(shared, keepdims=True)

    clip: Array | float = 1.0
    if importance is not None:
        weighting = np.pad(importance[:, None], filling).reshape(groups, 1, -1, block).astype(np.float32)
        errors = []
        for share in CLIPS:
            grid = fit_grid(smallest * share, largest * share, low, high, symmetric=form.symmetric)
            error = grid.dequantize(grid.quantize(cells)) - cells
            errors.append((error * error * weighting).sum(shared, keepdims=True))
        clip = np.take(CLIPS, np.argmin(errors, axis=0))
    grid = fit_grid(smallest * clip, largest * clip, low, high, symmetric=form.symmetric)
    scale, zero_point = grid.scale[..., 0], grid.zero_point[..., 0]
    if form.block:
        scale = _half_precision(scale)
        scale, zero_point = (array.repeat(block, axis=2)[..., :inputs] for array in (scale, zero_point))
    return Grid(scale, zero_point, low, high)


def _half_precision(scales: Array) -> Array:
    """The scales rounded to float16 if they fit. Blocks have many, which then take half the room."""
    limits = np.finfo(np.float16)
    if scales.max() > limits.max or np.median(scales) < limits.tiny:
        return scales
    rounded: Array = np.maximum(scales, limits.smallest_subnormal).astype(np.float16).astype(np.float32)
    return rounded
