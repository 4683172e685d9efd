"""From one integer grid to another without float arithmetic, as integer-only devices do it.

A ratio of scales is held as M · 2^(e − 31), with M in [2^30, 2^31). The product x · M is exact in 64 bits, and
the modes differ only in how they round as they shift it down.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lpcore import Array

ROUNDINGS = ("upward", "tonearest", "half_even", "double")
FRACTION_BITS = 31
LEAST_EXPONENT, MOST_EXPONENT = -31, 30  # so that the shift lies between 1 and 62


def fixed_point(multiplier: ArrayLike) -> tuple[Array, Array]:
    """M and e, in int64. A multiplier below 2^-32 takes every int32 to under a half, and becomes (0, 0)."""
    real = np.asarray(multiplier, np.float64)
    if not ((real >= 0) & (real < 2.0**MOST_EXPONENT - 0.25)).all():
        raise ValueError(
            f"A multiplier must be at least 0 and less than 2^{MOST_EXPONENT}. Check the scales."
        )
    fraction, exponent = np.frexp(real)
    mantissa = np.floor(fraction * 2.0**FRACTION_BITS + 0.5).astype(np.int64)
    carry = mantissa >> FRACTION_BITS
    mantissa, exponent = mantissa >> carry, exponent + carry
    is_kept = exponent >= LEAST_EXPONENT
    return np.asarray(mantissa * is_kept, np.int64), np.asarray(exponent * is_kept, np.int64)


def _shifted(values: Array, shift: Array, rounding: str) -> Array:
    """values / 2^shift, rounded. A tie goes down where one is taken off the half that is added."""
    goes_down = {"upward": 0, "tonearest": values < 0, "half_even": ~(values >> shift) & 1}[rounding]
    return np.where(shift > 0, (values + (np.int64(1) << shift >> 1) - goes_down) >> shift, values)


def requantize(
    values: ArrayLike,
    input_scale: ArrayLike,
    output_scale: ArrayLike,
    *,
    input_zero_point: ArrayLike = 0,
    output_zero_point: ArrayLike = 0,
    dtype: DTypeLike = np.int8,
    axis: int = -1,
    rounding: str = "upward",
) -> Array:
    """(values − input_zero_point) · input_scale / output_scale, rounded, plus output_zero_point, saturated.

    Scales are taken as float32. Each scale and zero point is one number, or a vector along `axis`. Ties go
    toward +∞ under `upward`, away from zero under `tonearest`, and to the even neighbour under `half_even`.
    `double` rounds twice, as gemmlowp does: upward to drop M's fraction, then away from zero to apply e.
    """
    if rounding not in ROUNDINGS:
        raise ValueError(f"There is no rounding {rounding!r}. Choose from: {', '.join(ROUNDINGS)}.")
    integers, result_type = np.asarray(values), np.dtype(dtype)
    if result_type.kind not in "iu" or result_type.itemsize > 4:
        raise ValueError(f"dtype must be an integer type of at most 32 bits, not {result_type}.")

    def along(name: str, given: ArrayLike) -> Array:
        array = np.asarray(given)
        if array.size == 1:
            return array.reshape(())
        if not -integers.ndim <= axis < integers.ndim or array.shape != (integers.shape[axis],):
            raise ValueError(f"{name} has shape {array.shape}, which is not axis {axis} of {integers.shape}.")
        return array.reshape(-1, *[1] * (integers.ndim - 1 - axis % integers.ndim))

    source, target = (
        along(name, scale).astype(np.float32).astype(np.float64)
        for name, scale in (("input_scale", input_scale), ("output_scale", output_scale))
    )
    if not ((target > 0) & np.isfinite(target)).all():
        raise ValueError("output_scale must be positive and finite.")
    centred = _whole("values", integers) - _whole(
        "input_zero_point", along("input_zero_point", input_zero_point)
    )
    mantissa, exponent = fixed_point(source / target)
    product = _whole("values less their zero point", centred) * mantissa
    if rounding == "double":
        high = _shifted(product, FRACTION_BITS - np.maximum(exponent, 0), "upward")
        rounded = _shifted(high, np.maximum(-exponent, 0), "tonearest")
    else:
        rounded = _shifted(product, FRACTION_BITS - exponent, rounding)
    offset, limits = (
        _whole("output_zero_point", along("output_zero_point", output_zero_point)),
        np.iinfo(result_type.name),
    )
    return np.asarray(np.clip(rounded + offset, limits.min, limits.max), result_type)


def _whole(name: str, array: Array) -> Array:
    """The array as int64. Floats that hold whole numbers count, since a `Grid` gives those."""
    real = array.astype(np.float64)
    if not ((real >= -(2**31)) & (real < 2**31) & (real == np.floor(real))).all():
        raise ValueError(f"{name} must be whole numbers that fit in 32 bits.")
    return array.astype(np.int64)
