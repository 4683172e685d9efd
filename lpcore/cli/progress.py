"""Progress and logs on standard error."""

import logging
import sys
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

from rich import progress as bars
from rich.console import Console

PLAIN_SECONDS = 15  # between progress lines, where standard error is no terminal


class _Lines(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            self._console.out(message, highlight=False)
        elif message not in self.warned:
            self.warned.add(message)
            self._console.out(f"Warning: {message}", highlight=False)


class Display:
    """A `Progress` that draws a bar, or prints a line now and then."""

    def __init__(self, bar: bars.Progress, warned: Container[str]) -> None:
        self.warned = warned
        """The warnings that were printed."""
        self._bar, self._id = bar, bar.add_task("Starting", total=None)
        self._task, self._done = "", 0
        self._started = self._printed = time.monotonic()

    def __call__(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if task != self._task or done < self._done:
            self._bar.remove_task(self._id)
            self._id, self._started = self._bar.add_task(task, total=total or None), now
        self._task, self._done = task, done
        self._bar.update(self._id, completed=done)
        if not self._bar.console.is_terminal and done and now - self._printed > PLAIN_SECONDS:
            self._printed = now
            left = f" of {total}, {(now - self._started) * (total - done) / done:.0f} s left" if total else ""
            self._bar.console.out(f"{task}: {done}{left}", highlight=False)


@contextmanager
def reporting() -> Iterator[Display]:
    console, log = Console(stderr=True), logging.getLogger("lpcore")
    title = bars.TextColumn("{task.description}", markup=False)
    columns = title, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn()
    handler = _Lines(console)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    # Seldom redrawn, so that drawing does not disturb the timings.
    bar = bars.Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    )
    try:
        # What users' code prints must not end up in the JSON on standard output.
        with redirect_stdout(sys.stderr), bar if console.is_terminal else nullcontext():
            yield Display(bar, handler.warned)
    finally:
        log.removeHandler(handler)
