"""Picks the winner, checks it afresh, and says how sure the result is."""

import contextlib
import logging
import math
from typing import Any, Literal

from attrs import define

from lpcore.config.convert import plain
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
PLAINLY_DIFFERENT = 0.1  # a probe that no honest metric can miss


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


def so_far(study: Study | None, status: Status | None = None) -> Verdict:
    """The verdict that needs no more work."""
    if study is None:
        return Verdict(status or "not_met")
    finalists = study.finalists()
    trial = finalists[0] if finalists else study.closest()
    built = study.scored[trial.recipe].built if trial else None
    return Verdict(status or _status(study, trial), trial, built)


def _status(study: Study, trial: Trial | None) -> Status:
    if trial and trial.passed:
        return "met"
    within = trial and trial.accurate and trial.measurement.fits and study.changes(trial.recipe)
    return "no_gain" if within else "not_met"


def decide(study: Study, oracle: Oracle, *, has_holdout: bool) -> Verdict:
    checked: set[int] = set()
    try:
        while (trial := so_far(study).trial) and trial.number not in checked:
            checked.add(trial.number)
            study.trials[trial.recipe] = _checked(trial, study, oracle)
    except OutOfTime:
        log.warning("There was no time to check the result afresh, so its figures are those of the search.")
    verdict = so_far(study)
    if trial := verdict.trial:
        for final in (False, True):
            if entry := oracle.journal.find("measure", plain({"recipe": trial.recipe, "final": final})):
                verdict.reading = oracle.decode(entry).value or verdict.reading
        with contextlib.suppress(OutOfTime):
            if has_holdout and verdict.status == "met":
                verdict.holdout = _holdout(study, oracle, trial)
            verdict.description = oracle.ask("describe", recipe=trial.recipe).value
            verdict.coverage = oracle.ask("explain", recipe=trial.recipe).value
            verdict.batch_dependence = oracle.ask("batch_dependence", recipe=trial.recipe).value
            oracle.ask("illustrate", recipe=trial.recipe)  # which the report finds in the journal
        if has_holdout and verdict.status == "met" and verdict.holdout is None:
            log.warning("The result was not scored on --holdout.")
        _warn(study, trial)
    return verdict


def _checked(trial: Trial, study: Study, oracle: Oracle) -> Trial:
    """The trial with a whole evaluation of the very file that is to be saved, and a fresh timing."""
    built = oracle.afresh("build", recipe=trial.recipe).required()
    if trial.abandoned or built != study.scored[trial.recipe].built:
        trial = study.judged(trial, oracle.ask("rescore", recipe=trial.recipe, digest=built.digest))
    if _is_no_faster(trial, study):
        return trial
    return study.with_measurement(trial, study.measurement(trial.recipe, final=True))


def _is_no_faster(trial: Trial, study: Study) -> bool:
    """Whether the search's own timing rules out a gain, and no limit waits for a better one."""
    is_timed = study.currency == "seconds" and trial.measurement.speedup is not None
    is_settled = is_timed and not trial.passed and study.limits.settings.max_latency is None
    return is_settled and not study.seeks_accuracy and trial.measurement.gain.high < LEAST_GAIN


def certainty(spread: Spread | None, loss: float, limits: Limits) -> dict[str, Any] | None:
    """Whether the data can confirm the goal, and if not, about how many samples would."""
    if spread is None:
        return None
    low, high = spread.interval
    confirmed, room = limits.within(high), limits.allowed_loss - loss
    needed = None
    if not confirmed and room > 0:  # the interval's reach shrinks with the root of the count
        exact = spread.samples * ((high - loss) / room) ** 2
        unit = 10 ** max(0, int(math.log10(exact)) - 1)
        needed = math.ceil(exact / unit) * unit
    return {
        "interval": [low, high],
        "samples": spread.samples,
        "confirmed": confirmed,
        "samples_needed": needed,
    }


def _holdout(study: Study, oracle: Oracle, trial: Trial) -> dict[str, Any] | None:
    answer = oracle.ask("holdout", recipe=trial.recipe)
    scores: tuple[Score, Score] | None = answer.value
    if scores is None or scores[0].metric is None or scores[1].metric is None:
        log.warning("Scoring on --holdout failed: %s", answer.failure.message if answer.failure else "NaN")
        return None
    limits = Limits(study.limits.settings, scores[0].metric, study.limits.higher_is_better)
    loss, spread = limits.loss(scores[1].metric), scores[1].spread
    if not limits.within(loss):
        sure = spread is not None and not limits.within(spread.interval[0])
        log.warning(
            "The holdout data disagrees: there the metric goes from %s to %s, outside the limit%s.",
            format_figure(scores[0].metric),
            format_figure(scores[1].metric),
            "" if sure else ", though within sampling noise of it",
        )
    figures = {"baseline": scores[0].metric, "metric": scores[1].metric, "loss": loss}
    return figures | {"within_limit": limits.within(loss), "interval": spread and list(spread.interval)}


def _warn(study: Study, trial: Trial) -> None:
    speedup = trial.measurement.speedup
    if speedup and speedup.high - speedup.low > NOISY * speedup.value:
        log.warning(
            "This machine's timings are noisy: the speed-up lies between %.2f× and %.2f×%s. "
            "Run again while it is idle.",
            speedup.low,
            speedup.high,
            ", too wide to tell which model is faster" if speedup.low <= 1 <= speedup.high else "",
        )
    if study.limits.settings.eval_fn is None:
        return
    scored = [trial for trial in study.trials.values() if not trial.error]
    constant = all(t.loss == 0 for t in scored) and any(t.divergence > PLAINLY_DIFFERENT for t in scored)
    if constant or any(study.scored[t.recipe].score.ignored_model for t in scored):
        log.warning(
            "eval_fn seems to ignore the model that it is given, so the loss may not have been measured. "
            "It must run its argument, and not a model of its own."
        )
