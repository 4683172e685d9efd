"""The inputs that a converted model is checked on. An export often holds only for the sizes that it saw."""

from collections.abc import Iterator, Sequence

import numpy as np

from lpcore import Arrays, TensorSpec
from lpcore.numerics import resized

MASK = "attention_mask"


def _lengths(inputs: Arrays, specs: Sequence[TensorSpec]) -> dict[str, int]:
    """The length of each dynamic axis that has a name."""
    pairs = (pair for spec in specs for pair in zip(spec.shape or (), inputs[spec.name].shape, strict=False))
    return {axis: length for axis, length in pairs if isinstance(axis, str) and length}


def _resized(inputs: Arrays, specs: Sequence[TensorSpec], name: str, length: int) -> Arrays:
    changed = dict(inputs)
    for spec in specs:
        for axis, label in enumerate(spec.shape or ()):
            if label == name:
                changed[spec.name] = resized(changed[spec.name], axis, length)
    return changed


def _padded(inputs: Arrays) -> Arrays:
    """The inputs with one position masked. A model that never meets padding may be exported without its mask."""
    if (mask := inputs.get(MASK)) is None or mask.ndim != 2 or mask.shape[1] < 2 or not mask.all():
        return inputs
    mask = mask.copy()
    mask[-1, -1] = 0
    return {**inputs, MASK: mask}


def export_example(inputs: Arrays, specs: Sequence[TensorSpec]) -> Arrays:
    """The inputs to trace an export on: padded, and with no dynamic axis of length 1, which would be fixed."""
    for name, length in _lengths(inputs, specs).items():
        inputs = _resized(inputs, specs, name, 2) if length == 1 else inputs
    return _padded(inputs)


def variations(inputs: Arrays, specs: Sequence[TensorSpec]) -> Iterator[Arrays]:
    """Smaller and larger sizes of each dynamic axis. The model itself may refuse some."""
    if (padded := _padded(inputs)) is not inputs:
        yield padded
    for name, length in _lengths(inputs, specs).items():
        sizes = {1, 3, 5} if length < 5 else {1, length // 2, length + max(3, length // 7)}
        yield from (_resized(inputs, specs, name, size) for size in sorted(sizes - {length}))


def with_other_integers(inputs: Arrays, seed: int) -> Arrays:
    """The inputs with some integers zeroed at random.

    Made-up integers are all ones, which would hide an export that ignores them, and any table has a row 0.
    """
    rng = np.random.default_rng(seed)
    return {
        name: array * rng.integers(0, 2, array.shape, array.dtype)
        if array.dtype.kind in "iu" and name != MASK
        else array
        for name, array in inputs.items()
    }
