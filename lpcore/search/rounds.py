"""Searches until the best trial has stood up to a fresh check, or nothing is left to try."""

import logging
from collections.abc import Callable

from lpcore.contracts import Stop
from lpcore.errors import LpcoreError
from lpcore.process.failures import OutOfTime, Stopped
from lpcore.search import verdict
from lpcore.search.oracle import Oracle
from lpcore.search.study import Study

log = logging.getLogger("lpcore")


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
                has_fallen = verdict.check_best(study, oracle, checked)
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
