"""One connection to a device, over the standard input and output of the user's command.

The command may hand its arguments to a shell, as ssh does, or not, as docker does. So Python gets only `-i`, which
survives both, and reads its first line from the input. Libraries such as execnet need a known kind of command.
"""

import contextlib
import importlib.util
import json
import os
import queue
import shlex
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from lpcore import InputError, LpcoreError, Progress
from lpcore.device import wire

# In the order in which they import one another.
MODULES = ("stopwatch", "process.machine", "serving.host", "device.wire", "device.introduction", "device.worker",
           "device.agent")  # fmt: skip
GREETING = b"lpcore is listening\n"
BOOTSTRAP = f"""
import json, os, sys, traceback, types
try:
    if sys.version_info < (3, 8) or not hasattr(os, 'fork'):
        raise OSError('a device needs Python 3.8 or later, on Linux or macOS')
    if os.isatty(0):
        raise OSError('the command gives Python a terminal. Leave out its -t')
    sys.path[:] = [path for path in sys.path if path]
    import numpy
    os.write(1, b'\\n' + {GREETING!r})
    for name, source in json.loads(sys.stdin.readline()):
        sys.modules[name] = module = types.ModuleType(name)
        setattr(sys.modules.get(name.rpartition('.')[0], module), name.rpartition('.')[2], module)
        exec(compile(source, name, 'exec'), vars(module))
    os.write(1, {GREETING!r})
    module.main()
except BaseException:
    traceback.print_exc(0)
os._exit(0)
"""
# Another environment on this machine must not see this one's.
HIDDEN_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP")
POLL_SECONDS, SHOWN_LINES = 0.5, 3


class Dropped(Exception):
    """The connection is gone. The message says how."""


def source_of(module: str) -> str:
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin  # noqa: PT018
    return Path(spec.origin).read_text(encoding="utf-8")


class Channel:
    def __init__(self, command: str, progress: Progress) -> None:
        program, *arguments = shlex.split(command)
        environment = {name: value for name, value in os.environ.items() if name not in HIDDEN_VARIABLES}
        start: Callable[..., Any] = subprocess.Popen
        try:
            self._process = start(
                [os.path.expanduser(program), *arguments, "-u", "-i"],  # noqa: PTH111
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
            )
        except OSError as error:
            raise InputError(f"--device: {program} cannot be started: {error.strerror}.") from error
        self._progress, self._heard, self._writer = progress, time.monotonic(), ThreadPoolExecutor(1)
        self._messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._printed: deque[str] = deque(maxlen=SHOWN_LINES)
        self._noting = threading.Thread(target=self._note, args=(self._process.stderr,), daemon=True)
        self._noting.start()
        threading.Thread(target=self._listen, args=(self._process.stdout,), daemon=True).start()

    def open(self, silence: float) -> None:
        """Starts the agent. Each step waits for the device, whose interpreter would read past the end of a line."""
        packages = dict.fromkeys(
            ["lpcore", *(f"lpcore.{name.partition('.')[0]}" for name in MODULES if "." in name)]
        )
        sources = [
            *((name, "") for name in packages),
            *((f"lpcore.{n}", source_of(f"lpcore.{n}")) for n in MODULES),
        ]
        for line in (f"exec({BOOTSTRAP!r})", json.dumps(sources)):
            self._writer.submit(self._write_line, line)
            self._next(silence)

    def ask(self, method: str, *arguments: Any, silence: float) -> Any:
        """Returns what the agent's method does. Raises `Dropped` after `silence` seconds without a sign of life."""
        self._writer.submit(wire.send, self._process.stdin, wire.pack([method, arguments]))
        answer = wire.unpack(self._next(silence))
        if "error" in answer:
            raise LpcoreError(f"On the device: {answer['error']}.")
        return answer["value"]

    def _write_line(self, line: str) -> None:
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()

    def _next(self, silence: float) -> bytes:
        asked = time.monotonic()
        while time.monotonic() - max(asked, self._heard) < silence:
            try:
                message = self._messages.get(timeout=POLL_SECONDS)
            except queue.Empty:
                self._progress("Waiting for the device", 0, 0)
                continue
            if message is None:
                self._noting.join(1)
                raise Dropped(self.last_words or "the command ended without a word")
            return message
        raise Dropped(f"it was silent for {silence:.0f} s. {self.last_words}".strip(". "))

    @property
    def last_words(self) -> str:
        """The end of what the command printed as errors."""
        return " ".join(list(self._printed)).rstrip(".")

    def _note(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                self._keep(line)

    def _keep(self, line: bytes) -> None:
        text = line.decode(errors="replace").rpartition(">>> ")[2].strip()
        if text and not text.startswith(("Python 3", 'Type "help"', "exec(", "Traceback")):
            self._printed.append("".join(filter(str.isprintable, text))[:300])

    def _listen(self, pipe: IO[bytes]) -> None:
        def heard() -> None:
            self._heard = time.monotonic()

        with pipe, contextlib.suppress(OSError, EOFError):
            for _ in range(2):
                while (line := pipe.readline()) != GREETING:  # a shell may print a welcome first
                    if not line:
                        raise EOFError
                    self._keep(line)
                self._printed.clear()
                self._messages.put(b"")
            while True:
                if message := wire.receive(pipe, heard):  # an empty one is the agent's heartbeat
                    self._messages.put(message)
        self._messages.put(None)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._writer.submit(self._process.stdin.close)
        self._writer.shutdown(wait=False)
