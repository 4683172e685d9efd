"""Where to clip an activation: min-max, percentile, least squared error, or least KL divergence."""

from collections.abc import Callable

import numpy as np

from lpcore import Array
from lpcore.numerics.histogram import Histogram
from lpcore.numerics.quantize import Grid, activation_grid, ends_of

PERCENTILE = 99.999
SHRINKS = np.geomspace(1, 1 / 16, 49)
METHODS = ("mse", "minmax", "percentile", "kl")


def _squared_error(centres: Array, counts: Array, grid: Grid) -> float:
    """The squared error on a grid. Rounding is taken as uniform noise, since a bin can be nearly as wide as a step."""
    clipped = centres - np.clip(centres, *ends_of(grid))
    return float(counts @ clipped**2 + counts.sum() * float(grid.scale) ** 2 / 12)


def _divergence(centres: Array, counts: Array, grid: Grid) -> float:
    """KL from the clipped histogram to the one that spreads each level evenly over its occupied bins."""
    levels = np.rint(centres / grid.scale + grid.zero_point).astype(np.intp)
    inside = (levels >= grid.low) & (levels <= grid.high)
    if not inside.any():
        return np.inf
    kept, level = counts[inside], levels[inside]
    spread = np.bincount(level, kept)[level] / np.bincount(level)[level]
    clipped = kept.copy()
    clipped[0] += counts[levels < grid.low].sum()
    clipped[-1] += counts[levels > grid.high].sum()
    # Both are shares of all values, so that clipping nearly everything into one level is no perfect fit.
    return float(clipped @ np.log(clipped / spread) / counts.sum())


def _best(
    histogram: Histogram, cost: Callable[[Array, Array, Grid], float], symmetric: bool
) -> tuple[float, float]:
    """The range of least cost, found by shrinking both ends together and then each end alone."""
    occupied = histogram.counts > 0
    centres, counts = histogram.centres[occupied], histogram.counts[occupied]
    smallest, largest = min(histogram.smallest, 0), max(histogram.largest, 0)

    def least(ranges: list[tuple[float, float]]) -> tuple[float, float]:
        return min(
            ranges, key=lambda ends: cost(centres, counts, activation_grid(*ends, symmetric=symmetric))
        )

    low, high = least([(smallest * shrink, largest * shrink) for shrink in SHRINKS])
    if smallest < 0 < largest:
        low, high = least([(low, largest * shrink) for shrink in SHRINKS])
        low, high = least([(smallest * shrink, high) for shrink in SHRINKS])
    return low, high


def _percentile(histogram: Histogram) -> tuple[float, float]:
    shares = np.cumsum(histogram.counts) / histogram.counts.sum()
    tail, centres = 1 - PERCENTILE / 100, histogram.centres
    half_bin = (centres[1] - centres[0]) / 2
    low, high = centres[np.searchsorted(shares, tail)], centres[np.searchsorted(shares, 1 - tail)]
    return max(low - half_bin, histogram.smallest), min(high + half_bin, histogram.largest)


def calibrate(histogram: Histogram, method: str, *, symmetric: bool = False) -> Grid:
    """The 8-bit grid for a usable histogram, by one of `METHODS`."""
    if method == "minmax" or not histogram.counts.any():
        ends = histogram.smallest, histogram.largest
    elif method == "percentile":
        ends = _percentile(histogram)
    else:
        ends = _best(histogram, {"mse": _squared_error, "kl": _divergence}[method], symmetric)
    return activation_grid(*ends, symmetric=symmetric)
