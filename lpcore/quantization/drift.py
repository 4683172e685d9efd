"""Corrects a convolution's bias for the mean error of its rounded input.

Rounding is no fair noise where most values lie within a step or two, as they do below zero after hard-swish or SiLU.
It then shifts a whole channel, which no later pooling averages out. Each layer takes out the shift that arose since
the layers before it, and those took out theirs, so one pass does what a pass for each layer would.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from attrs import evolve

from lpcore import Array, Arrays, Batch
from lpcore.numerics import Window
from lpcore.numerics.patches import mean_patch
from lpcore.quantization.shim import Layer, LayerPlan, Plan, Quantizable, TracesRounding
from lpcore.quantization.survey import first_samples

SAMPLES = 20
MOST_VALUES = 5 * 10**7  # large images need few samples


def corrected(
    backend: Quantizable, plan: Plan, layers: Mapping[str, Layer], batches: Sequence[Batch]
) -> Plan:
    own = {n: p for n, p in plan.layers.items() if p.grids and layers[n].window and layers[n].takes_bias}
    if not own:
        return plan
    batches = first_samples(batches, SAMPLES)
    if isinstance(backend, TracesRounding):
        errors = backend.input_errors(plan, list(own), batches)
    else:
        errors = _rounding_errors(backend, own, layers, batches)
    means = _mean_patches(errors, {name: window for name in own if (window := layers[name].window)})
    return evolve(plan, layers={**plan.layers, **{n: _shifted(own[n], mean) for n, mean in means.items()}})


def _rounding_errors(
    backend: Quantizable,
    plans: Mapping[str, LayerPlan],
    layers: Mapping[str, Layer],
    batches: Sequence[Batch],
) -> Iterator[Arrays]:
    """The errors of each layer's own quantizer."""

    def error(plan: LayerPlan, tensor: Array) -> Array:
        if plan.input_scales is not None:
            tensor = tensor / plan.input_scales.reshape(-1, *[1] * (tensor.ndim - 2))
        return np.asarray(plan.grids[0].dequantize(plan.grids[0].quantize(tensor)) - tensor)

    inputs = {name: str(layers[name].input) for name in plans}
    for _, traced in backend.trace(batches, sorted(set(inputs.values()))):
        yield {name: error(plans[name], traced[tensor]) for name, tensor in inputs.items()}


def _mean_patches(errors: Iterable[Arrays], windows: Mapping[str, Window]) -> dict[str, Array]:
    sums: dict[str, dict[tuple[int, ...], Array]] = defaultdict(dict)  # images of one size are added up
    counts, values = defaultdict[str, int](int), 0
    for batch in errors:
        for name, error in batch.items():
            if error.size:
                sums[name][error.shape[1:]] = sums[name].get(error.shape[1:], 0) + error.sum(axis=0)
                counts[name] += len(error)
        if (values := values + sum(error.size for error in batch.values())) > MOST_VALUES:
            break
    means = {n: sum(mean_patch(image, windows[n]) for image in sums[n].values()) / counts[n] for n in sums}
    return {name: np.asarray(mean) for name, mean in means.items() if np.isfinite(mean).all()}


def _shifted(plan: LayerPlan, mean: Array) -> LayerPlan:
    (weight,) = plan.weights
    weights = (weight.integers.astype(np.float32) - weight.zero_point) * weight.scale
    drift = (weights @ mean.reshape(len(weights), -1, 1)).ravel().astype(np.float32)
    return evolve(plan, bias=-drift if plan.bias is None else plan.bias - drift)
