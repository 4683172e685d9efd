"""Channel scales that share the difficulty between an activation and the weights that read it.

Dividing channel c by s[c], and multiplying its weights by s[c], leaves the float result as it was. An activation
has one scale for all its channels, so evening them out lowers its rounding noise, at the price of more noise in
the weights. This is cross-layer equalization where the division folds into the layer before, and SmoothQuant
where it does not. As there, s = peak^α / weight_peak^(1 − α); α is whichever gives the least predicted noise.
"""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from lpcore import Array

EXPONENTS = ((0.25, 0.0), (0.5, 0.0), (0.75, 0.0), (0.25, 0.25), (0.5, 0.5), (0.75, 0.25), (0.5, 0.25))
# A channel that was quiet in a few samples may not stay so. Peaks count as no less than the median one, within
# these shares of the largest.
FLOORS = (1 / 64, 1 / 8)
WORTHWHILE = 0.8  # of the noise without scaling
MAX_OUTPUTS = 512  # rows of a weight that stand for all of it


@frozen(eq=False)
class ChannelStats:
    peaks: Array
    """The largest magnitude in each channel."""
    energies: Array
    """The mean square of each channel."""
    signed: bool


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
        taps = taps.reshape(groups, taps.shape[1], len(stats.peaks) // groups, -1)
        return cls(stats, np.abs(taps).max(axis=3), np.square(taps).sum(axis=(1, 3)).ravel(), taps.shape[3])

    @property
    def _signal(self) -> float:
        return max(float(self.energies @ self.stats.energies), 1e-30)

    def activation_noise(self, tensor: ChannelStats, scales: Array) -> float:
        """Predicted output noise over output energy, from rounding a tensor that has these channels."""
        step = (tensor.peaks / scales).max() / (128 if tensor.signed else 256)
        return float(step**2 * (self.energies @ scales**2)) / self._signal

    def weight_noise(self, scales: Array, levels: float, per_channel: bool) -> float:
        groups = len(self.peaks)
        steps = (self.peaks * scales.reshape(groups, 1, -1)).max(axis=2) / levels
        steps = steps if per_channel else np.full_like(steps, steps.max())
        inputs = (self.stats.energies / scales**2).reshape(groups, -1).sum(axis=1) * self.kernel
        return float((steps**2).sum(axis=1) @ inputs) / self._signal


def _floored(peaks: Array) -> Array:
    relative = peaks / max(peaks.max(), 1e-30)
    return np.asarray(np.maximum(relative, np.clip(np.median(relative), *FLOORS)))


def levelling_scales(stats: ChannelStats) -> Array | None:
    """Scales that give each channel the whole grid, for where that costs the weights nothing."""
    if not (np.isfinite(stats.energies).all() and stats.peaks.any()):
        return None
    return np.asarray(np.maximum(stats.peaks / stats.peaks.max(), FLOORS[0]), np.float32)


def balancing_scales(
    consumers: Sequence[Consumer], others: Sequence[ChannelStats], levels: float, *, per_channel: bool
) -> Array | None:
    """One scale a channel, or None where scaling would not plainly help.

    `others` are rounded tensors that the scales also apply to, such as the terms of a residual sum. `levels` is
    how many steps a weight's peak is worth, allowing for compensated rounding.
    """
    tensors = [*(consumer.stats for consumer in consumers), *others]
    if not all(np.isfinite(tensor.energies).all() for tensor in tensors):
        return None
    activations = np.max([_floored(tensor.peaks) for tensor in tensors], axis=0)
    weights = np.max([_floored(consumer.peaks.max(axis=1).ravel()) for consumer in consumers], axis=0)

    def noise(scales: Array) -> float:
        return sum(
            consumer.activation_noise(consumer.stats, scales)
            + consumer.weight_noise(scales, levels, per_channel)
            + sum(consumer.activation_noise(other, scales) for other in others) / len(consumers)
            for consumer in consumers
        )

    best: Array = min((activations**alpha / weights**beta for alpha, beta in EXPONENTS), key=noise)
    if not noise(best) < WORTHWHILE * noise(np.ones_like(best)):
        return None
    return np.asarray(best / np.median(best), np.float32)
