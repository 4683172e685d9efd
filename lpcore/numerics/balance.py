"""Channel scales that share the difficulty between an activation and the weights that read it.

Dividing channel c by s[c], and multiplying its weights by s[c], leaves the float result as it was. An activation
has one scale for all its channels, so evening them out lowers its rounding noise, at the price of more noise in
the weights. This is cross-layer equalization where the division folds into the layer before, and SmoothQuant
where it does not. As there, s = peak^α / weight_peak^(1 − α); α is whichever gives the least predicted noise.

A channel that was quiet in calibration may not stay so, least of all in late layers, where it waits for one class.
So where each sample's peaks are known, a rule is judged on samples that did not set its scales.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from lpcore import Array

EXPONENTS = ((0.25, 0.0), (0.5, 0.0), (0.75, 0.0), (0.25, 0.25), (0.5, 0.5), (0.75, 0.25), (0.5, 0.25))
# Peaks count as no less than the median one, within these shares of the largest.
FLOORS = (1 / 64, 1 / 8)
TESTED_FLOORS = (1 / 256, 1 / 32, 1 / 8, 1 / 4, 1 / 2)
FEWEST_TESTED = 40  # samples, below which half of them say too little
# A clipped peak is worth this many rounding errors of its size: it has neighbours, and is what the layer looked for.
CLIPPING = 10
WORTHWHILE = 0.8  # of the noise without scaling
MAX_OUTPUTS = 512  # rows of a weight that stand for all of it
ALL, HALVES = slice(None), (slice(0, None, 2), slice(1, None, 2))


@frozen(eq=False)
class ChannelStats:
    peaks: Array
    """[samples, channels]: the largest magnitudes, in each sample or in one row for all."""
    energies: Array
    """The mean square of each channel."""
    signed: bool
    """Its negative values take about half of the grid."""
    count: int
    """How many values of each channel were seen."""


@frozen
class _Rule:
    alpha: float
    beta: float = 0.0
    floor: float | None = None


@frozen(eq=False)
class Consumer:
    """A layer's weights on one activation, reduced to what its noise depends on."""

    stats: ChannelStats
    peaks: Array
    """[groups, outputs, channels of the group]: the largest magnitude over the kernel."""
    energies: Array
    """For each channel, the sum of its squared weights."""
    kernel: int

    @classmethod
    def of(cls, weights: Array, stats: ChannelStats) -> "Consumer":
        groups, outputs, _ = weights.shape
        taps = weights[:, :: max(1, outputs // MAX_OUTPUTS)]
        taps = taps.reshape(groups, taps.shape[1], len(stats.energies) // groups, -1)
        return cls(stats, np.abs(taps).max(axis=3), np.square(taps).sum(axis=(1, 3)).ravel(), taps.shape[3])

    @cached_property
    def _signal(self) -> float:
        return max(float(self.energies @ self.stats.energies), 1e-30)

    def sensitivity(self, tensor: ChannelStats) -> Array:
        """For each channel of a tensor: the output noise over output energy that a unit of noise in it makes."""
        # A gate on the way to the layer damps a channel's noise as it does the channel.
        damping = np.minimum(1, self.stats.energies / np.maximum(tensor.energies, 1e-30))
        return np.asarray(self.energies * damping / self._signal)

    def weight_noise(self, scales: Array, levels: float, per_channel: bool) -> float:
        groups = len(self.peaks)
        steps = (self.peaks * scales.reshape(groups, 1, -1)).max(axis=2) / levels
        steps = steps if per_channel else np.full_like(steps, steps.max())
        inputs = (self.stats.energies / scales**2).reshape(groups, -1).sum(axis=1) * self.kernel
        return float((steps**2).sum(axis=1) @ inputs) / 12 / self._signal


def _activation_noise(tensor: ChannelStats, scales: Array, seen: slice) -> Array:
    """Each channel's predicted noise, on the grid that the `seen` samples set."""
    reaches = (tensor.peaks[seen].max(axis=0) / scales).max() * scales
    rounding = (reaches / (128 if tensor.signed else 256)) ** 2 / 12
    clipping = CLIPPING * np.square(np.maximum(tensor.peaks - reaches, 0)).sum(axis=0) / tensor.count
    return np.asarray(rounding + clipping)


def _floored(peaks: Array, floor: float | None = None) -> Array:
    relative = peaks / max(peaks.max(), 1e-30)
    return np.asarray(np.maximum(relative, floor or np.clip(np.median(relative), *FLOORS)))


def balancing_scales(
    consumers: Sequence[Consumer],
    others: Sequence[ChannelStats],
    levels: float,
    *,
    per_channel: bool,
    least_gain: float = 0.0,
) -> Array | None:
    """One scale a channel, or None where scaling would not plainly help.

    `others` are rounded tensors that the scales also apply to, such as the terms of a residual sum. `levels` is
    how many steps a weight's peak is worth, allowing for compensated rounding. Scales that cost time must remove
    noise of `least_gain` times the output's energy.
    """
    tensors = [*(consumer.stats for consumer in consumers), *others]
    if not all(np.isfinite(tensor.energies).all() for tensor in tensors):
        return None
    weights = np.max([_floored(consumer.peaks.max(axis=1).ravel()) for consumer in consumers], axis=0)
    is_tested = all(len(tensor.peaks) >= FEWEST_TESTED for tensor in tensors)

    sensitive = [(consumer.stats, consumer.sensitivity(consumer.stats)) for consumer in consumers]
    sensitive += [
        (other, np.mean([each.sensitivity(other) for each in consumers], axis=0)) for other in others
    ]

    def scales(rule: _Rule, seen: slice) -> Array:
        peaks = np.max([_floored(tensor.peaks[seen].max(axis=0), rule.floor) for tensor in tensors], axis=0)
        return np.asarray(peaks**rule.alpha / weights**rule.beta)

    def noise(rule: _Rule) -> float:
        folds = [(scales(rule, seen), seen) for seen in (HALVES if is_tested else [ALL])]
        return sum(
            sum(float(weight @ _activation_noise(tensor, found, seen)) for tensor, weight in sensitive)
            + sum(consumer.weight_noise(found, levels, per_channel) for consumer in consumers)
            for found, seen in folds
        ) / len(folds)

    rules = [_Rule(*exponents) for exponents in EXPONENTS]
    if is_tested:
        rules += [_Rule(alpha, floor=floor) for alpha in (0.5, 0.75, 1.0) for floor in TESTED_FLOORS]
    best, before = min(rules, key=noise), noise(_Rule(0.0))
    if not noise(best) < min(WORTHWHILE * before, before - least_gain):
        return None
    found = scales(best, ALL)
    return np.asarray(found / np.median(found), np.float32)
