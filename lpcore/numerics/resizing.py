"""Inputs of other sizes, made of real ones."""

import numpy as np

from lpcore import Array


def resized(array: Array, axis: int, length: int) -> Array:
    """The array cut short or repeated along one axis, so that the values stay valid. Offsets go on counting."""
    if array.dtype.kind in "iu" and np.array_equal(array, np.arange(len(array))):
        return np.arange(length, dtype=array.dtype)
    repeated: Array = array.take(range(length), axis, mode="wrap")
    return repeated
