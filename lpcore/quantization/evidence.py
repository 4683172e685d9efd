"""What the report shows of a quantized model: each site's own damage, and the values of the worst sites.

Damage is the energy of rounding and clipping errors as a share of the energy of what is rounded, added up over
a site's weights and activations. It runs no model, so it knows nothing of compensation or of later layers.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import Array, Layout, Recipe
from lpcore.numerics import Grid, Histogram, weight_grid
from lpcore.numerics.quantize import ends_of
from lpcore.quantization.calibration import Activation, stored_histogram
from lpcore.quantization.rounding import Rounding, by_input
from lpcore.quantization.shim import Quantizable
from lpcore.quantization.store import Store

SAMPLED_WEIGHTS = 2**15  # of each tensor
WORST_SITES = 6
SHOWN_BINS = 96
# Rounding to nearest with b bits of precision leaves about 0.18 · 2^-2b of the energy.
CAST_NOISE = {"float16": 0.18 * 2.0**-22, "half": 0.18 * 2.0**-22, "bfloat16": 0.18 * 2.0**-16}


@frozen
class Case:
    """One site, under the option that it is judged by."""

    option: str
    roundings: Sequence[Rounding]
    grids: Mapping[Activation, Grid]
    seconds: float
    macs: float


def judged_options(layout: Layout, recipe: Recipe) -> dict[str, str]:
    """The option that each site is judged by.

    For one that stayed in float, that is the first which the presets would have given it.
    """

    def first_tried(name: str, fallback: str) -> str:
        options = (each.choices[name] for each in (recipe, *layout.presets))
        return next((option for option in options if option != "float"), fallback)

    return {site.name: first_tried(site.name, site.options[-1]) for site in layout.sites}


def figures(
    cases: Mapping[str, Case], backend: Quantizable, smoothing: Mapping[str, Array], store: Store
) -> dict[str, Any]:
    keys = {key for case in cases.values() for key in case.grids}
    histograms = {key: stored_histogram(store[key]) for key in keys}
    sites: dict[str, dict[str, Any]] = {}
    noisiest = {}
    for name, case in cases.items():
        noises = {key: _activation_noise(histograms[key], grid) for key, grid in case.grids.items()}
        of_weights = [
            _weight_noise(backend.weight(r.weight), r, smoothing.get(r.smoothed_for or ""))
            for r in case.roundings
        ]
        damage = CAST_NOISE.get(case.option, 0.0) + sum(noises.values()) + sum(of_weights)
        sites[name] = {"judged_as": case.option, "damage": damage, "seconds": case.seconds, "macs": case.macs}
        if noises:
            noisiest[name] = max(noises, key=noises.__getitem__)
    shown: dict[Activation, dict[str, Any]] = {}  # neighbours share a tensor, which is shown once
    for name in sorted(noisiest, key=lambda name: -sites[name]["damage"]):
        if (key := noisiest[name]) not in shown and len(shown) < WORST_SITES and histograms[key].counts.any():
            shown[key] = {"site": name, "tensor": key.tensor} | _thinned(
                histograms[key], cases[name].grids[key]
            )
    return {"sites": sites, "histograms": list(shown.values())}


def _activation_noise(histogram: Histogram, grid: Grid) -> float:
    values, counts = histogram.centres, histogram.counts
    energy = counts @ values**2
    clipped = values - np.clip(values, *ends_of(grid))
    # A value under half a step is lost whole, and that is less than the uniform noise of a step.
    rounded = np.minimum(values**2, float(grid.scale) ** 2 / 12)
    return float(counts @ (clipped**2 + rounded) / energy) if energy else 0.0


def _weight_noise(weights: Array, rounding: Rounding, input_scales: Array | None) -> float:
    weights = weights if input_scales is None else weights * by_input(input_scales, weights)
    rows = weights.reshape(1, -1, weights.shape[2])
    chosen = list(range(0, rows.shape[1], max(1, weights.size // SAMPLED_WEIGHTS)))
    # One scale for the whole tensor follows its extremes, so their rows shape the grid.
    extremes = [] if rounding.form.per_channel else [int(rows.argmin()), int(rows.argmax())]
    sample = rows[:, [*chosen, *(place // rows.shape[2] for place in extremes)]]
    grid = weight_grid(sample, rounding.form)
    errors, values = (
        array[:, : len(chosen)].astype(np.float64)
        for array in (grid.dequantize(grid.quantize(sample)) - sample, sample)
    )
    return float((errors**2).sum() / ((values**2).sum() or 1))


def _thinned(histogram: Histogram, grid: Grid) -> dict[str, Any]:
    width = 2 * histogram.reach / len(histogram.counts)
    first, last = (
        int(np.clip((end + histogram.reach) // width, 0, len(histogram.counts) - 1))
        for end in (histogram.smallest, histogram.largest)
    )
    merged = -(-(last + 1 - first) // SHOWN_BINS)
    counts = np.add.reduceat(histogram.counts[first : last + 1], range(0, last + 1 - first, merged))
    return {
        "start": float(first * width - histogram.reach),
        "step": float(merged * width),
        "counts": counts.astype(int).tolist(),
        "range": ends_of(grid).tolist(),
    }
