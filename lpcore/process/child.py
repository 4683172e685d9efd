"""An object that lives in a fresh process, which can crash or hang without ending this one."""

import contextlib
import logging
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

import cloudpickle
from attrs import frozen

from lpcore.contracts import Progress
from lpcore.process.failures import Failure, Lost, OutOfTime

CAN_PAUSE = sys.platform == "linux"  # elsewhere, a paused process would outlive a parent that is killed
REST_SECONDS, POLL_SECONDS, PROGRESS_SECONDS = 0.03, 0.05, 0.1

to_parent: IO[bytes]
_writing, _last_progress = threading.Lock(), 0.0


@frozen
class Patience:
    """How long to wait for one answer."""

    deadline: float = math.inf
    """On the monotonic clock. Work stops at its next sign of life after this."""
    grace: float = 0.0
    """A process that gives no such sign is killed this much later."""
    silence: float = math.inf
    """A process that gives none for this long has hung."""


class Child:
    def __init__(self, kind: type, *given: Any, environment: Any = None, pausable: bool = False) -> None:
        """Starts a process with further `environment` variables. Its object is made at the first call."""
        # A child imports what this process would, and nothing from its working folder by accident.
        paths = {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}
        start: Callable[..., Any] = subprocess.Popen
        self._process = start(
            [sys.executable, "-P", "-m", "lpcore.process", kind.__name__],  # the name is for `ps`
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | paths | dict(environment or {}),
            process_group=0 if pausable else None,  # the kernel may hang up on a group for one paused member
        )
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._is_paused = self._has_spoken = False
        answers = self._process.stdout
        threading.Thread(target=receive, args=(answers, self._messages), daemon=True).start()
        send(self._process.stdin, (kind, given))

    @property
    def is_gone(self) -> bool:
        """Whether it was closed, or found to be lost."""
        return self._process.returncode is not None

    def call(
        self, method: str, *arguments: Any, patience: Patience | None = None, progress: Progress | None = None
    ) -> Any:
        """Returns what the object's method does, or raises its `Failure`'s error, `Lost` or `OutOfTime`."""
        if self._is_paused:
            self._process.send_signal(signal.SIGCONT)
            self._is_paused = False
        try:
            send(self._process.stdin, (method, arguments))
            answer = self._answer(patience or Patience(), progress)
        except BaseException:
            self.close()  # it is gone, or in the middle of a call that nobody waits for
            raise
        if isinstance(answer, Failure):
            raise answer.error()
        return answer

    def _answer(self, patience: Patience, progress: Progress | None) -> Any:
        heard = time.monotonic()
        while (now := time.monotonic()) < patience.deadline + patience.grace:
            if self._has_spoken and now - heard > patience.silence:  # starting Python is no sign of a hang
                raise Lost(f"hung: no progress for {patience.silence:.0f} s (--trial-timeout)", "resources")
            try:
                message = self._messages.get(timeout=POLL_SECONDS)
            except queue.Empty:
                if self._process.poll() is None or not self._messages.empty():
                    continue
                message = b""  # a process of its own making holds the pipe open
            if not message:
                raise Lost.of_exit(self._process.wait())
            self._has_spoken, heard = True, time.monotonic()
            kind, content = pickle.loads(message)
            if kind == "answer":
                return content
            if kind == "log":
                logging.getLogger("lpcore").log(content[0], "%s", content[1])
            elif progress:
                progress(*content)
        raise OutOfTime

    def pause(self) -> None:
        """Keeps it off the CPU until the next call, or at least lets its spinning threads fall asleep."""
        if CAN_PAUSE:
            self._process.send_signal(signal.SIGSTOP)
            self._is_paused = True
        else:
            time.sleep(REST_SECONDS)

    def close(self) -> None:
        """Kills the process. Another thread may call it, which ends a call that hangs."""
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()


def send(pipe: IO[bytes], message: object) -> None:
    """Pickles a message, by value where need be, into bytes that the receiving thread need not unpack."""
    content = cloudpickle.dumps(message)
    with contextlib.suppress(OSError, ValueError):  # whoever waits for the other side notices that it is gone
        pickle.dump(content, pipe, pickle.HIGHEST_PROTOCOL)
        pipe.flush()


def receive(pipe: IO[bytes], messages: "queue.SimpleQueue[bytes]") -> None:
    """Queues each message's bytes, and empty ones at the end."""
    with pipe, contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(pipe))
    messages.put(b"")


def tell_parent(kind: str, content: object) -> None:
    with _writing:
        send(to_parent, (kind, content))  # noqa: F821, as the child's `main` sets it


def progress_to_parent(task: str, done: int, total: int) -> None:
    """The `Progress` of an object in a child."""
    global _last_progress
    if done == 0 or time.monotonic() - _last_progress > PROGRESS_SECONDS:
        _last_progress = time.monotonic()
        tell_parent("progress", (task, done, total))
