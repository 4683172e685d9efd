"""Checks that a rewritten float model gives the original's outputs."""

from collections.abc import Sequence

from lpcore import Arrays, Batch, Model
from lpcore.numerics import SAME_OUTPUT, relative_error

CHECKED_BATCHES = 2
LOOSE_TOLERANCE = 3e-2


def _worst(expected: Arrays, found: Arrays) -> tuple[float, str]:
    return max((relative_error(expected[name], found[name]), name) for name in expected)


def mismatch(
    original: Model, rewritten: Model, samples: Sequence[Batch], *, loose: bool = False
) -> str | None:
    """What differs, or None."""
    for batch in samples[:CHECKED_BATCHES]:
        expected = original.run(batch.inputs)
        try:
            difference, name = _worst(expected, rewritten.run(batch.inputs))
        except Exception as error:
            return f"it fails to run ({error})"
        if difference > (LOOSE_TOLERANCE if loose else SAME_OUTPUT):
            return f"{name} differs by {difference:.2g} of its norm"
    return None
