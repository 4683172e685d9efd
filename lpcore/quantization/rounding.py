"""Rounds each weight once for each format, with the repairs that cost nothing at inference."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from attrs import evolve, frozen

from lpcore import Array, SpaceRequest
from lpcore.measure.residents import return_memory
from lpcore.numerics import Grid, Moments, WeightFormat, round_compensated, weight_grid
from lpcore.quantization.calibration import Calibration, room_for
from lpcore.quantization.parallel import numeric_pool
from lpcore.quantization.shim import Quantizable, QuantizedWeight
from lpcore.quantization.store import Store

MOST_AT_ONCE = 2**23  # weights
COPIES = 6  # of them, which rounding holds
BIAS_LIMIT = 2**30  # half of int32, which leaves room for the sum of products


@frozen
class Rounding:
    """Everything that a rounded weight depends on, within one space."""

    weight: str
    form: WeightFormat
    smoothed_for: str | None
    """The layer whose input scales are multiplied in."""
    corrects_bias: bool


class Rounder:
    def __init__(
        self,
        backend: Quantizable,
        calibration: Calibration,
        smoothing: Mapping[str, Array],
        request: SpaceRequest,
        store: Store,
    ) -> None:
        self._backend, self._calibration, self._smoothing = backend, calibration, smoothing
        self._request, self._store = request, store

    def prepare(self, roundings: Iterable[Rounding]) -> None:
        missing = [rounding for rounding in dict.fromkeys(roundings) if rounding not in self._store]
        if not missing:
            return
        sizes = [self._backend.weight(rounding.weight).size for rounding in missing]
        lanes = int(room_for(sum(sizes)) / (COPIES * 4 * min(max(sizes), MOST_AT_ONCE)))
        with numeric_pool(min(self._request.cores, max(lanes, 1))) as pool:
            for number, _ in enumerate(pool.map(self._round, missing)):
                self._request.progress("Rounding weights", number, len(missing))
        return_memory()

    def rounded(self, rounding: Rounding) -> tuple[QuantizedWeight, Array]:
        """The weight, and what to add to each output's bias."""
        stored = self._store[rounding]
        weight = QuantizedWeight(
            repr(rounding), stored["integers"], stored["scale"], stored["zero"], rounding.form
        )
        return weight, stored["bias"].ravel()

    def _round(self, rounding: Rounding) -> None:
        """Rounds a weight into the store.

        A large one goes some outputs at a time, since none of them depends on another.
        """
        form, weights = rounding.form, self._backend.weight(rounding.weight)
        moments, scales = self._calibration.moments(rounding.weight), None
        if rounding.smoothed_for:
            scales = by_input(self._smoothing[rounding.smoothed_for], weights)
            moments = moments and moments.divided(scales[:, 0])

        def parts() -> Iterator[Array]:
            for part in np.array_split(
                weights, min(weights.shape[1], -(-weights.size // MOST_AT_ONCE)), axis=1
            ):
                yield part if scales is None else part * scales

        shared = None
        if not (form.per_channel or form.block):
            shared = weight_grid(
                np.array([[[end for part in parts() for end in (part.min(), part.max())]]]), form
            )
        found = [self._rounded(part, rounding, moments, shared) for part in parts()]
        self._store[rounding] = {
            name: first
            if shared and name in ("scale", "zero")
            else np.concatenate([part.pop(name) for part in found], 1)
            for name, first in list(found[0].items())
        }

    def _rounded(
        self, weights: Array, rounding: Rounding, moments: Moments | None, shared: Grid | None
    ) -> dict[str, Array]:
        options, form = self._request.options, rounding.form
        clips = moments and options.clip_weights and form.block
        grid = shared or weight_grid(weights, form, moments.energies if moments and clips else None)
        if moments and options.compensate:
            integers = round_compensated(
                weights, grid, moments.matrix(centred=rounding.corrects_bias), moments.count
            )
        else:
            integers = grid.quantize(weights)
        bias = np.zeros(weights.shape[:2], np.float32)
        if moments and rounding.corrects_bias:
            bias = ((weights - grid.dequantize(integers)) @ moments.mean[..., None])[..., 0]
        step = form.block or 1
        return {
            "integers": np.ascontiguousarray(integers, np.int8),
            "scale": grid.scale[..., ::step].copy(),
            "zero": grid.zero_point[..., ::step].astype(np.int8),
            "bias": bias,
        }


def by_input(scales: Array, weights: Array) -> Array:
    """A scale for each input channel, as [groups, 1, inputs]. A convolution has several inputs for a channel."""
    groups, _, inputs = weights.shape
    return scales.repeat(groups * inputs // len(scales)).reshape(groups, 1, inputs)


def fitting_bias(weight: QuantizedWeight, bias: Array, input_scale: float) -> QuantizedWeight:
    """Coarsens any channel whose bias would overflow 32 bits. Its products are negligible beside that bias."""
    least = np.abs(bias).reshape(*weight.integers.shape[:2], 1) / (input_scale * BIAS_LIMIT)
    scale = np.maximum(weight.scale, least if weight.scale.size > 1 else least.max()).astype(np.float32)
    if (scale == weight.scale).all():
        return weight
    steps = (weight.integers.astype(np.float32) - weight.zero_point) * (weight.scale / scale)
    integers = (np.rint(steps) + weight.zero_point).astype(np.int8)
    return evolve(weight, key=f"{weight.key} {scale.tobytes().hex()}", integers=integers, scale=scale)
