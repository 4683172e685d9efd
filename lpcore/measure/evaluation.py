"""Scores models against the original: on the whole data, or by the user's function."""

import math
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, frozen

from lpcore import usercode
from lpcore.contracts.data import Array, Batch
from lpcore.contracts.metric import HasConstant, HasFigures, Metric, Observation, Prepares, Quotes
from lpcore.contracts.model import CountsCalls, Model, Runs
from lpcore.data.binding import as_array
from lpcore.data.spool import FEWEST_BATCHES, Spool, write_spool
from lpcore.errors import InputError
from lpcore.files import replacing
from lpcore.measure.intervals import Aggregate, Spread, paired_spread, standard_error
from lpcore.measure.observing import Observer, check_numbers
from lpcore.measure.quoting import Reworded

FIRST_CHECK = 32  # rows before an evaluation may be abandoned; it is checked again at each half more
HOPELESS = 0.001  # the chance, at each check, of abandoning a model that would have just passed
SHOWN_CHANGES = 20


@frozen
class Changes:
    """The samples whose score differs from the original's."""

    count: int
    largest: tuple[tuple[int, float | None, float | None], ...]
    """Each one's place in the data, and its score before and after. The worst come first."""


@frozen
class Score:
    metric: float | None
    """None where the metric gave NaN."""
    spread: Spread | None = None
    abandoned: bool = False
    ignored_model: bool = False
    samples: int = 0
    """How many scores there are."""
    changes: Changes | None = None
    constant: float | None = None
    """For the baseline: what the best constant answer scores, if the metric can say."""
    error: float | None = None
    """The standard error of such a baseline."""
    figures: Mapping[str, float] | None = None
    """Of a metric that `HasFigures`."""
    reworded: Reworded | None = None
    """Of a metric that `Quotes`."""


def _kept(path: Path, compute: Callable[[], Array]) -> Array:
    if not path.exists():
        rows = compute()
        with replacing(path) as partial:
            np.savez(partial, rows=rows)
    with np.load(path) as stored:
        return np.asarray(stored["rows"])


class DataEvaluator:
    """Scores on data. It visits the batches in one seeded order, so that any prefix is a fair sample of sorted data."""

    def __init__(
        self, original: Model, data: Spool, metric: Metric, observer: Observer, cache: Path, seed: int
    ) -> None:
        self._original, self._data, self._metric, self._observer = original, data, metric, observer
        self._order = data.shuffled(seed)
        self._reference: Spool | None = None
        if metric.needs_reference:
            path = cache.with_suffix(".outputs.npz")
            if not path.exists():
                write_spool(path, (Batch(seen.outputs) for seen in self._observations(original)))
            self._reference = Spool(path)
        if isinstance(metric, Prepares):
            metric.prepare(self._observations(original))
        rows = (np.asarray(metric.rows(seen)) for seen in self._observations(original))
        self._baseline = _kept(cache.with_suffix(".rows.npz"), lambda: _joined(list(rows)))

    def _observations(self, model: Model, runs: Runs | None = None) -> Generator[Observation, None, None]:
        task = "Scoring the original" if model is self._original else "Scoring"
        is_kept = model is self._original and self._reference is not None
        with closing((runs or self._observer.runs)(model, self._data, self._order)) as answers:
            for position, number in enumerate(self._order):
                self._observer.progress(task, position, len(self._order))
                reference = self._reference[position].inputs if self._reference else {}
                batch, outputs = (self._data[number], reference) if is_kept else next(answers)
                outputs = outputs if is_kept else self._observer.postprocess(outputs)
                if model is self._original:
                    check_numbers(outputs, batch)
                yield Observation(batch, outputs, reference)

    def baseline(self) -> Score:
        metric, rows = self._metric, self._baseline
        score = Score(float(metric.value(rows)), samples=len(rows), figures=_figures(metric, rows))
        if not isinstance(metric, HasConstant):
            return score
        constant = float(metric.constant(rows, self._data))
        return evolve(score, constant=constant, error=standard_error(metric, rows))

    def score(self, model: Model, allowed_loss: float | None = None, runs: Runs | None = None) -> Score:
        """Scores a model. Given `allowed_loss`, it may give up on one that plainly exceeds it."""
        parts, count, next_check = [], 0, FIRST_CHECK
        reworded = None
        with closing(self._observations(model, runs)) as observations:  # which stops any workers
            for position, seen in enumerate(observations):
                parts.append(np.asarray(self._metric.rows(seen)))
                if isinstance(self._metric, Quotes):
                    own = self._data.places(self._order[position])
                    reworded = (reworded or Reworded()).including(own, self._metric.quotes(seen))
                count += len(parts[-1])
                is_due = len(parts) >= FEWEST_BATCHES and next_check <= count < 0.9 * len(self._baseline)
                if allowed_loss is not None and is_due:
                    next_check = count * 3 // 2
                    if hopeless := self._hopeless(_joined(parts), allowed_loss):
                        return hopeless
        places = [place for number in self._order for place in self._data.places(number)]
        return evolve(_score(self._metric, self._baseline, _joined(parts), places), reworded=reworded)

    def _hopeless(self, rows: Array, allowed_loss: float) -> Score | None:
        spread = paired_spread(self._metric, self._baseline[: len(rows)], rows, groups=16)
        if spread is None:
            return None
        unseen = 1 - len(rows) / len(self._baseline)  # only these samples can still change the outcome
        if spread.centre - (spread.centre - spread.bound(HOPELESS)) * math.sqrt(unseen) <= allowed_loss:
            return None
        sign = 1 if self._metric.higher_is_better else -1
        return Score(self._metric.value(self._baseline) - sign * spread.centre, spread, abandoned=True)

    def close(self) -> None:
        if self._reference:
            self._reference.close()


def _score(metric: Aggregate, before: Array, after: Array, places: Sequence[int]) -> Score:
    spread, changes = paired_spread(metric, before, after), _changes(metric, before, after, places)
    figures = _figures(metric, after)
    return Score(float(metric.value(after)), spread, samples=len(after), changes=changes, figures=figures)


def _figures(metric: Aggregate, rows: Array) -> dict[str, float] | None:
    """Those that are numbers, which alone the journal can hold."""
    found = metric.figures(rows) if isinstance(metric, HasFigures) else {}
    return {name: float(value) for name, value in found.items() if math.isfinite(value)} or None


def _changes(metric: Aggregate, before: Array, after: Array, places: Sequence[int]) -> Changes | None:
    """The samples that score differently. None unless there is a row for each sample."""
    if before.shape != after.shape or len(before) != len(places) or len(places) < 2:
        return None
    shifts = (after.astype(np.float64) - before).reshape(len(before), -1)
    sign = -1 if metric.higher_is_better else 1
    harm = sign * shifts[:, 0] if shifts.shape[1] == 1 else np.abs(shifts).sum(axis=1)
    changed = np.flatnonzero(harm)

    def alone(rows: Array, row: int) -> float | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(metric.value(rows[row : row + 1]))
        except Exception:  # as for AUC, which one sample does not define
            return None

    worst = changed[np.argsort(-harm[changed], kind="stable")[:SHOWN_CHANGES]]
    return Changes(len(changed), tuple((places[r], alone(before, r), alone(after, r)) for r in worst))


def _joined(parts: Sequence[Array]) -> Array:
    if len({part.shape[1:] for part in parts}) > 1 or parts[0].ndim == 0:
        raise InputError("The metric must give a row for each sample, and all rows must have one width.")
    return np.concatenate(parts)


@frozen
class Mean:
    """The metric behind an `eval_fn`: the mean of what it returns."""

    higher_is_better: bool

    def value(self, rows: Array) -> float:
        return float(rows.mean())


def call_eval_fn(eval_fn: Callable[[Any], Any], model: Model) -> tuple[Array, bool]:
    """Returns its scores, and whether it left the model unused."""
    before = model.calls if isinstance(model, CountsCalls) else None
    with usercode.blamed("eval_fn"):
        returned = eval_fn(model.native)
    scores = np.empty(0) if returned is None or isinstance(returned, Mapping) else as_array(returned)
    if scores.dtype.kind not in "biuf" or not scores.size:
        raise InputError(f"eval_fn must return a number or a score for each sample, not {returned!r:.60}.")
    return scores.astype(np.float64).ravel(), isinstance(model, CountsCalls) and model.calls == before


class FunctionEvaluator:
    def __init__(self, original: Model, eval_fn: Callable[[Any], Any], metric: Mean, cache: Path) -> None:
        self._eval_fn, self._metric = eval_fn, metric
        path = cache.with_suffix(".rows.npz")
        self.original_scores = _kept(path, lambda: call_eval_fn(eval_fn, original)[0])

    def baseline(self) -> Score:
        return Score(self._metric.value(self.original_scores), samples=len(self.original_scores))

    def score(self, model: Model, allowed_loss: float | None = None) -> Score:
        return self.judged(*call_eval_fn(self._eval_fn, model))

    def judged(self, scores: Array, ignored: bool) -> Score:
        score = _score(self._metric, self.original_scores, scores, range(len(scores)))
        return evolve(score, ignored_model=ignored)
