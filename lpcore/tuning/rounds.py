"""Searches until the best trial has stood up to a fresh check, or nothing is left to try."""

import logging
from collections.abc import Callable

from lpcore.errors import LpcoreError
from lpcore.tuning import verdict
from lpcore.tuning.oracle import Oracle
from lpcore.tuning.study import OutOfTrials, Study
from lpcore.tuning.workers import BudgetSpent, OutOfTime

log = logging.getLogger("lpcore")

PASSED = "a candidate passed"


def search(study: Study, oracle: Oracle, explore: Callable[[], None]) -> str:
    """Returns why the search stopped. After a winner falls, the strategy runs again, and now sees why."""
    checked: set[int] = set()
    while True:
        spent = _spend(explore)
        _check_something_ran(study)
        try:
            with oracle.clock.using_reserve():
                has_fallen = verdict.check_best(study, oracle, checked)
        except OutOfTime:
            log.warning(
                "There was no time to check the result afresh, so its figures are those of the search."
            )
            return spent or "--timeout was reached"
        if spent:
            return spent
        if study.finalists() and not study.keeps_improving:
            return PASSED
        if study.finalists() or not has_fallen:
            return "the strategy had nothing more to try"
        log.info("The best candidate failed its fresh check, so the search goes on.")


def _spend(explore: Callable[[], None]) -> str | None:
    """Which budget ran out, if one did."""
    try:
        explore()
    except OutOfTime:
        return "--timeout was reached"
    except OutOfTrials:
        return "--max-trials was reached"
    except BudgetSpent:
        return "the strategy kept asking for the same trials"
    return None


def _check_something_ran(study: Study) -> None:
    # A recipe that changes nothing is the original, and its running proves nothing.
    errors = [trial.error for trial in study.trials.values() if trial.error or study.changes(trial.recipe)]
    if errors and all(errors):
        raise LpcoreError(f"Every trial failed. The first error was: {errors[0]}")
