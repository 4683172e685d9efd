"""Searches until the best trial has stood up to a fresh measurement, and says how sure that result is."""

import contextlib
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from attrs import define, evolve

from lpcore.config.units import format_figure
from lpcore.contracts import Certainty, Coverage, Finding, Holdout, NearMiss, Objection, Status, Stop, Trial
from lpcore.errors import LpcoreError
from lpcore.measure.candidates import Built
from lpcore.measure.goal import LEAST_GAIN
from lpcore.measure.readings import Reading
from lpcore.process.failures import OutOfTime, Stopped
from lpcore.search import questions, ranking
from lpcore.search.oracle import Oracle
from lpcore.search.study import Study

log = logging.getLogger("lpcore")

NOISY = 0.15  # the relative width of a speed-up's interval


@define
class Verdict:
    status: Status
    trial: Trial | None = None
    built: Built | None = None
    reading: Reading | None = None
    coverage: Coverage | None = None
    holdout: Holdout | None = None
    description: Mapping[str, Any] | None = None
    objection: Objection | None = None
    findings: tuple[Finding, ...] = ()
    figures: Mapping[str, float] | None = None


def search(study: Study, oracle: Oracle, explore: Callable[[], None]) -> Stop:
    """Runs the strategy, and again after its winner falls, when it sees why. Returns why the search stopped."""
    checked: set[int] = set()
    while True:
        spent: Stop | None = None
        try:
            explore()
        except Stopped as stopped:
            spent = stopped.reason
        _check_something_ran(study)
        try:
            with oracle.clock.using_reserve():
                has_fallen = _check_best(study, oracle, checked)
        except OutOfTime:
            log.warning("There was no time to check the result afresh, so its figures are the search's.")
            return spent or "timeout"
        if spent:
            return spent
        if study.finalists() and not study.keeps_improving:
            return "passed"
        if study.finalists() or not has_fallen:
            return "exhausted"
        log.info("The best candidate failed its fresh check, so the search goes on.")


def _check_something_ran(study: Study) -> None:
    # A recipe that changes nothing is the original, and its running proves nothing.
    errors = [trial.error for trial in study.trials.values() if trial.error or study.changes(trial.recipe)]
    if errors and all(errors):
        raise LpcoreError(f"Every trial failed. The first error was: {errors[0]}")


def leader(study: Study) -> Trial | None:
    """The best trial that passes, or else the closest."""
    return next(iter(study.finalists()), None) or study.closest()


def so_far(study: Study, oracle: Oracle) -> Verdict:
    """The verdict that needs no more work."""
    if (trial := leader(study)) is None:
        return Verdict("not_met")
    recipe, recall = trial.recipe, oracle.journal.recall
    reading = recall(questions.measure(recipe, final=True)) or recall(questions.measure(recipe, final=False))
    is_within = trial.accurate and trial.measurement.fits and study.changes(recipe)
    status: Status = "met" if trial.passed else "no_gain" if is_within else "not_met"
    verdict = Verdict(status, trial, study.scored[recipe].built, reading)
    verdict.objection, verdict.description = study.objections[recipe], recall(questions.description(recipe))
    verdict.findings = recall(study.examination(recipe)) or ()
    return verdict


def _contenders(study: Study) -> list[Trial]:
    """The leader and, while nothing passes, the accurate trials that a timing at a busy moment may have failed."""
    if not (first := leader(study)) or first.passed:
        return [first] if first else []
    accurate = (t for t in study.trials.values() if t.accurate and not t.error and study.changes(t.recipe))
    timed = [t for t in accurate if t.measurement.speedup and not _is_no_faster(t, study)]
    return [first, *sorted(timed, key=lambda trial: -trial.measurement.gain.value)[: ranking.FINALISTS]]


def _check_best(study: Study, oracle: Oracle, checked: set[int]) -> bool:
    """Checks the best trial afresh, and the next while that changes which is best. Says if one that passed fell."""
    has_fallen = False
    while trial := next((each for each in _contenders(study) if each.number not in checked), None):
        study.trials[trial.recipe] = _checked(trial, study, oracle)
        checked.add(trial.number)
        has_fallen |= trial.passed and not study.trials[trial.recipe].passed
    return has_fallen


def decide(study: Study, oracle: Oracle, *, has_holdout: bool) -> Verdict:
    """The final verdict, with the holdout's figures and what the space says of the winner."""
    verdict = so_far(study, oracle)
    if trial := verdict.trial:
        if has_holdout and verdict.status == "met":
            verdict.holdout, verdict.objection = _holdout(study, oracle, trial, verdict.findings)
            verdict.status = "not_met" if verdict.objection else "met"
        with contextlib.suppress(OutOfTime):
            verdict.findings = oracle.ask(study.examination(trial.recipe)).value or ()
            verdict.description = (told := oracle.ask(questions.description(trial.recipe))).value
            if told.failure:
                log.warning("The space could not describe the model: %s", told.failure.message)
            if coverage := oracle.ask(questions.coverage(trial.recipe)).value:
                verdict.coverage = _with_reasons(coverage, study, trial)
            verdict.figures = oracle.ask(questions.figures(trial.recipe)).value
            oracle.ask(questions.illustration(trial.recipe))  # which the report finds in the journal
    return verdict


def _with_reasons(coverage: Coverage, study: Study, trial: Trial) -> Coverage:
    """The coverage with the recipe's options, and with the strategy's reasons first for the sites that it left."""
    changed = study.layout.changed(trial.recipe)
    left = coverage.unconverted.keys() - changed
    own = {site: why for site, why in study.reasons.get(trial.recipe, {}).items() if site in left}
    options = Counter(trial.recipe.choices[site] for site in changed if site not in coverage.unconverted)
    return evolve(coverage, unconverted={**own, **coverage.unconverted, **own}, options=dict(options))


def _checked(trial: Trial, study: Study, oracle: Oracle) -> Trial:
    """The trial with a whole evaluation of the very file that is to be saved, and a fresh timing."""
    answer = oracle.ask_uncached(build := questions.build(trial.recipe))
    built = (oracle.ask_uncached(build) if answer.failure else answer).required()
    if trial.abandoned or built != study.scored[trial.recipe].built:
        asked = questions.rescore(trial.recipe, built.digest, limits=study.deciding, looks=trial.number)
        trial = study.judged(trial, oracle.insist(asked))
    return trial if _is_no_faster(trial, study) else study.remeasure(trial)


def _is_no_faster(trial: Trial, study: Study) -> bool:
    """Whether the search's own timing rules out a gain, and no limit waits for a better one."""
    is_timed = study.cost_unit == "seconds" and trial.measurement.speedup is not None
    is_settled = is_timed and not trial.passed and study.limits.settings.max_latency is None
    return is_settled and not study.seeks_accuracy and trial.measurement.gain.high < LEAST_GAIN


def certainty(study: Study, trial: Trial) -> Certainty | None:
    """Whether the data can confirm the goal, and if not, about how many samples would."""
    score = study.scored[trial.recipe].score
    loss, limits, looks = trial.loss, study.limits.beside(score), study.looks
    if (spread := score.spread) is None:
        return None
    low, high = spread.interval(looks)
    confirmed, room = limits.within(high), limits.allowed_loss - loss
    needed = None
    if not confirmed and room > 0:  # the interval's reach shrinks with the root of the count
        exact = spread.samples * ((high - loss) / room) ** 2
        unit = 10 ** max(0, int(math.log10(exact)) - 1)
        needed = math.ceil(exact / unit) * unit
    return Certainty((low, high), spread.samples, confirmed, needed, looks)


def _holdout(
    study: Study, oracle: Oracle, trial: Trial, findings: Sequence[Finding]
) -> tuple[Holdout | None, Objection | None]:
    """Scores a trial on the holdout, on the device if it was scored there. Returns the figures, and any objection."""
    on_device = any(each.on_device and each.on_device.loss is not None for each in findings)
    try:
        answer = oracle.insist(questions.holdout(trial.recipe, on_device=on_device))
    except OutOfTime:
        return None, Objection("time ran out before it was scored on --holdout", "time")
    before, after = (score.metric for score in answer.value) if answer.value else (None, None)
    if before is None or after is None:
        cause = answer.failure.message if answer.failure else "NaN"
        return None, Objection(f"scoring it on --holdout failed: {cause}", "holdout")
    limits, spread = evolve(study.limits, baseline=before), answer.required()[1].spread
    loss, interval = limits.loss(after), spread.interval() if spread else None
    figures = Holdout(before, after, loss, limits.within(loss), interval)
    if figures.within_limit or (interval and limits.within(interval[0])):
        return figures, None
    change = f"the metric goes from {format_figure(before)} to {format_figure(after)}"
    return figures, Objection(f"on --holdout {change}, which is outside the limit", "holdout")


def build_frontier(study: Study, oracle: Oracle) -> None:
    """Builds the frontier's models. A resume, or a fresh timing, can put one there whose build was discarded."""
    try:
        for trial in ranking.frontier(study.trials.values()):
            if failure := oracle.ask_uncached(questions.build(trial.recipe)).failure:
                log.warning("The frontier's trial %d could not be built: %s", trial.number, failure.message)
    except OutOfTime:
        log.warning("Time ran out, so the frontier may lack some models. Add --resume to build them.")


def near_miss(study: Study) -> NearMiss | None:
    """Of the trials that only their loss kept from passing, the one that lost least."""
    misses = (
        _miss(study, trial)
        for trial in study.trials.values()
        if not (trial.error or trial.accurate or trial.objection) and (measured := trial.measurement).fits
        if measured.improves or study.amount or not study.original_fits
    )
    return min(misses, key=lambda miss: max(miss.loss, miss.loss_bound or -math.inf), default=None)


def accurate_miss(study: Study) -> NearMiss | None:
    """Of the trials that only their latency, size or ratio kept from passing, the closest."""
    accurate = (trial for trial in study.trials.values() if trial.accurate and study.changes(trial.recipe))
    trial = ranking.closest((t for t in accurate if not t.measurement.fits), study.limits, study.changes)
    return _miss(study, trial) if trial else None


def _miss(study: Study, trial: Trial) -> NearMiss:
    measured = trial.measurement
    costs = measured.latency_ms, measured.size_bytes, measured.removed
    return NearMiss(
        trial.number, trial.loss, loss_bound(study, trial), trial.abandoned, measured.gain, *costs
    )


def loss_bound(study: Study, trial: Trial) -> float | None:
    return study.limits.bound(study.scored[trial.recipe].score.spread, trial.number)


def noise_warning(trial: Trial | None) -> Iterator[str]:
    """Yields a warning if the interval of the trial's speed-up is wide."""
    speedup = trial.measurement.speedup if trial else None
    if speedup and speedup.high - speedup.low > NOISY * speedup.value:
        span = f"between {speedup.low:.2f}× and {speedup.high:.2f}×"
        span += ", too wide to tell which model is faster" * (speedup.low <= 1 <= speedup.high)
        yield f"Timings here are noisy: the speed-up lies {span}. Run again on an idle machine."
