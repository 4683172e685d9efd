"""A strategy, a metric, an objective and a timer."""

import time
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from lpcore import (
    Array,
    Candidate,
    Estimate,
    InputError,
    Model,
    Observation,
    Resource,
    Study,
    TimerRequest,
    Timing,
)
from lpcore_example import ClimbOptions, DownloadOptions, MarginOptions


@frozen
class Climb:
    options: ClimbOptions

    def search(self, study: Study) -> None:
        layout = study.layout
        (likeliest,) = study.evaluate(layout.presets[:1])
        if likeliest.passed and not study.keeps_improving:
            return
        (best,) = study.evaluate([layout.mildest])
        # Probes are cheap, so they put the harmless sites first.
        alone = [layout.mildest.with_choices({site.name: site.options[-1]}) for site in layout.sites]
        damage = dict(zip(layout.sites, study.probe(alone), strict=True))
        for site in sorted(damage, key=damage.__getitem__)[: self.options.sites]:
            for trial in study.evaluate([best.recipe.with_choices({site.name: o}) for o in site.options[1:]]):
                if trial.accurate and trial.measurement.gain.value > best.measurement.gain.value:
                    best = trial


@frozen
class Margin:
    options: MarginOptions
    higher_is_better = True
    needs_labels = True
    needs_reference = False

    def rows(self, observation: Observation) -> Array:
        scores, labels = next(iter(observation.outputs.values())), observation.batch.labels
        if labels is None or scores.ndim != 2 or not np.isin(labels, range(scores.shape[1])).all():
            raise InputError("margin needs a score for each class, and labels that are class numbers.")
        is_label = np.arange(scores.shape[1]) == labels.reshape(-1, 1)
        lead = scores[is_label] - np.where(is_label, -np.inf, scores).max(axis=1)
        return np.asarray(lead > self.options.margin, np.float64)

    def value(self, rows: Array) -> float:
        return float(rows.mean())


@frozen
class Download:
    options: DownloadOptions
    unit = "s"
    higher_is_better = False
    resource: Resource = "bytes"

    def measure(self, candidate: Candidate) -> Estimate:
        return Estimate.exact(8 * candidate.size_bytes / (1e6 * self.options.bandwidth))


@frozen
class CpuTime:
    request: TimerRequest

    def compare(self, models: Sequence[Model], *, final: bool, to_beat: float) -> list[Timing]:
        # The models take turns, so that a machine's drift cancels out of each round's ratio.
        rounds = np.array([[self._ms(model) for model in models] for _ in range(10 if final else 6)])
        timings = []
        for own in rounds.T:
            # Of so few rounds, the extremes hold the median ratio in more than 95% of cases.
            low, median, high = np.quantile(rounds[:, 0] / own, [0, 0.5, 1]).tolist()
            timings.append(Timing(float(np.median(own)), Estimate(median, low, high), tuple(own.tolist())))
        return timings

    def _ms(self, model: Model) -> float:
        self.request.progress("Timing", 0, 0)
        start, runs = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.02:  # longer than a tick of this clock
            for batch in self.request.batches:
                model.run(batch.inputs)
            runs += len(self.request.batches)
        return 1000 * spent / runs
