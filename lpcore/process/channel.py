"""Messages over a child's own pipes. They are pickled by value where need be, so plugin objects pass too."""

import contextlib
import pickle
import queue
import threading
import time
from typing import IO

import cloudpickle

PROGRESS_SECONDS = 0.1

to_parent: IO[bytes]
_writing, _last_progress = threading.Lock(), 0.0


def send(pipe: IO[bytes], message: object) -> None:
    """Writes a message as one run of bytes, so that the thread which receives it imports nothing."""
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
