"""Picks the winner, checks it afresh, and says how sure the result is."""

import contextlib
import logging
import math
from typing import Any, Literal

from attrs import define

from lpcore.config.units import format_figure
from lpcore.contracts.study import Trial
from lpcore.tuning.evaluation import Score
from lpcore.tuning.goal import LEAST_GAIN, Limits
from lpcore.tuning.intervals import Spread
from lpcore.tuning.lab import Built, Reading
from lpcore.tuning.oracle import Oracle
from lpcore.tuning.study import Study
from lpcore.tuning.workers import OutOfTime

log = logging.getLogger("lpcore")

Status = Literal["met", "no_gain", "not_met", "interrupted"]
NOISY = 0.15  # the relative width of a speed-up's interval


@define
class Verdict:
    status: Status
    trial: Trial | None = None
    built: Built | None = None
    reading: Reading | None = None
    coverage: Any = None
    holdout: dict[str, Any] | None = None
    batch_dependence: float | None = None
    description: Any = None
    objection: str | None = None
    """Why the trial is no result, though its score is within the limits."""


def so_far(study: Study | None, status: Status | None = None) -> Verdict:
    """The verdict that needs no more work."""
    if study is None:
        return Verdict(status or "not_met")
    finalists = study.finalists()
    trial = finalists[0] if finalists else study.closest()
    built = study.scored[trial.recipe].built if trial else None
    verdict = Verdict(status or _status(study, trial), trial, built)
    if trial:
        verdict.objection, verdict.description = trial.objection, study.recall("describe", trial.recipe)
        for final in (False, True):
            verdict.reading = study.recall("measure", trial.recipe, final=final) or verdict.reading
    return verdict


def _status(study: Study, trial: Trial | None) -> Status:
    if trial and trial.passed:
        return "met"
    within = trial and trial.accurate and trial.measurement.fits and study.changes(trial.recipe)
    return "no_gain" if within else "not_met"


def check_best(study: Study, oracle: Oracle, checked: set[int]) -> bool:
    """Checks the best trial afresh, and the next while that changes which is best. Says if one that passed fell."""
    has_fallen = False
    while (trial := so_far(study).trial) and trial.number not in checked:
        study.trials[trial.recipe] = _checked(trial, study, oracle)
        checked.add(trial.number)
        has_fallen |= trial.passed and not study.trials[trial.recipe].passed
    return has_fallen


def decide(study: Study, oracle: Oracle, *, has_holdout: bool) -> Verdict:
    verdict = so_far(study)
    if trial := verdict.trial:
        if has_holdout and verdict.status == "met":
            verdict.holdout, verdict.objection = _holdout(study, oracle, trial)
            verdict.status = "not_met" if verdict.objection else "met"
        with contextlib.suppress(OutOfTime):
            verdict.batch_dependence = oracle.ask("batch_dependence", recipe=trial.recipe).value
            verdict.description = oracle.ask("describe", recipe=trial.recipe).value
            verdict.coverage = oracle.ask("explain", recipe=trial.recipe).value
            oracle.ask("illustrate", recipe=trial.recipe)  # which the report finds in the journal
        _warn_of_noise(trial)
    return verdict


def _checked(trial: Trial, study: Study, oracle: Oracle) -> Trial:
    """The trial with a whole evaluation of the very file that is to be saved, and a fresh timing."""
    answer = oracle.afresh("build", recipe=trial.recipe)
    built = (oracle.afresh("build", recipe=trial.recipe) if answer.failure else answer).required()
    if trial.abandoned or built != study.scored[trial.recipe].built:
        trial = study.judged(trial, oracle.insist("rescore", recipe=trial.recipe, digest=built.digest))
    return trial if _is_no_faster(trial, study) else study.recheck(trial)


def _is_no_faster(trial: Trial, study: Study) -> bool:
    """Whether the search's own timing rules out a gain, and no limit waits for a better one."""
    is_timed = study.currency == "seconds" and trial.measurement.speedup is not None
    is_settled = is_timed and not trial.passed and study.limits.settings.max_latency is None
    return is_settled and not study.seeks_accuracy and trial.measurement.gain.high < LEAST_GAIN


def certainty(spread: Spread | None, loss: float, limits: Limits, looks: int) -> dict[str, Any] | None:
    """Whether the data can confirm the goal, and if not, about how many samples would."""
    if spread is None:
        return None
    low, high = spread.interval(looks)
    confirmed, room = limits.within(high), limits.allowed_loss - loss
    needed = None
    if not confirmed and room > 0:  # the interval's reach shrinks with the root of the count
        exact = spread.samples * ((high - loss) / room) ** 2
        unit = 10 ** max(0, int(math.log10(exact)) - 1)
        needed = math.ceil(exact / unit) * unit
    return {
        "interval": [low, high],
        "samples": spread.samples,
        "models_scored": looks,
        "confirmed": confirmed,
        "samples_needed": needed,
    }


def _holdout(study: Study, oracle: Oracle, trial: Trial) -> tuple[dict[str, Any] | None, str | None]:
    """Its figures, and the objection that they raise."""
    try:
        answer = oracle.insist("holdout", recipe=trial.recipe)
    except OutOfTime:
        return None, "time ran out before it was scored on --holdout"
    scores: tuple[Score, Score] | None = answer.value
    if scores is None or scores[0].metric is None or scores[1].metric is None:
        return None, f"scoring it on --holdout failed: {answer.failure.message if answer.failure else 'NaN'}"
    limits = Limits(study.limits.settings, scores[0].metric, study.limits.higher_is_better)
    loss, interval = limits.loss(scores[1].metric), scores[1].spread and scores[1].spread.interval()
    figures = {"baseline": scores[0].metric, "metric": scores[1].metric, "loss": loss}
    figures_and_more = figures | {"within_limit": limits.within(loss), "interval": interval}
    if limits.within(loss) or (interval and limits.within(interval[0])):
        return figures_and_more, None
    change = " to ".join(format_figure(figures[key]) for key in ("baseline", "metric"))
    return figures_and_more, f"on --holdout the metric goes from {change}, which is outside the limit"


def _warn_of_noise(trial: Trial) -> None:
    speedup = trial.measurement.speedup
    if speedup and speedup.high - speedup.low > NOISY * speedup.value:
        log.warning(
            "This machine's timings are noisy: the speed-up lies between %.2f× and %.2f×%s. "
            "Run again while it is idle.",
            speedup.low,
            speedup.high,
            ", too wide to tell which model is faster" if speedup.low <= 1 <= speedup.high else "",
        )
