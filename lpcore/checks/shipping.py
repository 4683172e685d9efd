"""What a candidate must show beside its score: on data too thin for the metric, in batches, and at other sizes."""

import math
from collections.abc import Callable
from functools import cached_property

from lpcore import Batch, CheckRequest, Finding, Grade, InputError, Model, Objection, Runs
from lpcore.checks.batching import SAME, Mixer
from lpcore.checks.drift import Drift, DriftMeter, LedDriftMeter, drift_meter
from lpcore.checks.sizes import OtherSizes
from lpcore.data.binding import forward
from lpcore.measure.observing import check_numbers
from lpcore.numerics import SAME_OUTPUT, relative_error

HARMLESS = 0.1  # of the limit, as a squared error at another size


def _check_answers(model: Model, batch: Batch) -> None:
    """Refuses a model that answers NaN, or never the same twice."""
    first, second = forward(model, batch), forward(model, batch)
    check_numbers(first, batch)
    for name in first:
        if relative_error(first[name], second[name]) > SAME_OUTPUT:
            raise InputError(
                f"The model's {name} changes from one call to the next on the same input: it draws random "
                "numbers, or keeps state. Its own noise would be measured as loss. Make the noise an input, or "
                "switch it off, for example by giving zeros for an input that scales it."
            )


class Shipping:
    def __init__(self, request: CheckRequest) -> None:
        _check_answers(request.original, request.samples[0])
        self._request, self._remembering = request, request.remembering

    def examine(self, model: Model, grade: Grade, regrade: Callable[[Runs], Grade] | None) -> Finding:
        drift = self._drift(model) if grade.within and grade.coarse else None
        dependence, objection = self._mixer.dependence(model), None
        if drift and drift.loss > grade.tolerance:
            objection = Objection(f"the data is too thin for the metric, and {drift.words}", "thin_data")
        elif grade.within and (
            words := self._other_sizes.objection(
                self._remembering(model), min(HARMLESS * grade.tolerance, 1.0)
            )
        ):
            objection = Objection(words)
        elif grade.within and math.isfinite(grade.tolerance) and (dependence or 0) >= SAME:
            objection = self._in_batches(model, grade.tolerance, regrade)
        return Finding(objection, closeness_checked=drift is not None, batch_dependence=dependence)

    def damage(self, model: Model) -> float:
        return self._other_sizes.error(self._remembering(model)) + self._mixer.error(
            model, self._request.data or self._request.samples
        )

    def _in_batches(
        self, model: Model, limit: float, regrade: Callable[[Runs], Grade] | None
    ) -> Objection | None:
        if regrade:
            if not (mixed := regrade(self._mixer.runs)).within:
                return Objection(f"in mixed batches its loss is {mixed.loss:.2%}")
            if not mixed.coarse:
                return None
        if (drift := self._drift(model, self._mixer)) and drift.loss > limit:
            alone = self._drift(model)
            if alone and drift.loss > 2 * alone.loss:
                return Objection(f"in mixed batches {drift.words}")
        return None

    def _drift(self, model: Model, mixer: Mixer | None = None) -> Drift | None:
        """How far the answers are from the original's. None without real inputs."""
        return self._meter.measure(model, mixer) if self._request.data else None

    @cached_property
    def _meter(self) -> DriftMeter | LedDriftMeter:
        return drift_meter(self._request)

    @cached_property
    def _mixer(self) -> Mixer:
        return Mixer(self._request)

    @cached_property
    def _other_sizes(self) -> OtherSizes:
        request = self._request
        return OtherSizes(self._remembering(request.original), request.samples, request.progress)
