"""How often noise of a measured size changes a decision, from samples too few to show it by counting."""

import math

import numpy as np

from lpcore import Array
from lpcore.numerics.divergence import are_probabilities

FEWEST_NEAR = 3


def margins_and_shifts(reference: Array, scores: Array) -> tuple[Array, Array]:
    """For each decision: by how much the original's best option leads the next, and how far that lead moves."""
    before, after = (array.reshape(-1, array.shape[-1]).astype(np.float64) for array in (reference, scores))
    if are_probabilities(before):
        before, after = (np.log(np.maximum(array, 1e-30)) for array in (before, after))
    best_two = np.argpartition(before, -2, axis=1)[:, -2:]
    margins, moved = (np.diff(np.take_along_axis(array, best_two, 1))[:, 0] for array in (before, after))
    return margins, np.nan_to_num(np.abs(moved - margins), nan=np.inf)


def expected_changes(margins: Array, shifts: Array) -> float:
    """The share of decisions that change if any shift can meet any margin, in either direction.

    Few samples show none of the narrowest margins, so those are taken to be spread evenly from zero up, and a
    standard error more densely than the narrowest few suggest.
    """
    ordered, count = np.sort(margins), len(margins)
    near = min(count, max(FEWEST_NEAR, math.isqrt(count)))
    shares = np.minimum(1, np.maximum(np.arange(near, count + 1), near + math.sqrt(near)) / count)
    narrower = np.interp(shifts, [0, *ordered[near - 1 :]], [0, *shares])
    return float(np.mean(np.where(shifts > 0, narrower, 0)) / 2)
