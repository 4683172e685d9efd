"""Puts questions to a lab: in a child process if it can, so that a crash or a hang is only a failed answer."""

import functools
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lpcore import usercode
from lpcore.config.values import plain
from lpcore.contracts.space import Progress
from lpcore.errors import InputError
from lpcore.measure.job import Job
from lpcore.measure.lab import Lab
from lpcore.process.channel import progress_to_parent
from lpcore.process.child import Child, Patience
from lpcore.process.failures import OutOfTime
from lpcore.registry import Registry
from lpcore.search import questions  # noqa: F401, as a child knows the questions only once they are imported
from lpcore.search.asking import KINDS, Question


class LabHost:
    """The lab's side. It calls a model's FILE.py:FUNCTION once, however many jobs follow."""

    def __init__(self, progress: Progress, registry: Registry | None = None) -> None:
        self._progress, self._registry = progress, registry or Registry()
        self.call = functools.cache(usercode.returned_model)
        self._lab: Lab | None = None
        self._deadline = math.inf

    def takers(self, function: Path) -> tuple[list[str], str]:
        """The backends that take what a function returns, and the name of its type."""
        model = self.call(function)
        return [adaptor.name for adaptor in self._registry.accepting("adaptor", model)], type(model).__name__

    def begin(self, job: Job) -> None:
        self.close()
        self._lab = Lab(job, self._registry, self._tick, self.call)

    def answer(self, asked: Question[Any], seconds_left: float) -> Any:
        """The answer as plain values, which is how a resumed run will find it."""
        assert self._lab is not None
        self._deadline = time.monotonic() + seconds_left
        return plain(KINDS[asked.name].answer(self._lab, **asked.arguments, **asked.hints))

    def _tick(self, task: str, done: int, total: int) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        self._progress(task, done, total)

    def close(self) -> None:
        if self._lab:
            self._lab.close()


class Runner:
    """The caller's side. It starts another child when one is lost."""

    def __init__(self, registry: Registry, progress: Progress, *, in_process: bool) -> None:
        self._progress, self._here = progress, LabHost(progress, registry)
        self._host: LabHost | Child | None = self._here if in_process else None
        self._begun: Job | None = None

    def takers(self, patience: Patience) -> Callable[[Path], tuple[list[str], str]]:
        """`LabHost.takers`, as a function."""

        def takers(function: Path) -> Any:
            try:
                return self._call("takers", patience, function)
            except OutOfTime:
                raise InputError(f"--timeout was reached before {function} returned its model.") from None

        return takers

    def answer(self, job: Job, asked: Question[Any], patience: Patience) -> Any:
        if job.in_memory is not None:
            self._host = self._here
        if job is not self._begun or (isinstance(self._host, Child) and self._host.is_gone):
            self._call("begin", patience, job)
            self._begun = job
        return self._call("answer", patience, asked, patience.deadline - time.monotonic())

    def _call(self, method: str, patience: Patience, *arguments: Any) -> Any:
        if isinstance(self._host, LabHost):
            return getattr(self._host, method)(*arguments)
        if self._host is None or self._host.is_gone:
            self._host, self._begun = Child(LabHost, progress_to_parent), None
        return self._host.call(method, *arguments, patience=patience, progress=self._progress)

    def close(self) -> None:
        if self._host:
            self._host.close()
