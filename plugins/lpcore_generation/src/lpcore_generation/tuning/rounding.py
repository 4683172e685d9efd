"""Rounds one weight into one format, given the moments of its input."""

import numpy as np
from attrs import evolve

from lpcore import Array
from lpcore.numerics import WeightFormat, round_compensated, weight_grid
from lpcore_generation import formats
from lpcore_generation.formats import Rounded
from lpcore_generation.options import RoundingOptions
from lpcore_generation.tuning.moments import Moments

OUTPUTS_AT_ONCE = 4096
PORTABLE_BITS = 7  # x86 without VNNI sums pairs of products in 16 bits, which weights of 8 bits overflow
LARGEST_FACTOR = 10


def _form(option: str, inputs: int) -> WeightFormat:
    if option == formats.DYNAMIC:
        return WeightFormat(PORTABLE_BITS)
    is_wide = option == formats.INT8
    return WeightFormat(8 if is_wide else 4, symmetric=is_wide, block=formats.block_of(option, inputs))


def _input_factors(moments: Moments, form: WeightFormat) -> Array:
    """Smoothing factors that halve each input's distance from the others, in logarithms, so both sides round better."""
    sizes = np.sqrt(np.sqrt(moments.products.diagonal()) if form.block else moments.peaks)
    usual = float(np.median(sizes)) or 1.0
    return np.asarray(usual / np.maximum(sizes, usual / LARGEST_FACTOR), np.float32)


def rounded(weights: Array, option: str, moments: Moments | None, options: RoundingOptions) -> Rounded:
    """Rounds a weight into a format. Without moments, as for a table, each weight is rounded to the nearest."""
    form, factors = _form(option, weights.shape[1]), None
    if moments and options.smooth:
        factors = _input_factors(moments, form)
        moments = evolve(moments, products=moments.products * factors * factors[:, None])
    parts = []
    for start in range(0, len(weights), OUTPUTS_AT_ONCE):
        part = np.ascontiguousarray(weights[start : start + OUTPUTS_AT_ONCE])
        parts.append(_steps(part if factors is None else part / factors, form, moments, options))
    integers, scales, zeros = (np.concatenate(each) for each in zip(*parts, strict=True))
    if form.block is None:
        return Rounded(integers, scales, None, factors)
    middle, half = np.uint8(2 ** (form.bits - 1)), scales.astype(np.float16)
    integers, zeros = (array.view(np.uint8) + middle for array in (integers, zeros))
    return Rounded(
        integers, half if np.array_equal(half, scales) else scales, zeros if form.bits == 4 else None, factors
    )


def _steps(
    weights: Array, form: WeightFormat, moments: Moments | None, options: RoundingOptions
) -> tuple[Array, Array, Array]:
    """The signed integers, and each block's scale and zero point."""
    energies = moments.products.diagonal() if moments else np.ones(weights.shape[1], np.float32)
    # The root, since compensation takes up much of what the strongest inputs would lose.
    grid = weight_grid(
        weights[None], form, np.sqrt(energies)[None] if options.clip_weights and form.bits == 4 else None
    )
    if moments and options.compensate and form.bits < 8:
        order = np.argsort(-energies, kind="stable") if options.order else np.arange(len(energies))
        ordered = (
            evolve(grid, scale=grid.scale.take(order, 2), zero_point=grid.zero_point.take(order, 2))
            if form.block
            else grid
        )
        products = moments.products[np.ix_(order, order)][None]
        integers = round_compensated(weights.take(order, 1)[None], ordered, products, moments.count)
        integers = integers.take(np.argsort(order), 2)
    else:
        integers = grid.quantize(weights[None])
    step = form.block or 1
    return (
        integers[0].astype(np.int8),
        grid.scale[0, :, ::step].copy(),
        grid.zero_point[0, :, ::step].astype(np.int8),
    )
