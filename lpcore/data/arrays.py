"""Small operations on arrays, with which models are fed and compared."""

from typing import Any

import numpy as np

from lpcore.contracts.data import Array
from lpcore.errors import InputError

SAME_OUTPUT = 1e-3  # a relative error that reordered float32 sums stay far below


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):  # a tensor that tracks gradients, or lies on another device
        value = value.detach().cpu()
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"The samples of one batch differ in shape ({error}). Pad them.") from error
    if array.dtype.hasobject:
        if not all(isinstance(item, str) for item in array.flat):
            raise InputError(f"Expected an array of numbers, but found {type(value).__name__} {value!r:.60}.")
        return array.astype(str)
    return array


def resized(array: Array, axis: int, length: int) -> Array:
    """Cut short or repeated along one axis, so that the values stay valid. Offsets go on counting."""
    if array.dtype.kind in "iu" and np.array_equal(array, np.arange(len(array))):
        return np.arange(length, dtype=array.dtype)
    repeated: Array = array.take(range(length), axis, mode="wrap")
    return repeated


def relative_error(reference: Array, tensor: Array) -> float:
    """The norm of the difference over the reference's. Masked values count only by where they are."""
    if reference.shape != tensor.shape or reference.dtype != tensor.dtype:
        return np.inf
    if reference.dtype.kind != "f":  # a near tie may flip a few
        return float(np.mean(reference != tensor)) / 50 if reference.size else 0.0
    largest = min(1e30, float(np.finfo(reference.dtype).max))
    ordinary = np.abs(reference) < largest
    before, after = (array[ordinary].astype(np.float64) for array in (reference, tensor))
    error = float(np.linalg.norm(after - before) / max(float(np.linalg.norm(before)), 1e-6))
    is_masked_alike = not (np.abs(tensor[~ordinary]) < largest / 2).any()
    return error if is_masked_alike and np.isfinite(error) else np.inf


def normalised_mse(reference: Array, tensor: Array) -> float:
    """Mean squared difference after each tensor is scaled to [0, 1] on its own."""

    def unit(array: Array) -> Array:
        array = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        scaled: Array = (array - array.min()) / (np.ptp(array) or 1)
        return scaled

    if reference.shape != tensor.shape:
        return 1.0
    return float(np.mean((unit(reference) - unit(tensor)) ** 2)) if reference.size else 0.0
