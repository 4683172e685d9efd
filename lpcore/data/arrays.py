"""Small operations on arrays, with which models are fed and compared."""

from typing import Any

import numpy as np

from lpcore.contracts import Array
from lpcore.errors import InputError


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


def normalised_mse(reference: Array, tensor: Array) -> float:
    """Mean squared difference after each tensor is scaled to [0, 1] on its own."""

    def unit(array: Array) -> Array:
        array = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        scaled: Array = (array - array.min()) / (np.ptp(array) or 1)
        return scaled

    if reference.shape != tensor.shape:
        return 1.0
    return float(np.mean((unit(reference) - unit(tensor)) ** 2)) if reference.size else 0.0
