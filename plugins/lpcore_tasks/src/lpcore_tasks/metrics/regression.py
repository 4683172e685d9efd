"""Correlations and errors of a model that answers with numbers."""

from collections.abc import Iterable

import numpy as np
from attrs import frozen

from lpcore import Array, Batch, Observation
from lpcore_tasks.metrics.base import AgainstLabels, misfit, numeric_labels, output
from lpcore_tasks.metrics.options import OutputOptions

MOST_LABELS = 2**24


class Correlation:
    """A metric that correlates the two columns of its rows. A column that never varies correlates with nothing."""

    ranked = False

    def value(self, rows: Array) -> float:
        if len(rows) < 2 or not np.isfinite(rows).all():
            return np.nan
        if self.ranked:
            from scipy.stats import rankdata  # slow to import, and of no use to the other metrics here

            rows = rankdata(rows, axis=0)
        return float(np.corrcoef(rows.T)[0, 1]) if np.ptp(rows, axis=0).all() else 0.0

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        return 0.0


@frozen
class _Regression(AgainstLabels):
    options: OutputOptions

    def _sides(self, observation: Observation) -> tuple[Array, Array]:
        """Labels and answers, each [samples, targets]."""
        labels, answers = numeric_labels(observation), output(observation.outputs, self.options.output)
        if np.squeeze(labels).shape != np.squeeze(answers).shape:
            raise misfit("one answer for each label", [labels, answers])
        shape = (observation.batch.size, -1)
        return labels.reshape(shape).astype(np.float64), answers.reshape(shape).astype(np.float64)


class Pearson(_Regression, Correlation):
    def rows(self, observation: Observation) -> Array:
        labels, answers = self._sides(observation)
        if labels.shape[1] != 1:
            raise misfit("one number for each sample", [labels, answers])
        return np.hstack([labels, answers])


class Spearman(Pearson):
    ranked = True


class MeanAbsoluteError(_Regression):
    higher_is_better = False
    power = 1

    def rows(self, observation: Observation) -> Array:
        errors = np.abs(np.subtract(*self._sides(observation))) ** self.power
        return np.column_stack([errors.sum(1), np.full(len(errors), errors.shape[1])])

    def value(self, rows: Array) -> float:
        return float((rows[:, 0].sum() / rows[:, 1].sum()) ** (1 / self.power))

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        step = 1 + int(rows[:, 1].sum()) // MOST_LABELS  # of a depth map, evenly spaced pixels stand for all
        each = [
            np.reshape(np.asarray(batch.labels, np.float64), (batch.size, -1))[:, ::step] for batch in batches
        ]
        is_even = len({labels.shape[1] for labels in each}) == 1
        labels = np.concatenate(each if is_even else [labels.ravel() for labels in each])
        best = np.median(labels, axis=0) if self.power == 1 else labels.mean(axis=0)
        return float(np.mean(np.abs(labels - best) ** self.power) ** (1 / self.power))


class RootMeanSquaredError(MeanAbsoluteError):
    power = 2
