"""Puts questions to a lab: in a child process if it can, so that a crash or a hang is only a failed answer."""

import functools
import json
import math
import time
from pathlib import Path
from typing import Any

from lpcore import usercode
from lpcore.config.values import plain
from lpcore.contracts import Progress
from lpcore.measure.job import Job
from lpcore.measure.lab import Lab
from lpcore.process.child import Child, Patience, progress_to_parent
from lpcore.process.failures import Failure, OutOfTime
from lpcore.registry import Registry
from lpcore.search import questions  # noqa: F401, as a child knows the questions only once they are imported
from lpcore.search.asking import KINDS, Question


class LabHost:
    """The lab's side of a `Runner`. It calls a model's FILE.py:FUNCTION once, however many jobs follow."""

    def __init__(self, progress: Progress, registry: Registry | None = None) -> None:
        self._progress, self._registry = progress, registry or Registry()
        self.call = functools.cache(usercode.returned_model)
        self._lab: Lab | None = None
        self._deadline = math.inf

    def takers(self, function: Path) -> tuple[list[str], str]:
        """The backends that take what a function returns, and the name of its type."""
        model = self.call(function)
        return [adaptor.name for adaptor in self._registry.accepting("adaptor", model)], type(model).__name__

    def answer(self, job: Job, asked: Question[Any], seconds_left: float) -> Any:
        """The answer as plain values, which is how a resumed run will find it."""
        self._deadline = time.monotonic() + seconds_left
        if self._lab is None or self._lab.job.start != job.start:
            self._progress("Starting", 0, 0)
            self.close()
            self._lab = Lab(job, self._registry, self._tick, self.call)
        answer = KINDS[asked.name].answer(self._lab, **asked.arguments, **asked.hints)
        return json.loads(json.dumps(plain(answer)))

    def _tick(self, task: str, done: int, total: int) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        self._progress(task, done, total)

    def close(self) -> None:
        if self._lab:
            self._lab.close()
            self._lab = None


class Runner:
    """Puts questions to a `LabHost`, and starts another child when one is lost."""

    def __init__(self, registry: Registry, progress: Progress, patience: Patience, in_process: bool) -> None:
        self._progress, self._patience, self._in_process = progress, patience, in_process
        self._here = LabHost(progress, registry)
        self._child: Child | None = None

    def takers(self, function: Path) -> Any:
        return self._call("takers", self._patience, function)

    def answer(self, job: Job, asked: Question[Any], patience: Patience) -> Any:
        self._in_process |= job.in_memory is not None
        return self._call("answer", patience, job, asked, patience.deadline - time.monotonic())

    def _call(self, method: str, patience: Patience, *arguments: Any) -> Any:
        if self._in_process:
            try:
                return getattr(self._here, method)(*arguments)
            except (Exception, SystemExit) as error:
                raise Failure.of(error).error() from error
        if self._child is None or self._child.is_gone:
            self._child = Child(LabHost, progress_to_parent)
        return self._child.call(method, *arguments, patience=patience, progress=self._progress)

    def close(self) -> None:
        (self._child or self._here).close()
