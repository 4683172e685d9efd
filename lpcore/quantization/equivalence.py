"""Checks that a rewritten float model gives the original's outputs."""

from collections.abc import Sequence

from lpcore import Arrays, Batch, Model
from lpcore.numerics import SAME_OUTPUT, relative_error

CHECKED_BATCHES = 2
LOOSE_TOLERANCE = 3e-2


def _worst(expected: Arrays, found: Arrays) -> tuple[float, str]:
    return max((relative_error(expected[name], found[name]), name) for name in expected)


class Expected:
    """The original's outputs on a few samples, so that it need not stay in memory beside its rewritten forms."""

    def __init__(self, original: Model, samples: Sequence[Batch]) -> None:
        self._seen = [(batch.inputs, original.run(batch.inputs)) for batch in samples[:CHECKED_BATCHES]]

    def mismatch(self, rewritten: Model, *, loose: bool = False) -> str | None:
        """What differs, or None."""
        for inputs, expected in self._seen:
            try:
                difference, name = _worst(expected, rewritten.run(inputs))
            except Exception as error:
                return f"it fails to run ({error})"
            if difference > (LOOSE_TOLERANCE if loose else SAME_OUTPUT):
                return f"{name} differs by {difference:.2g} of its norm"
        return None


def mismatch(
    original: Model, rewritten: Model, samples: Sequence[Batch], *, loose: bool = False
) -> str | None:
    return Expected(original, samples).mismatch(rewritten, loose=loose)
