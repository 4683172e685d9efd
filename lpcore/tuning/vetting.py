"""What a candidate must show beside its score: on data too thin for the metric, in batches, and at other sizes."""

import math
from collections.abc import Callable
from typing import Any

from attrs import frozen

from lpcore.config.settings import DEFAULT_MAX_LOSS
from lpcore.tuning.batching import SAME
from lpcore.tuning.evaluation import Score
from lpcore.tuning.goal import Limits
from lpcore.tuning.oracle import Answer

WIDEST_REACH = 2  # an interval that reaches more than this many limits above the loss says too little
HARMLESS = 0.1  # of the limit, as a squared error at another size


@frozen
class Objection:
    words: str
    is_about_use: bool = False
    """It arose in batches or on other inputs, which plain probes do not see."""


def tolerance(limits: Limits) -> float:
    """The limit as a share of the original's metric. Only an exact copy is within a limit of none."""
    share = limits.allowed_loss / (abs(limits.baseline) or 1)
    return share if share > 0 else DEFAULT_MAX_LOSS


def is_coarse(score: Score, limits: Limits) -> bool:
    """Whether a loss beyond the limit could well hide behind this score."""
    assert score.metric is not None
    loss, allowed = limits.loss(score.metric), tolerance(limits) * (abs(limits.baseline) or 1)
    if score.spread is None:
        return math.isfinite(allowed) and (loss == 0 or score.samples > 1)
    high = score.spread.interval()[1]
    return high > allowed and max(score.spread.unseen, (high - loss) / WIDEST_REACH) > allowed


def objection(score: Score, limits: Limits, ask: Callable[..., Answer]) -> Objection | None:
    """Why a candidate whose score is within the limits still cannot be shipped. `ask` is about that candidate."""
    try:
        return _objection(score, limits, lambda question, **arguments: _value(ask(question, **arguments)))
    except _Unanswered as failure:
        return Objection(f"it could not be checked: {failure}", is_about_use=True)


class _Unanswered(Exception):
    pass


def _value(answer: Answer) -> Any:
    if answer.failure:
        raise _Unanswered(answer.failure.message)
    return answer.value


def _objection(score: Score, limits: Limits, ask: Callable[..., Any]) -> Objection | None:
    limit, coarse = tolerance(limits), is_coarse(score, limits)
    if coarse and (drift := ask("drift", mixed=False)) and drift.loss > limit:
        return Objection(f"the data is too thin for the metric, and {drift.words}")
    if words := ask("other_inputs", harmless=min(HARMLESS * limit, 1.0)):
        return Objection(words, is_about_use=True)
    if math.isinf(limit) or (ask("batch_dependence") or 0) < SAME:
        return None
    if limits.settings.eval_fn is None:
        mixed: Score = ask("mixed_score")
        if mixed.metric is None or not limits.within(limits.loss(mixed.metric)):
            loss = (
                math.inf if mixed.metric is None else limits.loss(mixed.metric) / (abs(limits.baseline) or 1)
            )
            return Objection(f"in mixed batches its loss is {loss:.2%}", is_about_use=True)
        if not is_coarse(mixed, limits):
            return None
    if (drift := ask("drift", mixed=True)) and drift.loss > max(limit, 2 * ask("drift", mixed=False).loss):
        return Objection(f"in mixed batches {drift.words}", is_about_use=True)
    return None
