"""What a search has found out so far, and the outcome that this makes."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
from attrs import define, evolve, field

from lpcore.contracts import (
    Best,
    EarlierSearch,
    Figures,
    FrontierModel,
    Outcome,
    Package,
    SampleCounts,
    StatedLimits,
    Stop,
    Timing,
)
from lpcore.measure.evaluation import Part
from lpcore.measure.goal import Aim, Limits
from lpcore.measure.job import Job
from lpcore.measure.originals import Interface
from lpcore.measure.scoring import MetricFacts
from lpcore.output.journal import FORMAT_VERSION
from lpcore.process import machine
from lpcore.registry import Registry
from lpcore.run.sampling import Samples
from lpcore.search.study import Study
from lpcore.search.verdict import Verdict, accurate_miss, certainty, loss_bound, near_miss, noise_warning


class Saved(NamedTuple):
    """What lies in the output folder."""

    model: str | None = None
    files: tuple[str, ...] = ()
    frontier: tuple[FrontierModel, ...] | None = None
    companions: tuple[str, ...] = ()
    package: Package | None = None


@define
class Facts:
    """A search may be stopped before it knows any of those that have a default."""

    aim: Aim
    converts_to: tuple[str, ...]
    shows_shares: bool = False
    """The user stated a relative limit, which this search was handed in the metric's units."""
    interface: Interface | None = None
    samples: Samples | None = None
    metric: MetricFacts | None = None
    metric_figures: Mapping[str, float] | None = None
    """The original's."""
    made_up: bool = False
    limits: Limits | None = None
    stages: list[EarlierSearch] = field(factory=list)
    recipe_stages: list[Mapping[str, Any]] = field(factory=list)
    """What `recipe.json` lists before this search."""
    original_latency: float | None = None
    study: Study | None = None
    verdict: Verdict = field(factory=lambda: Verdict("not_met"))
    stop: Stop = "no_time"

    @property
    def trials(self) -> int:
        return len(self.study.trials) if self.study else 0

    @property
    def loss_set_by(self) -> str | None:
        return "max_loss" if self.shows_shares else self.limits.tightest if self.limits else None

    def outcome(
        self, job: Job, saved: Saved, seconds: float, warnings: tuple[str, ...], registry: Registry
    ) -> Outcome:
        settings, verdict, study, trial = job.settings, self.verdict, self.study, self.verdict.trial
        counts, limits = self._counts(), self._limits
        # A space that only chooses how a model is run says itself how to load it.
        package = saved.package if registry.find("space", job.space).changes_weights else None
        findings, timing = verdict.findings, verdict.reading.timing if verdict.reading else None
        dependence = [each.batch_dependence for each in findings if each.batch_dependence is not None]
        away = ["on the device"] if settings.device_facts and not settings.device else []
        return Outcome(
            format_version=FORMAT_VERSION,
            status=verdict.status,
            model=saved.model if verdict.status == "met" else None,
            closest=None if verdict.status == "met" else saved.model,
            files=saved.files,
            companions=saved.companions,
            loading=package.loading if package else None,
            loading_in_javascript=package.javascript if package else None,
            trials=self.trials,
            stop=self.stop,
            seconds=round(seconds, 1),
            space=job.space,
            backend=job.backend,
            timer=job.timer,
            converts_to=self.converts_to,
            threads=job.runtime.threads,
            batch_size=verdict.reading.batch_size if verdict.reading else None,
            latency_statistic=timing.statistic if timing else None,
            target=settings.target,
            metric=self.metric.name if self.metric else None,
            higher_is_better=limits.higher_is_better if limits else None,
            compared=self.metric.words if self.metric else None,
            samples=counts,
            made_up=self.made_up,
            objective=settings.objective,
            objective_unit=self.aim.objective.unit,
            speed_measured=self.aim.can_time,
            limits=StatedLimits(
                loss=limits.allowed_loss if limits else None,
                loss_set_by=self.loss_set_by,
                max_loss=settings.relative_loss,
                max_loss_abs=settings.max_loss_abs,
                min_metric=settings.min_metric,
                latency_ms=settings.max_latency,
                size_bytes=settings.max_size,
                confidence=settings.confidence,
                **attrs.asdict(settings.amount),
            ),
            baseline=self._baseline(),
            best=self._best(),
            near_miss=near_miss(study) if study and verdict.status != "met" else None,
            accurate_miss=accurate_miss(study) if study and verdict.status == "not_met" else None,
            certainty=certainty(study, trial) if study and trial and not (counts and counts.shared) else None,
            objection=verdict.objection.words if verdict.objection else None,
            objection_kind=verdict.objection.kind if verdict.objection else None,
            closeness_checked=bool(trial and trial.accurate) and any(f.closeness_checked for f in findings),
            batch_dependence=max(dependence, default=None),
            unchecked=(*(where for each in findings for where in each.unchecked), *away),
            holdout=verdict.holdout,
            coverage=verdict.coverage,
            reasons=study.reasons.get(trial.recipe) if study and trial else None,
            description=verdict.description,
            stages=tuple(self.stages),
            frontier=saved.frontier,
            machine=machine.description(),
            device=settings.device_facts,
            on_device=next((each.on_device for each in findings if each.on_device), None),
            versions=registry.versions({job.adaptor, job.backend}),
            warnings=(*warnings, *noise_warning(trial)),
        )

    @property
    def _part(self) -> Part | None:
        """The samples that the chosen trial was scored on, where that could be fewer than all."""
        study, trial = self.study, self.verdict.trial
        return study.scored[trial.recipe].score.part if study and trial else None

    @property
    def _limits(self) -> Limits | None:
        return (
            evolve(self.limits, baseline=self._part.original) if self.limits and self._part else self.limits
        )

    def _counts(self) -> SampleCounts | None:
        counts, part = self.samples.counts if self.samples else None, self._part
        if counts and counts.scored and part:
            return evolve(counts, scored=part.samples, unscored=counts.scored - part.samples)
        return counts

    def _baseline(self) -> Figures:
        reading = self.verdict.reading
        timing = reading.original_timing if reading else None
        return Figures(
            metric=self._limits.baseline if self._limits else None,
            latency_ms=timing.latency_ms if timing else self.original_latency,
            size_bytes=self.interface.size_bytes if self.interface else None,
            objective=reading.original_objective if reading else None,
            further=_further(timing, self._part.figures if self._part else self.metric_figures),
            **_served(timing),
        )

    def _best(self) -> Best | None:
        if (trial := self.verdict.trial) is None:
            return None
        shown = ("latency_ms", "size_bytes", "objective", "gain", "speedup", "removed")
        figures = {name: getattr(trial.measurement, name) for name in shown}
        figures |= _served(timing := self.verdict.reading.timing if self.verdict.reading else None)
        scored = self.study.scored[trial.recipe].score.figures if self.study else None
        figures["further"] = _further(timing, scored, self.verdict.figures)
        figures["metric"] = trial.metric
        figures["loss_bound"] = loss_bound(self.study, trial) if self.study else None
        return Best(trial=trial.number, estimated=trial.abandoned, loss=trial.loss, **figures)


def _further(timing: Timing | None, *others: Mapping[str, float] | None) -> dict[str, float] | None:
    parts = (*others, timing.figures if timing else None)
    return {name: value for part in parts for name, value in (part or {}).items()} or None


def _served(timing: Timing | None) -> dict[str, Any]:
    rate = timing.rate.value if timing and timing.rate else None
    return {"percentiles_ms": timing.percentiles if timing else None, "requests_per_second": rate}


@contextlib.contextmanager
def collected_warnings() -> Iterator[dict[str, None]]:
    """Gives lpcore's warnings, each once and in order, as they come."""
    log = logging.getLogger("lpcore")
    messages: dict[str, None] = {}

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            messages[record.getMessage()] = None
        return True

    log.addFilter(note)
    try:
        yield messages
    finally:
        log.removeFilter(note)
