"""How far a candidate's answers drift from the original's, on a scale fine enough for few samples."""

import math
from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from lpcore import CheckRequest, Follows, Model, Observation
from lpcore.checks.batching import Mixer
from lpcore.measure.observing import Leader, Observer
from lpcore.metrics.closeness import Closeness, Decisions, Part
from lpcore.numerics.margins import expected_changes, margins_and_shifts

MOST_SAMPLES = 512
WORDS = {
    "decisions": "about {loss:.2%} of the decisions in {output} would change",
    "mask": "the masks in {output} lose {loss:.2%} of their overlap",
    "embedding": "the embeddings in {output} lose {loss:.2%} of their cosine",
    "values": "the values of {output} have a squared error of {loss:.2%}",
}


@frozen
class Drift:
    loss: float
    """A share, from 0 to 1."""
    words: str


class DriftMeter:
    def __init__(self, request: CheckRequest) -> None:
        self._observer = Observer(request.postprocess, request.runs, request.progress)
        self._seen = self._observer.of_original(request.original, request.data, MOST_SAMPLES)
        (closeness := Closeness()).prepare(self._seen)
        self._parts = closeness.parts

    def measure(self, model: Model, mixer: Mixer | None) -> Drift:
        """The drift of the part which drifts most. With a `mixer`, in its batches."""
        observer = evolve(self._observer, runs=mixer.runs) if mixer else self._observer
        found = list(observer.beside(self._seen, model, "Comparing with the original"))
        losses = [_loss(part, [part.of(each) for each in found]) for part in self._parts]
        loss, part = max(zip(losses, self._parts, strict=True), key=lambda pair: pair[0])
        return Drift(loss, WORDS[part.kind].format(loss=loss, output=part.output))


class LedDriftMeter:
    """Measures the drift of a model that `Follows`, whose later steps would all differ after one that does."""

    def __init__(self, original: Follows, request: CheckRequest) -> None:
        self._original, self._request = original, request
        self._leaders: dict[Mixer | None, Leader] = {}

    def measure(self, model: Model, mixer: Mixer | None) -> Drift:
        if mixer not in self._leaders:
            samples = mixer.joined(self._request.samples) if mixer else self._request.samples
            self._leaders[mixer] = Leader(self._original, samples, self._request.progress)
        loss = -math.expm1(-self._leaders[mixer].divergence(model, rough=False))
        return Drift(loss, f"each of the original's steps would be {loss:.2%} less likely")


def drift_meter(request: CheckRequest) -> DriftMeter | LedDriftMeter:
    original = request.original
    return LedDriftMeter(original, request) if isinstance(original, Follows) else DriftMeter(request)


def _loss(part: Part, observations: Sequence[Observation]) -> float:
    metric, name = part.metric, part.output
    counted = 1 - metric.value(np.concatenate([metric.rows(each) for each in observations]))
    if not counted < 1:
        return 1.0
    if not isinstance(metric, Decisions) or observations[0].reference[name].dtype.kind != "f":
        return counted
    pairs = [
        margins_and_shifts(
            *(each.batch.unpadded(metric.choices(side[name])) for side in (each.reference, each.outputs))
        )
        for each in observations
    ]
    return expected_changes(*map(np.concatenate, zip(*pairs, strict=True)))
