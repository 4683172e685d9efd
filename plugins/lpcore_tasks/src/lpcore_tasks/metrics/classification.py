"""F1, Matthews correlation and AUC."""

import warnings
from collections.abc import Iterable

import numpy as np
from attrs import frozen
from scipy.special import softmax
from sklearn import metrics

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore.numerics import are_probabilities, softmax_divergence
from lpcore_tasks.labels import IGNORED
from lpcore_tasks.metrics.base import (
    AgainstLabels,
    class_labels,
    misfit,
    numeric_labels,
    output,
    usual_threshold,
)
from lpcore_tasks.metrics.options import DecisionOptions, OutputOptions


def _scores(outputs: Arrays, name: str | None) -> Array:
    """[samples, ..., width]: a score for each class, or one for the second of two."""
    scores = output(outputs, name)
    if scores.ndim == 4 and scores.shape[2:] == (1, 1):  # from a convolutional head
        return scores[:, :, 0, 0]
    return scores[:, None] if scores.ndim == 1 else scores


def _labelled_scores(observation: Observation, name: str | None) -> tuple[Array, Array]:
    """Labels [n] and scores [n, width], of the samples or positions that are scored."""
    scores, labels = _scores(observation.outputs, name), numeric_labels(observation)
    width = scores.shape[-1]
    if labels.shape == scores.shape and width > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(-1) == 1).all()):
            raise InputError(
                "A sample has several labels or none. Use f1-micro or f1-macro with multilabel=true."
            )
        labels = np.asarray(labels.argmax(-1))
    if labels.size * width != scores.size:
        raise misfit("one label for each set of class scores", [labels, scores])
    answers_with_class = scores.dtype.kind != "f"
    labels = class_labels(labels, 2**31 if answers_with_class else max(width, 2)).reshape(scores.shape[:-1])
    scored, mask = labels != IGNORED, observation.batch.mask
    if mask is not None and mask.shape == scored.shape:
        scored &= mask
    return labels[scored], scores[scored]


@frozen
class _Scored(AgainstLabels):
    options: OutputOptions

    def _divergence(self, observation: Observation, *, independent: bool) -> float:
        sides = (_scores(side, self.options.output) for side in (observation.reference, observation.outputs))
        reference, scores = map(observation.batch.unpadded, sides)
        if scores.dtype.kind != "f":
            return float(np.mean(scores != reference))
        if independent or scores.shape[-1] == 1:  # a difference of logits or probabilities needs no softmax
            return float(np.mean(np.square(scores - reference, dtype=np.float64)))
        return softmax_divergence(reference, scores)


@frozen
class _Decisions(_Scored):
    """A metric of the classes that a model answers with.

    A row holds the labels, as many answers, and whether those are still scores. Scores meet their threshold in
    `value`, since one batch may not show whether they are logits.
    """

    options: DecisionOptions

    def rows(self, observation: Observation) -> Array:
        if self.options.multilabel:
            labels, answers = numeric_labels(observation), _scores(observation.outputs, self.options.output)
            if labels.shape != answers.shape or labels.ndim != 2:
                raise misfit("a label and a score for each class", [labels, answers])
            labels, undecided = class_labels(labels, 2), True
        else:
            labels, scores = _labelled_scores(observation, self.options.output)
            undecided = scores.shape[1] == 1 and scores.dtype.kind == "f"
            answers = scores
            if scores.shape[1] > 1:
                answers = np.where(np.isnan(scores).any(1), np.nan, scores.argmax(1))
        return np.column_stack([labels, answers, np.full(len(labels), undecided)]).astype(np.float64)

    def value(self, rows: Array) -> float:
        if not len(rows) or np.isnan(rows).any():
            return np.nan
        labels, answers = np.hsplit(rows[:, :-1], 2)
        if rows[0, -1]:
            usual = usual_threshold(answers)
            answers = answers > (usual if self.options.threshold is None else self.options.threshold)
        if labels.shape[1] == 1:
            labels, answers = labels[:, 0], answers[:, 0]
        with warnings.catch_warnings(action="ignore"):  # a subset of the rows may lack a class
            return float(self._score(labels.astype(np.int64), answers.astype(np.int64)))

    def divergence(self, observation: Observation) -> float:
        return self._divergence(observation, independent=self.options.multilabel)

    def _score(self, labels: Array, answers: Array) -> float:
        raise NotImplementedError


class _F1(_Decisions):
    average: str

    def _score(self, labels: Array, answers: Array) -> float:
        return float(metrics.f1_score(labels, answers, average=self.average, zero_division=0))

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        labels = np.hsplit(rows[:, :-1], 2)[0].astype(np.int64)
        if labels.shape[1] > 1:  # yes to the commonest classes, for each number of them
            ranks = np.argsort(np.argsort(-labels.sum(0)))
            answers = [ranks < count for count in np.unique(np.geomspace(1, len(ranks), 12).round())]
        else:
            labels = labels[:, 0]
            answers = [np.bincount(labels).argmax(), 1]
        with warnings.catch_warnings(action="ignore"):
            return max(
                self._score(labels, np.broadcast_to(each, labels.shape).astype(np.int64)) for each in answers
            )


class MicroF1(_F1):
    average = "micro"


class MacroF1(_F1):
    average = "macro"


class BinaryF1(_F1):
    average = "binary"

    def rows(self, observation: Observation) -> Array:
        rows = super().rows(observation)
        width = _scores(observation.outputs, self.options.output).shape[-1]
        if self.options.multilabel or width > 2 or (rows[rows[:, -1] == 0, :2] > 1).any():
            raise InputError("f1 is for two classes, and there are more. Choose f1-macro or f1-micro.")
        return rows


class Matthews(_Decisions):
    def _score(self, labels: Array, answers: Array) -> float:
        return float(metrics.matthews_corrcoef(labels.ravel(), answers.ravel()))

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        return 0.0


class Auc(_Scored):
    """Area under the ROC curve. With more than two classes, the mean over those present of each against the rest."""

    def rows(self, observation: Observation) -> Array:
        labels, scores = _labelled_scores(observation, self.options.output)
        if scores.dtype.kind != "f":
            raise InputError("auc needs scores, and this output is a class. Choose another with auc.output.")
        scores = scores.astype(np.float64)
        if scores.shape[1] == 2:  # ranks as the probability does, and never saturates
            scores = scores[:, 1:] - scores[:, :1]
        return np.column_stack([labels, scores])

    def value(self, rows: Array) -> float:
        labels, scores = rows[:, 0].astype(np.int64), rows[:, 1:]
        present = np.unique(labels)
        if len(present) < 2 or not np.isfinite(scores).all():
            return np.nan
        if scores.shape[1] == 1:
            return float(metrics.roc_auc_score(labels, scores[:, 0]))
        shares = scores if are_probabilities(scores) else softmax(scores, axis=1)
        return float(np.mean([metrics.roc_auc_score(labels == each, shares[:, each]) for each in present]))

    def divergence(self, observation: Observation) -> float:
        return self._divergence(observation, independent=False)

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        return 0.5
