"""Scores models against the original: on the data, or by the user's function."""

import itertools
import math
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, frozen

from lpcore import usercode
from lpcore.contracts.data import Array
from lpcore.contracts.metric import HasConstant, HasFigures, Observation, Quotes
from lpcore.contracts.model import CountsCalls, Model, Runs
from lpcore.data.binding import as_array
from lpcore.data.spool import FEWEST_BATCHES
from lpcore.errors import InputError
from lpcore.files import replacing
from lpcore.measure.baseline import Baseline, Rows
from lpcore.measure.intervals import Aggregate, Spread, early_spread, paired_spread, standard_error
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
class Part:
    """The start of the data, on which an evaluation that may stop early was made."""

    batches: int
    samples: int
    original: float
    """The original's metric on it."""
    figures: Mapping[str, float] | None = None
    """The original's."""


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
    part: Part | None = None
    spared_seconds: float = 0.0
    """For the baseline: about how much longer it would have taken without remembered outputs."""


class DataEvaluator:
    """Scores on data. It visits the batches in one seeded order, so that any prefix is a fair sample of sorted data."""

    def __init__(self, baseline: Baseline, stops: Sequence[int], is_telling: Callable[[Score], bool]) -> None:
        """An evaluation may end after any of `stops` batches, of which the last is all.

        The first that counts is one at which the original's score `is_telling`, as it is not before a rare class shows.
        """
        self._baseline, self._metric = baseline, baseline.metric

        def is_too_early(stop: int) -> bool:
            baseline.rows(stop)
            with suppress(InputError, ValueError, ZeroDivisionError):  # a subset that the metric cannot score
                return not is_telling(self._own_score(stop))
            return True

        self._stops = [*itertools.dropwhile(is_too_early, stops[:-1]), stops[-1]]

    def baseline(self) -> Score:
        return self._own_score(self._stops[0])

    def _own_score(self, stop: int) -> Score:
        metric, rows = self._metric, self._baseline.rows(stop)
        score = Score(float(metric.value(rows)), samples=len(rows), figures=_figures(metric, rows))
        if not isinstance(metric, HasConstant):
            return score
        constant = float(metric.constant(rows, self._baseline.batches(stop)))
        return evolve(score, constant=constant, error=standard_error(metric, rows))

    def score(
        self,
        model: Model,
        allowed_loss: float | None = None,
        runs: Runs | None = None,
        is_enough: Callable[[Score], bool] = lambda _: True,
    ) -> Score:
        """Scores a model up to the first stop at which that `is_enough`, by default as far as the baseline.

        Given `allowed_loss`, it may give up on one that plainly exceeds it.
        """
        after, reworded, next_check = Rows(), None, FIRST_CHECK
        quoting = self._metric if isinstance(self._metric, Quotes) else None
        for start, stop in zip([0, *self._stops], self._stops, strict=False):
            before = self._baseline.rows(stop)
            # Closing it stops any workers.
            with closing(self._observations(model, runs, start, stop)) as observations:
                for done, seen in enumerate(observations, start + 1):
                    after.add(self._metric.rows(seen))
                    if quoting:
                        places = self._baseline.places(done - 1)
                        reworded = (reworded or Reworded()).including(places, quoting.quotes(seen))
                    is_due = next_check <= after.count and FEWEST_BATCHES <= done < 0.9 * self._stops[-1]
                    if allowed_loss is not None and is_due:
                        next_check, unseen = after.count * 3 // 2, 1 - done / self._stops[-1]
                        if hopeless := self._hopeless(before, after.joined(), unseen, allowed_loss):
                            return evolve(hopeless, part=self._part(stop))
            score = self._up_to(stop, before, after)
            if stop == self._stops[-1] or is_enough(score):
                break
        changes = None
        if len(before) == self._baseline.samples(stop):  # there is a row for each sample
            changes = _changes(self._metric, before, after.joined(), self._baseline.place)
        return evolve(score, changes=changes, reworded=reworded)

    def _observations(
        self, model: Model, runs: Runs | None, start: int, stop: int
    ) -> Generator[Observation, None, None]:
        with closing(self._baseline.answers(model, runs, start, stop, "Scoring")) as answers:
            for position, (batch, outputs) in enumerate(answers, start):
                reference = self._baseline.reference(position, batch)
                yield Observation(batch, self._baseline.condensed(outputs, batch), reference)

    def _up_to(self, stop: int, before: Array, after: Rows) -> Score:
        score = evolve(_score(self._metric, before, after.joined()), part=self._part(stop))
        if score.spread is None or len(self._stops) == 1:
            return score
        if stop == self._stops[-1]:
            return evolve(score, spread=evolve(score.spread, stopping="last"))
        spread = early_spread(score.spread, self._metric, before, after.joined(), np.asarray(after.lengths))
        return evolve(score, spread=spread)

    def _part(self, stop: int) -> Part | None:
        if len(self._stops) == 1:
            return None
        metric, rows = self._metric, self._baseline.rows(stop)
        return Part(stop, self._baseline.samples(stop), float(metric.value(rows)), _figures(metric, rows))

    def _hopeless(self, before: Array, after: Array, unseen: float, allowed_loss: float) -> Score | None:
        """An abandoned score if the model plainly exceeds the limit, or else None.

        Only the `unseen` share of the samples can still change the outcome.
        """
        spread = paired_spread(self._metric, before[: len(after)], after, groups=16)
        if spread is None:
            return None
        if spread.centre - (spread.centre - spread.bound(HOPELESS)) * math.sqrt(unseen) <= allowed_loss:
            return None
        sign = 1 if self._metric.higher_is_better else -1
        return Score(self._metric.value(before) - sign * spread.centre, spread, abandoned=True)


def _score(metric: Aggregate, before: Array, after: Array) -> Score:
    spread = paired_spread(metric, before, after)
    return Score(float(metric.value(after)), spread, samples=len(after), figures=_figures(metric, after))


def _figures(metric: Aggregate, rows: Array) -> dict[str, float] | None:
    """The metric's further figures that are finite, which alone the journal can hold."""
    found = metric.figures(rows) if isinstance(metric, HasFigures) else {}
    return {name: float(value) for name, value in found.items() if math.isfinite(value)} or None


def _changes(metric: Aggregate, before: Array, after: Array, place: Callable[[int], int]) -> Changes | None:
    """The samples that score differently, given a row for each."""
    if before.shape != after.shape or len(before) < 2:
        return None
    shifts = (after.astype(np.float64) - before).reshape(len(before), -1)
    sign = -1 if metric.higher_is_better else 1
    harm = sign * shifts[:, 0] if shifts.shape[1] == 1 else np.abs(shifts).sum(axis=1)
    changed = np.flatnonzero(harm)

    def alone(rows: Array, row: int) -> float | None:
        if shifts.shape[1] > 1 and getattr(metric, "needs_reference", False):
            return (
                None  # an error is a share of all samples' energy, and one sample's own may be next to none
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(metric.value(rows[row : row + 1]))
        except Exception:  # as for AUC, which one sample does not define
            return None

    worst = changed[np.argsort(-harm[changed], kind="stable")[:SHOWN_CHANGES]]
    return Changes(len(changed), tuple((place(int(r)), alone(before, r), alone(after, r)) for r in worst))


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
        if not (path := cache.with_suffix(".rows.npz")).exists():
            scores = call_eval_fn(eval_fn, original)[0]
            with replacing(path) as partial:
                np.savez(partial, rows=scores)
        with np.load(path) as stored:
            self.original_scores: Array = stored["rows"]

    def baseline(self) -> Score:
        return Score(self._metric.value(self.original_scores), samples=len(self.original_scores))

    def score(self, model: Model, allowed_loss: float | None = None, **_: object) -> Score:
        return self.judged(*call_eval_fn(self._eval_fn, model))

    def judged(self, scores: Array, ignored: bool) -> Score:
        metric, before = self._metric, self.original_scores
        changes = _changes(metric, before, scores, int)
        return evolve(_score(metric, before, scores), changes=changes, ignored_model=ignored)
