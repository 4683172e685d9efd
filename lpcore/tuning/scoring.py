"""Chooses a run's metric, and checks it on the first batch."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from attrs import frozen

from lpcore import usercode
from lpcore.config import options
from lpcore.contracts.metric import Metric, Observation, Prepares
from lpcore.errors import InputError
from lpcore.metrics.answers import is_detector
from lpcore.metrics.classification import is_classifier
from lpcore.metrics.closeness import Closeness
from lpcore.metrics.function import FunctionMetric
from lpcore.registry import Registry
from lpcore.tuning.job import Job

DETECTIONS = "map-agreement"


@frozen
class MetricFacts:
    name: str
    higher_is_better: bool
    words: str | None = None
    """What it compares."""


def _label_free_name(registry: Registry, first: Observation) -> str:
    if not is_detector(first.outputs, first.batch):
        return "closeness"
    if not any(metric.name == DETECTIONS and not metric.lacks for metric in registry.descriptors("metric")):
        raise InputError(
            "The model's outputs are a detector's, which are judged by their detections. Install lpcore_tasks "
            "with pycocotools for that, or name another --metric."
        )
    return DETECTIONS


def _default_name(job: Job, registry: Registry, first: Observation) -> str:
    if job.suggested_metric.exists():
        return str(json.loads(job.suggested_metric.read_text()))
    if first.batch.labels is None:
        return _label_free_name(registry, first)
    if is_classifier(first):
        return "top1"
    shapes = ", ".join(f"{name}{list(array.shape)}" for name, array in first.outputs.items())
    raise InputError(
        f"The data has labels ({first.batch.labels.dtype}{list(first.batch.labels.shape)}), but with the "
        f"outputs {shapes} the model is not plainly a classifier. Name a --metric; closeness suits any model."
    )


def create_metric(
    job: Job, registry: Registry, first: Observation, several: Callable[[], Iterable[Observation]]
) -> tuple[Metric, MetricFacts]:
    """`first` and `several` are the original's outputs."""
    chosen: Any = job.settings.metric or _default_name(job, registry, first)
    words = None
    metric: Metric
    if hasattr(chosen, "rows"):
        name, metric = type(chosen).__name__, chosen
    elif callable(chosen) or usercode.split_reference(chosen):
        function = usercode.function(chosen, "--metric")
        name = getattr(function, "__name__", "metric")
        metric = FunctionMetric(function, higher_is_better=not job.settings.lower_is_better)
    else:
        descriptor = registry.find("metric", name := str(chosen))
        metric, summary = options.create(descriptor, job.settings.set), descriptor.summary.rstrip(".")
        words = summary if summary[1:2].isupper() else summary[:1].lower() + summary[1:]
    if isinstance(metric, Closeness):
        metric.prepare(several())
        words = f"{metric.words}, against the original's own outputs"
    if job.settings.lower_is_better and metric.higher_is_better:
        raise InputError(f"--lower-is-better is for functions. For the metric {name}, higher is better.")
    check_metric(metric, name, first, "the data")
    return metric, MetricFacts(name, metric.higher_is_better, words)


def check_metric(metric: Metric, name: str, first: Observation, source: str) -> None:
    if metric.needs_labels and first.batch.labels is None:
        raise InputError(
            f"The metric {name} needs labels, and {source} has none. Add them, or use closeness."
        )
    if not isinstance(metric, Prepares):
        metric.rows(first)  # so that labels or outputs of the wrong form are reported before any long work
