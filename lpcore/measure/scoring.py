"""Chooses a run's metric, and checks that it can show a loss."""

import json
import logging
import math
from collections.abc import Callable, Iterable
from typing import Any

from attrs import frozen

from lpcore import usercode
from lpcore.config import options
from lpcore.config.settings import Settings
from lpcore.config.units import format_figure
from lpcore.contracts import Chooses, Composite, Metric, Observation, Prepares, UsesCompanions
from lpcore.errors import InputError
from lpcore.measure.evaluation import Score
from lpcore.measure.goal import Limits
from lpcore.measure.intervals import FEWEST_SAMPLES
from lpcore.measure.job import Job
from lpcore.registry import Registry

log = logging.getLogger("lpcore")

# As shares of the way from a constant answer to a perfect score: a lead under the first is never one, and a
# lead over the second always is. Between them, it has to be more than noise.
LEAST_LEAD, SURE_LEAD = 0.02, 0.33


@frozen
class MetricFacts:
    name: str
    higher_is_better: bool
    words: str | None = None
    """What it compares."""


def suggested_metric(job: Job) -> str | None:
    return str(json.loads(job.suggested_metric.read_text())) if job.suggested_metric.exists() else None


def create_metric(
    job: Job, registry: Registry, first: Observation, several: Callable[[], Iterable[Observation]]
) -> tuple[Metric, MetricFacts]:
    """Makes the metric that the user, the reader or `auto` names. It sees the original's outputs."""
    chosen: Any = job.settings.metric or suggested_metric(job) or "auto"
    words = None
    metric: Metric
    if hasattr(chosen, "rows"):
        name, metric = type(chosen).__name__, chosen
    elif callable(chosen) or usercode.split_reference(chosen):
        function = usercode.function(chosen, "--metric")
        name = getattr(function, "__name__", "metric")
        metric = registry.find("metric", "function").create(None, function, not job.settings.lower_is_better)
    else:
        metric = options.create(registry.find("metric", name := str(chosen)), job.settings.set)
        if isinstance(metric, Chooses):
            name = metric.choose(first, [d.name for d in registry.descriptors("metric") if not d.lacks])
            metric = options.create(registry.find("metric", name), job.settings.set)
        summary = registry.find("metric", name).summary.rstrip(".")
        words = summary if summary[1:2].isupper() else summary[:1].lower() + summary[1:]
    if isinstance(metric, UsesCompanions):
        metric.use_companions(job.companions)
    if isinstance(metric, Composite) or (metric.needs_labels and isinstance(metric, Prepares)):
        metric.prepare(several())
    if isinstance(metric, Composite):
        words = f"{metric.words}, against the original's own outputs"
    if job.settings.lower_is_better and metric.higher_is_better:
        raise InputError(f"--lower-is-better is for functions. For the metric {name}, higher is better.")
    check_metric(metric, name, first, "the data")
    return metric, MetricFacts(name, metric.higher_is_better, words)


def check_metric(metric: Metric, name: str, first: Observation, source: str) -> None:
    if metric.needs_labels and first.batch.labels is None:
        raise InputError(f"The metric {name} needs labels, and {source} has none. Add some or use closeness.")
    if metric.needs_labels or not isinstance(metric, Prepares):
        metric.rows(first)  # so that labels or outputs of the wrong form are reported before any long work


def is_telling(baseline: Score, higher_is_better: bool) -> bool:
    """Whether the original's score is a number that plainly leads a constant answer's, so that a loss can show."""
    if baseline.metric is None or not math.isfinite(baseline.metric):
        return False
    if baseline.constant is None:
        return True
    sign, best = (1, 1) if higher_is_better else (-1, 0)
    lead, way = sign * (baseline.metric - baseline.constant), sign * (best - baseline.constant)
    noise = math.inf if baseline.error is None else 2 * baseline.error
    return lead > max(0.0, LEAST_LEAD * way, min(noise, SURE_LEAD * way))


def limits_from(baseline: Score, metric: MetricFacts, settings: Settings) -> Limits:
    """The limits that follow from the original's score. Refuses a score against which no loss can show."""
    value, constant, its = baseline.metric, baseline.constant, f"The original model's {metric.name}"
    if value is None:
        raise InputError(f"{its} is NaN or infinite. Check the data and the metric.")
    if constant is not None and not is_telling(baseline, metric.higher_is_better):
        raise InputError(
            f"{its} is {format_figure(value)}, and a constant answer scores {format_figure(constant)} on these "
            "labels, so they cannot show a loss. Check the order of the classes (--label-names, --label-shift) "
            "and the preprocessing, and that the labels vary. Or compare with the original's own answers: "
            "--metric closeness."
        )
    log.info("%s is %s.", its, format_figure(value))
    if value == 0 and settings.relative_loss is not None:
        log.warning("The original's metric is 0, so a relative loss allows none. Consider --max-loss-abs.")
    if settings.confidence and baseline.samples < FEWEST_SAMPLES:
        raise InputError(
            f"--confidence needs a score for each of at least {FEWEST_SAMPLES} samples, and there are "
            f"{baseline.samples}. Give more data, or let eval_fn return per-sample scores."
        )
    return Limits(settings, value, metric.higher_is_better)
