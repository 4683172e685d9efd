"""Measures a candidate beside a baseline model: on the objective, in size and in time."""

import functools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from attrs import astuple, evolve, frozen

from lpcore import files
from lpcore.contracts import Costed, Estimate, MeasuresMemory, Model, Recipe, SiteCost, Timing
from lpcore.errors import InputError, LpcoreError
from lpcore.measure.lab import Lab


@frozen
class Reading:
    """A candidate beside the original."""

    gain: Estimate
    size_bytes: int
    objective: float | None
    original_objective: float | None
    timing: Timing | None
    original_timing: Timing | None = None
    removed: float | None = None
    batch_size: float | None = None
    """The mean number of samples in the timed batches."""


class SavedModel:
    """The `Candidate` that objectives read."""

    def __init__(self, lab: Lab, model: Model, timing: Callable[[], Timing]) -> None:
        self.model, self._lab, self._timing = model, lab, timing
        self.path: Path = model.files[0]
        self.size_bytes = files.total_size(model.files)
        self.batch_size = statistics.fmean(batch.size for batch in lab.inputs.samples)

    @property
    def latency_ms(self) -> Estimate:
        return self._timing().latency

    @property
    def throughput(self) -> Estimate:
        if rate := self._timing().rate:
            return Estimate(*(self.batch_size * value for value in astuple(rate)))
        return self.latency_ms.inverse(1000 * self.batch_size)

    @cached_property
    def peak_memory_bytes(self) -> Estimate:
        timers = map(self._lab.timer, (None, "in-process"))
        return next(timer for timer in timers if isinstance(timer, MeasuresMemory)).peak_memory(self.model)


def read(lab: Lab, baseline: Model, recipe: Recipe, *, final: bool, to_beat: float = 0.0) -> Reading:
    space = lab.registry.find("space", lab.job.space)
    # Timed against itself, a model that is run as it was would set its rivals a bar that is only noise.
    layout = lab.space.layout
    is_other = space.changes_weights or lab.job.alters or layout.rewrites or layout.changed(recipe)
    # A final reading loads afresh, since a session can be lucky in where its memory lies.
    models = [baseline, *([lab.candidates.model(recipe, timed=True, reload=final)] if is_other else [])]
    removed = 1 - _work_left(lab, recipe) if lab.settings.ratio else None
    if lab.aim.cost_unit == "macs":
        gain = Estimate.exact(1 / _work_left(lab, recipe))
        return Reading(gain, files.total_size(models[-1].files), None, None, None, removed=removed)
    return evolve(read_together(lab, models, final=final, to_beat=to_beat)[-1], removed=removed)


def read_together(lab: Lab, models: Sequence[Model], *, final: bool, to_beat: float = 0.0) -> list[Reading]:
    """Each model beside the first. They are timed only if the objective, a limit or the `final` result needs it."""
    aim = lab.aim
    timings = functools.cache(lambda: lab.timings(models, final=final, to_beat=to_beat))
    saved = [
        SavedModel(lab, model, functools.partial(lambda n: timings()[n], n)) for n, model in enumerate(models)
    ]
    values = [aim.objective.measure(model) for model in saved]
    for estimate in values:
        if not (isinstance(estimate, Estimate) and all(0 <= x < math.inf for x in astuple(estimate))):
            raise LpcoreError(f"The objective gave {estimate!r:.80}, which is no positive Estimate.")
    wants_time = aim.can_time and (final or lab.settings.max_latency is not None)
    times = timings() if wants_time or timings.cache_info().currsize else [None] * len(models)
    return [
        Reading(
            aim.gain(values[0], value),
            model.size_bytes,
            value.value,
            values[0].value,
            timing,
            times[0],
            batch_size=model.batch_size,
        )
        for model, value, timing in zip(saved, values, times, strict=True)
    ]


def site_costs(lab: Lab, recipe: Recipe) -> Mapping[str, SiteCost] | None:
    if timed := lab.aim.cost_unit == "seconds":
        lab.residents.keep_only()  # the space runs a model of its own
    return lab.space.costs(recipe, timed=timed) if isinstance(lab.space, Costed) else None


def _work_left(lab: Lab, recipe: Recipe) -> float:
    """The recipe's multiply-adds as a share of the original's."""
    layout, unchanged = lab.space.layout, lab.registry.find("space", lab.job.space).unchanged
    freed = {site.name: unchanged for site in layout.sites if site.forced and unchanged}
    after, before = site_costs(lab, recipe), site_costs(lab, layout.mildest.with_choices(freed))
    if after is None or before is None:
        raise InputError("This space cannot count multiply-adds, which a foreign target or a ratio needs.")
    return (sum(cost.macs for cost in after.values()) + 1) / (sum(cost.macs for cost in before.values()) + 1)
