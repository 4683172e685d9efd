"""Closeness: how well each output keeps what a user acts on. It needs no labels, and the worst part counts."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from attrs import evolve, frozen

from lpcore import Array, Arrays, Batch, Metric, Observation
from lpcore.metrics.answers import Kind, are_shares, as_planes, as_vectors, kinds_of
from lpcore.metrics.fidelity import Fidelity
from lpcore.numerics import are_probabilities, softmax_divergence

RECOGNISED_BATCHES = 32
WORDS: dict[Kind, str] = {
    "decisions": "the share of decisions that stay the same",
    "mask": "the overlap of the masks (IoU)",
    "embedding": "the angle between embeddings (cosine)",
    "values": "the squared error of the values",
}


class _LabelFree:
    higher_is_better = True
    needs_labels = False
    needs_reference = True


def _only(observation: Observation) -> tuple[Array, Array]:
    """The original's output and the candidate's."""
    (reference,), (output,) = observation.reference.values(), observation.outputs.values()
    return reference, output if output.shape == reference.shape else np.full(reference.shape, np.nan)


def _per_sample(values: Array, observation: Observation) -> Array:
    """[samples, 2]: the sum over each sample's real positions, and their number."""
    mask = observation.batch.mask
    real = np.ones(values.shape, bool)
    if mask is not None and mask.shape == values.shape[:2]:
        real &= mask.reshape(mask.shape + (1,) * (values.ndim - 2))
    sums = [array.reshape(len(values), -1).sum(1) for array in (np.where(real, values, 0), real)]
    return np.stack(sums, axis=1).astype(np.float64)


class _Mean(_LabelFree):
    def value(self, rows: Array) -> float:
        return float(rows[:, 0].sum() / rows[:, 1].sum())


@frozen
class Decisions(_Mean):
    threshold: float | None
    """Where each score means yes. None where the scores compete, and the best one is the answer."""

    def choices(self, array: Array) -> Array:
        """[samples, ..., options], of which the largest is the decision."""
        scores = as_vectors(array).astype(np.float64)
        if self.threshold is None:
            return scores
        return np.stack([np.full_like(scores, self.threshold), scores], axis=-1)

    def decided(self, array: Array) -> Array:
        """The number of each best option, and -1 where there is a NaN."""
        scores = as_vectors(array) if self.threshold is None else self.choices(array)
        return np.where(np.isnan(scores).any(-1), -1, scores.argmax(-1)).astype(
            np.min_scalar_type(-scores.shape[-1])
        )

    def rows(self, observation: Observation) -> Array:
        reference, output = _only(observation)
        if reference.dtype.kind != "f":
            return _per_sample(reference == output, observation)
        before, after = self.decided(reference), self.decided(output)
        return _per_sample((before == after) & (after >= 0), observation)


class Angle(_Mean):
    def rows(self, observation: Observation) -> Array:
        before, after = (as_vectors(array).astype(np.float64) for array in _only(observation))
        lengths = np.linalg.norm(before, axis=-1) * np.linalg.norm(after, axis=-1)
        is_same = (before == after).all(-1).astype(np.float64)
        return _per_sample(
            np.divide((before * after).sum(-1), lengths, out=is_same, where=lengths > 0), observation
        )


@frozen
class Overlap(_LabelFree):
    """Intersection over union of all that is not background, which is class 0."""

    threshold: float

    def decided(self, array: Array) -> Array:
        """[samples, height, width]: the class of each pixel, and -1 where there is a NaN."""
        planes = as_planes(array)
        found = planes[:, 0] > self.threshold if planes.shape[1] == 1 else planes.argmax(1)
        return np.where(np.isnan(planes).any(1), -1, found).astype(np.min_scalar_type(-planes.shape[1]))

    def _classes(self, array: Array) -> Array:
        return as_planes(self.decided(array) if array.dtype.kind == "f" else array)

    def rows(self, observation: Observation) -> Array:
        before, after = map(self._classes, _only(observation))
        drawn = (before != 0) | (after != 0)
        sums = [pixels.reshape(len(drawn), -1).sum(1) for pixels in (drawn & (before == after), drawn)]
        return np.stack(sums, axis=1).astype(np.float64)

    def value(self, rows: Array) -> float:
        both, either = rows.sum(0)
        return float(both / either) if either else 1.0


@frozen
class Part:
    """One way of comparing one output."""

    output: str
    kind: Kind
    metric: Metric

    def of(self, observation: Observation) -> Observation:
        outputs, reference = (
            {self.output: side[self.output]} for side in (observation.outputs, observation.reference)
        )
        return evolve(observation, outputs=outputs, reference=reference)


def _metric(kind: Kind, name: str, seen: Sequence[Observation]) -> Metric:
    arrays = [each.outputs[name] for each in seen]
    if kind in ("values", "embedding"):
        return Fidelity() if kind == "values" else Angle()
    if arrays[0].dtype.kind != "f":
        return Overlap(0) if kind == "mask" else Decisions(None)
    threshold = 0.5 if all(map(are_shares, arrays)) else 0.0
    if kind == "mask":
        return Overlap(threshold)
    scores = as_vectors(arrays[0])
    is_each_its_own = scores.shape[-1] == 1 or (threshold and not are_probabilities(scores))
    return Decisions(threshold if is_each_its_own else None)


class Closeness(_LabelFree):
    """The metric `closeness`. A row holds the rows of all parts, side by side."""

    def __init__(self) -> None:
        self.parts: list[Part] = []

    def prepare(self, observations: Iterable[Observation]) -> None:
        """Recognises the kinds of the outputs from the first few of the original's, once."""
        if self.parts:
            return
        seen = list(itertools.islice(observations, RECOGNISED_BATCHES))
        self.parts = [
            Part(name, kind, _metric(kind, name, seen))
            for name in seen[0].outputs
            for kind in kinds_of(name, seen)
        ]
        for part in self.parts:
            if isinstance(part.metric, Fidelity):
                part.metric.prepare(map(part.of, seen))
        self._ranks = {name: array.ndim for name, array in seen[0].outputs.items()}
        self._ends = np.cumsum([rows.shape[1] for rows in self._rows(seen[0])])

    @property
    def words(self) -> str:
        outputs: dict[Kind, list[str]] = {}
        for part in self.parts:
            outputs.setdefault(part.kind, []).append(part.output)
        listed = "; ".join(f"{WORDS[kind]} in {', '.join(names)}" for kind, names in outputs.items())
        return listed + "; whichever is worst" * (len(self.parts) > 1)

    def condensed(self, outputs: Arrays, batch: Batch) -> Arrays:
        """The outputs, where each that is compared only by its decisions has become those."""
        kept = dict(outputs)
        for name, array in outputs.items():
            metrics = [part.metric for part in self.parts if part.output == name]
            if (
                array.dtype.kind == "f"
                and array.size
                and len(metrics) == 1
                and array.ndim == self._ranks[name]
            ):
                kept[name] = (
                    metrics[0].decided(array) if isinstance(metrics[0], Decisions | Overlap) else array
                )
        return kept

    def _rows(self, observation: Observation) -> list[Array]:
        return [part.metric.rows(part.of(observation)) for part in self.parts]

    def rows(self, observation: Observation) -> Array:
        return np.concatenate(self._rows(observation), axis=1)

    def split(self, rows: Array) -> Iterator[tuple[Metric, Array]]:
        return zip((part.metric for part in self.parts), np.split(rows, self._ends[:-1], axis=1), strict=True)

    def value(self, rows: Array) -> float:
        return float(np.min([metric.value(own) for metric, own in self.split(rows)]))

    def divergence(self, observation: Observation) -> float:
        return sum(_divergence(part, part.of(observation)) for part in self.parts)


def _divergence(part: Part, observation: Observation) -> float:
    """A smooth stand-in for the part's loss, which a few samples can rank models by."""
    reference, output = _only(observation)
    is_decided = part.kind in ("decisions", "mask") and reference.dtype.kind == "f"
    if not is_decided:
        return max(0.0, 1 - part.metric.value(part.metric.rows(observation)))
    if part.kind == "mask":
        sides: Iterable[Array] = (np.moveaxis(as_planes(array), 1, -1) for array in (reference, output))
    else:
        sides = (observation.batch.unpadded(as_vectors(array)) for array in (reference, output))
    before, after = sides
    if before.shape[-1] == 1 or (are_shares(before) and not are_probabilities(before)):
        return float(np.mean(np.square(after - before, dtype=np.float64)))
    return softmax_divergence(before, after)
