"""Answers from the journal where it can, and otherwise from the lab, within the time budget."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lpcore.contracts import ENGINE_SECONDS
from lpcore.errors import LpcoreError
from lpcore.measure.evaluation import Score
from lpcore.measure.job import Job
from lpcore.process.child import Patience
from lpcore.process.failures import OutOfTime
from lpcore.search import questions
from lpcore.search.asking import Answer, Answers, Question, T, from_entry, to_entry
from lpcore.search.runner import Runner

LEAST_SILENCE = 60.0  # seconds without progress before a trial counts as hung...
SILENCE_FACTOR = 10  # ...plus this many times the baseline's evaluation
SAVING_SECONDS = 0.5


class Clock:
    """The time budget. The search stops early enough that checking and saving the winner still fit in it."""

    def __init__(self, timeout: float | None) -> None:
        self._start, self._timeout = time.monotonic(), timeout or math.inf
        self._reserve = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def deadline(self) -> float:
        return self._start + self._timeout - min(SAVING_SECONDS, self._timeout / 10) - self._reserve

    def reserve(self, seconds: float) -> None:
        self._reserve = min(seconds, self._timeout / 3)

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        reserve, self._reserve = self._reserve, 0.0
        try:
            yield
        finally:
            self._reserve = reserve

    def patience(self, silence: float = math.inf) -> Patience:
        return Patience(self.deadline, self._reserve / 4, silence)

    def check(self, seconds_needed: float = 0.0) -> None:
        if time.monotonic() + seconds_needed >= self.deadline:
            raise OutOfTime


class Oracle:
    def __init__(self, job: Job, runner: Runner, journal: Answers, clock: Clock) -> None:
        self.job, self.runner, self.journal, self.clock = job, runner, journal, clock
        self._silence, self._scoring_seconds, self._building_seconds = math.inf, 0.0, 0.0
        self._repeated: list[tuple[str, object]] = []

    def expect_trials(self, baseline: Answer[Score]) -> float:
        """Learns from the baseline's evaluation how long a trial may take. Returns that evaluation's seconds."""
        settings, baseline_seconds = self.job.settings, baseline.seconds + baseline.required().spared_seconds
        self._silence = settings.trial_timeout or LEAST_SILENCE + SILENCE_FACTOR * baseline_seconds
        # An eval_fn that runs in this process cannot be stopped, so it must not start too late.
        self._scoring_seconds = baseline_seconds if callable(settings.eval_fn) else 0.0
        return baseline_seconds

    def expect_engines(self) -> None:
        """Allows for runtimes that compile a model for minutes, and show no sign of life meanwhile."""
        self._building_seconds = ENGINE_SECONDS

    def ask(self, asked: Question[T]) -> Answer[T]:
        if (answer := self.journal.to(asked)) is None:
            answer = self.ask_uncached(asked)
            # A failure with no recipe to blame ends the run, and its cause may be mended by the next.
            if "recipe" in asked.arguments or not answer.failure:
                self.journal.add(to_entry(asked, answer))
        return answer

    def ask_uncached(self, asked: Question[T]) -> Answer[T]:
        """Asks the lab, without looking in the journal or adding to it."""
        is_scoring = asked.name in (questions.score.name, questions.rescore.name)
        self.clock.check(self._scoring_seconds if is_scoring else 0.0)
        start, value, failure = time.monotonic(), None, None
        try:
            value = self.runner.answer(
                self.job, asked, self.clock.patience(self._silence + self._building_seconds)
            )
        except LpcoreError as error:
            if (failure := getattr(error, "failure", None)) is None:  # it is the caller's, and not the lab's
                raise
        return from_entry(to_entry(asked, Answer(value, failure, time.monotonic() - start)))

    def insist(self, asked: Question[T]) -> Answer[T]:
        """Like `ask`, but a failure gets a second try, since a process can die for reasons of its own."""
        answer = self.ask(asked)
        if answer.failure and (key := (asked.name, asked.arguments)) not in self._repeated:
            self._repeated.append(key)
            self.journal.add(to_entry(asked, answer := self.ask_uncached(asked)))
        return answer

    def assume(self, asked: Question[T], answer: Answer[T]) -> None:
        """Records an answer that is known otherwise, unless the question has one."""
        if self.journal.to(asked) is None:
            self.journal.add(to_entry(asked, answer))

    def forgo(self, asked: Question[Any], cause: Answer[Any]) -> None:
        """Records that a question fails as an earlier one did, without asking it."""
        self.assume(asked, Answer(None, cause.failure, 0.0))
