"""Top-1, top-k and agreement, for one answer a sample or one a position."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore.contracts import IGNORED_LABEL
from lpcore.errors import unknown
from lpcore.metrics.options import OutputOptions, TopKOptions
from lpcore.numerics import softmax_divergence

ANSWERS = "lpcore.answers"  # the name of condensed outputs


def class_scores(outputs: Arrays, batch: Batch, options: OutputOptions) -> Array:
    """[samples, ..., classes], or [samples] from a model that answers with the class itself."""
    name = options.output
    if name is not None and name not in outputs:
        raise unknown("model output", name, outputs)
    scores = outputs[name or next(iter(outputs))]
    if options.axis is not None:
        if options.axis % scores.ndim == 0 or abs(options.axis) >= scores.ndim:
            raise InputError(
                f"The axis {options.axis} cannot hold the classes of a {list(scores.shape)} output."
            )
        return np.moveaxis(scores, options.axis, -1)
    while scores.ndim > 2 and scores.shape[-1] == 1:  # [N, C, 1, 1] from a convolutional head
        scores = scores[..., 0]
    if scores.ndim == 2 and scores.shape[1] == 1 and scores.dtype.kind != "f":
        return scores[:, 0]
    if scores.dtype.kind == "f" and (scores.ndim < 2 or scores.shape[-1] < 2):
        raise InputError(
            f"The model's output has shape {list(scores.shape)}, which is not a score for each class. "
            "Choose another --metric, such as fidelity."
        )
    has_positions = scores.ndim == 3 and any(
        a.shape[:2] == scores.shape[:2] for a in batch.inputs.values() if a.ndim < 4
    )
    if scores.dtype.kind == "f" and scores.ndim > 2 and not has_positions:
        raise InputError(
            f"The model's output has shape {list(scores.shape)}, and which axis holds the classes is not plain. "
            "Name it, as in --set agreement.axis=1, or choose another --metric."
        )
    return scores


def is_classifier(observation: Observation) -> bool:
    """Whether outputs and labels leave no doubt that top-1 is meant."""
    labels = observation.batch.labels
    try:
        scores = class_scores(observation.outputs, observation.batch, OutputOptions())
    except InputError:
        return False
    if labels is None or scores.ndim > 2:
        return False
    if labels.shape == scores.shape and scores.ndim == 2:
        return _is_one_hot(labels)
    return labels.size == len(scores) and (labels.dtype.kind != "f" or bool((labels % 1 == 0).all()))


def _is_one_hot(labels: Array) -> bool:
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(-1) == 1).all())


def _class_labels(labels: Array, scores: Array) -> Array:
    if labels.shape == scores.shape and _is_one_hot(labels):
        labels = np.asarray(labels.argmax(-1))
    if labels.size != scores[..., 0].size:
        raise InputError(
            f"Labels of shape {list(labels.shape)} do not fit class scores of shape {list(scores.shape)}."
        )
    if labels.dtype.kind not in "iubf" or (labels % 1 != 0).any():
        raise InputError(f"Labels must be class numbers, but one is {labels.flat[0].item()!r}.")
    labels = labels.astype(np.int64).reshape(scores.shape[:-1])
    classes = scores.shape[-1]
    outside = (labels >= classes) | ((labels < 0) & ((labels != IGNORED_LABEL) | (labels.ndim == 1)))
    if outside.any():
        raise InputError(
            f"The label {labels[outside][0]} is out of range: the model has classes 0 to {classes - 1}. "
            "If the labels are off by a constant, set --label-shift."
        )
    return labels


class _HitRate:
    higher_is_better = True

    def __init__(self, options: OutputOptions) -> None:
        self._options = options

    def value(self, rows: Array) -> float:
        return float(rows.mean() if rows.ndim == 1 else rows[:, 0].sum() / rows[:, 1].sum())

    def divergence(self, observation: Observation) -> float:
        scores = class_scores(observation.outputs, observation.batch, self._options)
        reference = class_scores(observation.reference, observation.batch, self._options)
        if scores.dtype.kind != "f":
            return float(np.mean(scores != reference))
        return softmax_divergence(observation.batch.unpadded(reference), observation.batch.unpadded(scores))

    @staticmethod
    def _tally(hits: Array, scored: Array, mask: Array | None) -> Array:
        if hits.ndim == 1:
            return hits.astype(np.float64)
        if mask is not None and mask.shape == hits.shape:
            scored = scored & mask
        positions = tuple(range(1, hits.ndim))
        return np.stack([(hits & scored).sum(positions), scored.sum(positions)], axis=1).astype(np.float64)


class TopK(_HitRate):
    needs_labels = True
    needs_reference = False

    def __init__(self, options: TopKOptions) -> None:
        super().__init__(options)
        self._k = options.k

    def rows(self, observation: Observation) -> Array:
        scores, labels = (
            class_scores(observation.outputs, observation.batch, self._options),
            observation.batch.labels,
        )
        assert labels is not None
        if scores.ndim == 1:
            if self._k > 1:
                raise InputError("The model gives one answer and no scores, so only top1 can be measured.")
            return np.asarray(scores == labels.reshape(scores.shape), np.float64)
        labels = _class_labels(labels, scores)
        index = np.maximum(labels, 0)[..., None]
        own = np.take_along_axis(scores, index, axis=-1)
        # Ties go to the lower class, as with argmax, so that constant scores are not always right.
        ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[-1]) < index))
        hits = (ahead.sum(-1) < self._k) & ~np.isnan(scores).any(-1)
        return self._tally(hits, labels != IGNORED_LABEL, observation.batch.mask)

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        counts: Counter[object] = Counter()
        for batch in batches:
            labels = np.asarray(batch.labels)
            if labels.ndim > 1 and labels.shape[-1] > 1 and _is_one_hot(labels):
                labels = np.asarray(labels.argmax(-1))
            real = (
                labels[batch.mask] if batch.mask is not None and batch.mask.shape == labels.shape else labels
            )
            counts.update(dict(zip(*np.unique(real[real != IGNORED_LABEL], return_counts=True), strict=True)))
        return float(sum(count for _, count in counts.most_common(self._k)) / counts.total())


class Top1(TopK):
    def __init__(self, options: OutputOptions) -> None:
        super().__init__(TopKOptions(options.output, options.axis, k=1))


class Agreement(_HitRate):
    needs_labels = False
    needs_reference = True

    def condensed(self, outputs: Arrays, batch: Batch) -> Arrays:
        """The answers, with -1 where a score is NaN."""
        if ANSWERS in outputs:
            return outputs
        scores = class_scores(outputs, batch, self._options)
        if scores.dtype.kind == "f":
            scores = np.where(np.isnan(scores).any(-1), -1, scores.argmax(-1))
        return {ANSWERS: scores}

    def rows(self, observation: Observation) -> Array:
        answers, reference = (
            self.condensed(side, observation.batch)[ANSWERS]
            for side in (observation.outputs, observation.reference)
        )
        hits = answers == reference
        return self._tally(hits, np.ones_like(hits), observation.batch.mask)
