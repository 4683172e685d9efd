"""Answers from the journal where it can, and otherwise from the lab, within the time budget."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from attrs import frozen

from lpcore.config.convert import convert, plain, type_hints
from lpcore.config.settings import Settings
from lpcore.tuning.journal import Journal
from lpcore.tuning.lab import Lab
from lpcore.tuning.workers import Failure, OutOfTime, Patience, Runner

LEAST_SILENCE = 60.0  # seconds without progress before a trial counts as hung...
SILENCE_FACTOR = 10  # ...plus this many times the baseline's evaluation
SAVING_SECONDS = 0.5


@frozen
class Answer:
    value: Any
    failure: Failure | None
    seconds: float

    def required(self) -> Any:
        """The value of an answer that the run cannot do without."""
        if self.failure:
            raise self.failure.error()
        return self.value


class Clock:
    """The search stops early enough that checking and saving the winner still fit in the timeout."""

    def __init__(self, timeout: float | None) -> None:
        self._start, self._timeout = time.monotonic(), timeout or math.inf
        self._reserve = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def reserve(self, seconds: float) -> None:
        self._reserve = min(seconds, self._timeout / 3)

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        reserve, self._reserve = self._reserve, 0.0
        try:
            yield
        finally:
            self._reserve = reserve

    @property
    def deadline(self) -> float:
        return self._start + self._timeout - min(SAVING_SECONDS, self._timeout / 10) - self._reserve

    @property
    def grace(self) -> float:
        return self._reserve / 4

    def check(self, seconds_needed: float = 0.0) -> None:
        if time.monotonic() + seconds_needed >= self.deadline:
            raise OutOfTime


class Oracle:
    def __init__(self, runner: Runner, journal: Journal, clock: Clock, settings: Settings) -> None:
        self._runner, self.journal, self.clock = runner, journal, clock
        self._trial_timeout, self._silence = settings.trial_timeout, math.inf
        self._repeated: set[str] = set()
        # An eval_fn that runs in this process cannot be stopped, so it must not start too late.
        self._unstoppable, self._scoring_seconds = callable(settings.eval_fn), 0.0

    def expect_trials(self, baseline_seconds: float) -> None:
        self._silence = self._trial_timeout or LEAST_SILENCE + SILENCE_FACTOR * baseline_seconds
        self._scoring_seconds = baseline_seconds if self._unstoppable else 0.0

    def afresh(self, question: str, **arguments: Any) -> Answer:
        """An answer that is neither looked up nor recorded."""
        return self.decode(self._put(question, arguments, arguments))

    def ask(self, question: str, hints: dict[str, Any] | None = None, **arguments: Any) -> Answer:
        """`hints` are further arguments that do not make it another question."""
        entry = self.journal.find(question, plain(arguments))
        if entry is None:
            entry = self._put(question, arguments, arguments | (hints or {}))
            # A failure with no recipe to blame ends the run, and its cause may be mended by the next.
            if "recipe" in arguments or "failure" not in entry:
                self.journal.add(entry)
        return self.decode(entry)

    def insist(self, question: str, hints: dict[str, Any] | None = None, **arguments: Any) -> Answer:
        """Like `ask`, but a failure gets a second try, since a worker can die for reasons of its own."""
        answer = self.ask(question, hints, **arguments)
        if answer.failure and (key := repr((question, plain(arguments)))) not in self._repeated:
            self._repeated.add(key)
            self.journal.add(entry := self._put(question, arguments, arguments | (hints or {})))
            return self.decode(entry)
        return answer

    def forgo(self, question: str, cause: Answer, **arguments: Any) -> None:
        """Records that a question fails as an earlier one did, without asking it."""
        if self.journal.find(question, plain(arguments)) is None:
            failed = {"question": question, "arguments": arguments, "seconds": 0.0, "failure": cause.failure}
            self.journal.add(plain(failed))

    def _put(self, question: str, key: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        self.clock.check(self._scoring_seconds if question in ("score", "rescore") else 0.0)
        start = time.monotonic()
        answer = self._runner.ask(
            question, arguments, Patience(self.clock.deadline, self.clock.grace, self._silence)
        )
        if isinstance(answer, Failure) and answer.kind in ("time", "disk"):
            raise answer.error()
        outcome = {"failure": plain(answer)} if isinstance(answer, Failure) else {"answer": answer}
        return {"question": question, "arguments": plain(key), "seconds": time.monotonic() - start, **outcome}

    @staticmethod
    def decode(entry: dict[str, Any]) -> Answer:
        if "failure" in entry:
            return Answer(None, convert(entry["failure"], Failure, "failure"), entry["seconds"])
        returned = type_hints(getattr(Lab, entry["question"]))["return"]
        return Answer(convert(entry["answer"], returned, entry["question"]), None, entry["seconds"])

    @classmethod
    def check(cls, entry: dict[str, Any]) -> None:
        """Raises unless a stored entry is a whole question with an answer of its type."""
        types = type_hints(getattr(Lab, entry["question"]))
        if ("recipe" in types) != ("recipe" in entry["arguments"]):
            raise KeyError("recipe")
        for name, value in entry["arguments"].items():
            convert(value, types[name], name)
        convert(cls.decode(entry).seconds, float, "seconds")
