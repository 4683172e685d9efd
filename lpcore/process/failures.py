"""Errors in a form that can cross between processes and be journalled."""

import errno
import signal
import traceback
from typing import Literal

from attrs import frozen

from lpcore.contracts import Stop
from lpcore.errors import InputError, LpcoreError, describe

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def exit_name(code: int) -> str:
    """The name of the signal that ended a process, or else its exit code."""
    return {-int(known): known.name for known in signal.Signals}.get(code, f"exit code {code}")


class Stopped(BaseException):
    """Ends a search. It is no `Exception`, so that no strategy or backend swallows it by accident."""

    def __init__(self, reason: Stop = "timeout") -> None:
        self.reason: Stop = reason


class OutOfTime(Stopped):
    pass


class Lost(LpcoreError):
    """The process that held an object is gone."""

    def __init__(self, message: str, kind: Literal["fault", "resources"] = "fault") -> None:
        super().__init__(message)
        self.failure = Failure(message, kind)

    @classmethod
    def of_exit(cls, code: int) -> "Lost":
        name = exit_name(code)
        if name in ("SIGKILL", "SIGTERM", "SIGINT"):
            return cls(f"the model's process was killed ({name}), perhaps for lack of memory", "resources")
        return cls(f"the model's process crashed ({name})")


class DeviceLost(LpcoreError):
    """The device cannot be reached any more. That ends the run, and is no trial's failure."""


@frozen
class Failure:
    message: str
    kind: Literal["input", "fault", "resources", "disk", "time", "device"]
    """`resources` is a lack of memory or a hang, which a resumed run tries again."""
    details: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(known := getattr(error, "failure", None), Failure):
            return known
        if isinstance(error, OutOfTime):
            return cls("out of time", "time")
        if isinstance(error, DeviceLost):
            return cls(str(error), "device")
        if isinstance(error, OSError) and error.errno in DISK_ERRORS:
            return cls(str(error.strerror), "disk")
        if isinstance(error, MemoryError) or "bad_alloc" in str(error) or "allocate memory" in str(error):
            return cls(f"out of memory ({describe(error)})", "resources")
        if isinstance(error, InputError):
            return cls(str(error), "input")
        return cls(describe(error), "fault", "".join(traceback.format_exception(error)))

    def error(self) -> BaseException:
        """An exception to raise, of which `Failure.of` makes this failure again."""
        if self.kind == "time":
            return OutOfTime()
        if self.kind == "device":
            return DeviceLost(self.message)
        if self.kind == "disk":
            return OSError(errno.ENOSPC, self.message)
        error = InputError(self.message) if self.kind == "input" else LpcoreError(self.message)
        vars(error)["failure"] = self
        if self.details:
            error.add_note(self.details)
        return error
