"""A worker on the device, which is started again if it or its connection is lost."""

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lpcore import InputError, LpcoreError
from lpcore.contracts import ENGINE_SECONDS
from lpcore.device import wire
from lpcore.device.channel import Channel, Dropped
from lpcore.device.link import Link
from lpcore.process.failures import Lost, exit_name

log = logging.getLogger("lpcore")

CALL_SECONDS = 300.0
OUT_OF_MEMORY = ("MemoryError", "bad_alloc", "allocate memory", "out of memory")
SMALLER = "Free some, or try a smaller --batch-size"


class Ended(Exception):
    """A worker died. The argument is its exit code."""


class Process:
    def __init__(self, link: Link, environment: Mapping[str, str] | None = None, *, builds: bool) -> None:
        """With `builds`, any call may take as long as compiling an engine does."""
        self._link, self._environment = link, dict(environment or {})
        self._seconds = (link.request.trial_timeout or CALL_SECONDS) + ENGINE_SECONDS * builds
        self._channel: Channel | None = None
        self._id = 0

    @property
    def is_running(self) -> bool:
        return self._channel is not None and self._channel is self._link.channel

    def started(self) -> None:
        """Called in each new worker, before the call that it was started for."""

    def call(self, method: str, arguments: Callable[[], Sequence[Any]]) -> Any:
        """Calls the worker. The `arguments` are made for each attempt, since that may send files."""

        def attempt() -> Any:
            if not self.is_running:
                self._id, self._channel = self._link.ask("start", self._environment), self._link.channel
                try:
                    self.started()
                except BaseException:
                    self.close()
                    raise
            return self.ask(method, *arguments())

        with contextlib.suppress(Ended):
            return self._link.insisting(attempt)
        log.info("A process on the device ended. Trying again.")
        try:
            return self._link.insisting(attempt)
        except Ended as ended:
            raise _lost(*ended.args) from None

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls the running worker once."""
        answer = self._link.ask("ask", self._id, wire.pack([method, arguments]), self._seconds)
        if not isinstance(answer, bytes):
            self._channel = None
            if answer is None:
                raise Lost(
                    f"the device hung: no answer for {self._seconds:.0f} s (--trial-timeout)", "resources"
                )
            raise Ended(answer)
        found = wire.unpack(answer)
        if "value" in found:
            return found["value"]
        if found["lacks"]:
            raise InputError(
                f"The device's Python lacks {found['lacks'].partition('.')[0]}. Install it there."
            )
        if any(sign in found["error"] for sign in OUT_OF_MEMORY):
            raise Lost(f"the device ran out of memory ({found['error']:.200}). {SMALLER}", "resources")
        raise LpcoreError(f"On the device: {found['error']}")

    def close(self) -> None:
        if self.is_running:
            with contextlib.suppress(Dropped):
                self._link.ask("stop", self._id)
        self._channel = None


def _lost(code: int) -> Lost:
    if code == -9:
        return Lost(
            f"the model's process on the device was killed twice, likely for lack of memory. {SMALLER}",
            "resources",
        )
    return Lost(f"the model's process on the device crashed ({exit_name(code)})")
