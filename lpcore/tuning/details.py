"""The content of `result.json`."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import define, field, frozen

from lpcore.config.convert import plain
from lpcore.registry import Registry
from lpcore.tuning import machine, verdict
from lpcore.tuning.goal import Aim, Limits
from lpcore.tuning.job import Job
from lpcore.tuning.journal import FORMAT_VERSION
from lpcore.tuning.sampling import Samples
from lpcore.tuning.scoring import MetricFacts
from lpcore.tuning.stages import Interface
from lpcore.tuning.study import Study
from lpcore.tuning.timing import Timing


@define
class Facts:
    """What a run has found out so far. It may be stopped before it knows any of those that have a default."""

    aim: Aim
    exports: Sequence[str]
    registry: Registry
    interface: Interface | None = None
    metric: MetricFacts | None = None
    samples: Samples | None = None
    made_up: bool = False
    limits: Limits | None = None
    original_latency: float | None = None
    stages: list[dict[str, Any]] = field(factory=list)
    study: Study | None = None


@frozen
class Ending:
    verdict: verdict.Verdict
    stopped_because: str
    seconds: float
    warnings: Iterable[str]


def details(
    job: Job, facts: Facts, ending: Ending, saved: str | None, names: list[str], frontier: list[Any] | None
) -> dict[str, Any]:
    settings, outcome, study = job.settings, ending.verdict, facts.study
    trial, reading = outcome.trial, outcome.reading
    original = reading.original_timing if reading else None
    result = {
        "format_version": FORMAT_VERSION,
        "status": outcome.status,
        "model": saved if outcome.status == "met" else None,
        "closest": None if outcome.status == "met" else saved,
        "files": names,
        "trials": len(study.trials) if study else 0,
        "stopped_because": ending.stopped_because,
        "seconds": round(ending.seconds, 1),
        "space": job.space,
        "backend": job.backend,
        "converts_to": [] if settings.via else facts.exports,
        "threads": job.runtime.threads,
        "target": settings.target,
        "metric": facts.metric and facts.metric.name,
        "compared": facts.metric and facts.metric.words,
        "samples": facts.samples
        and {k: getattr(facts.samples, k) for k in ("calibrated", "scored", "shared")},
        "made_up": facts.made_up,
        "objective": settings.objective,
        "objective_unit": facts.aim.objective.unit,
        "speed_measured": facts.aim.can_time,
        "limits": {
            "loss": facts.limits and facts.limits.allowed_loss,
            "latency_ms": settings.max_latency,
            "size_bytes": settings.max_size,
            "confidence": settings.confidence,
            **plain(settings.amount),
        },
        "baseline": {
            "metric": facts.limits and facts.limits.baseline,
            "latency_ms": original.latency_ms if original else facts.original_latency,
            "size_bytes": facts.interface and facts.interface.size_bytes,
            "objective": reading and reading.original_objective,
            **_served(original),
        },
        "best": None,
        "certainty": None,
        "objection": outcome.objection,
        "holdout": outcome.holdout,
        "coverage": outcome.coverage,
        "batch_dependence": outcome.batch_dependence,
        "reasons": study and trial and study.reasons.get(trial.recipe),
        **({job.space: outcome.description} if outcome.description else {}),
        "stages": facts.stages,
        "frontier": frontier,
        "machine": machine.description(),
        "versions": facts.registry.versions({job.adaptor, job.backend}),
        "warnings": list(ending.warnings),
    }
    if study and trial:
        measured = trial.measurement
        result["best"] = {
            "trial": trial.number,
            "metric": trial.metric,
            "loss": trial.loss,
            "estimated": trial.abandoned,
            "latency_ms": measured.latency_ms,
            "size_bytes": measured.size_bytes,
            "objective": measured.objective,
            "gain": measured.gain,
            "speedup": measured.speedup,
            **_served(reading.timing if reading else None),
        }
        if not (facts.samples and facts.samples.shared):
            spread = study.scored[trial.recipe].score.spread
            result["certainty"] = verdict.certainty(spread, trial.loss, study.limits, study.looks)
        result["closeness_checked"] = bool(
            trial.accurate and study.recall("drift", trial.recipe, mixed=False)
        )
    return dict(plain(result))


def _served(timing: Timing | None) -> dict[str, Any]:
    if not (timing and timing.percentiles):
        return {}
    return {"percentiles_ms": timing.percentiles, "requests_per_second": timing.rate and timing.rate.value}
