"""A histogram of a stream of tensors, in fixed memory."""

import math

import numpy as np
from attrs import define, field

from lpcore import Array
from lpcore.data.raw import HUGE

BINS = 4096
SAMPLED = 2**15  # values counted from each tensor; the extremes are always exact


@define(eq=False)
class Histogram:
    """Counts values in bins that span ±`reach`.

    That is a power of two, which doubles by merging neighbours when a value falls outside.
    """

    counts: Array = field(factory=lambda: np.zeros(BINS))
    reach: float = 0.0
    smallest: float = math.inf
    largest: float = -math.inf

    @property
    def usable(self) -> bool:
        """Whether it saw values, and all were finite and of a size that integers can stand for."""
        return -HUGE < self.smallest <= self.largest < HUGE

    @property
    def centres(self) -> Array:
        return (np.arange(BINS) + 0.5 - BINS / 2) * (2 * self.reach / BINS)

    def add(self, values: Array, smallest: float, largest: float) -> None:
        """Counts `values`, which may be a `thinned` tensor. The extremes are those of the whole."""
        if not (-HUGE < smallest <= largest < HUGE):
            self.smallest, self.largest = -math.inf, math.inf
        self.smallest, self.largest = min(self.smallest, smallest), max(self.largest, largest)
        if not self.usable or smallest == largest == 0:
            return
        self._widen(max(-smallest, largest, 1 / HUGE))
        # Zero is exact on every grid, and after a ReLU it would swamp the rest.
        bins = np.floor(values[values != 0] * np.float32(BINS / 2 / self.reach)).astype(np.intp) + BINS // 2
        self.counts += np.bincount(bins.clip(0, BINS - 1), minlength=BINS)

    def _widen(self, magnitude: float) -> None:
        self.reach = self.reach or 2.0 ** math.ceil(math.log2(magnitude))
        while self.reach < magnitude:
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(axis=1), BINS // 4)
            self.reach *= 2


def thinned(size: int, rng: np.random.Generator) -> slice:
    """Picks evenly from a flattened tensor, with a step that never keeps to the same channels or columns."""
    step = max(1, size // SAMPLED)
    while math.gcd(step, size) > 1:
        step += 1
    return slice(int(rng.integers(step)), None, step)
