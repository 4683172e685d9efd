"""The device's end of a connection. It keeps the files, and starts, pauses and ends workers.

It imports no runtime, so that each worker is a fresh process, and a worker's crash leaves the connection whole.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, cast

from lpcore.device import introduction, wire, worker
from lpcore.process import machine

BEAT_SECONDS = 1.0
LINGER_SECONDS = 120.0  # for which files outlast a lost connection
SHARE_OF_DISK = 4  # the files take one part in this many of the free space, which may be memory


class Files:
    """A folder that only its user can read. Each group of files in it, and each file, is known by a hash."""

    def __init__(self, name: str) -> None:
        self.folder = Path(tempfile.gettempdir(), name)
        self.folder.mkdir(0o700, exist_ok=True)
        self._lock = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        if os.fstat(self._lock).st_uid != os.getuid():
            raise PermissionError(f"{self.folder} is another user's")
        fcntl.flock(self._lock, fcntl.LOCK_SH)

    def missing(self, offered: Sequence[tuple[str, str, int]]) -> list[str]:
        """The paths that have to be sent, of files offered as (path, hash, size). A known content is copied."""
        wanted = [file for file in offered if not (self.folder / file[0]).exists()]
        groups = {self.folder / Path(path).parts[0] for path, _, _ in offered}
        for group in groups:
            group.mkdir(exist_ok=True)
            os.utime(group)
        if wanted:
            self._make_room(sum(size for _, _, size in wanted), groups)
        for path, digest, _ in wanted:
            if (self.folder / digest).exists():
                shutil.copyfile(self.folder / digest, self._partial)
                self.keep(path, digest)
        return [path for path, _, _ in wanted if not (self.folder / path).exists()]

    @property
    def _partial(self) -> Path:
        return self.folder / f"partial-{os.getpid()}"

    def write(self, offset: int, content: bytes) -> None:
        with self._partial.open("ab" if offset else "wb") as file:
            file.write(content)

    def keep(self, path: str, digest: str) -> None:
        """Gives what was written its path, and a link to that under its hash."""
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        self._partial.replace(self.folder / path)
        (self.folder / digest).unlink(missing_ok=True)
        (self.folder / digest).symlink_to(path)

    def _make_room(self, needed: int, kept: set[Path]) -> None:
        """Removes the groups that were used longest ago."""
        groups = sorted((path for path in self.folder.iterdir() if path.is_dir()), key=os.path.getmtime)
        sizes = {group: sum(file.lstat().st_size for file in group.rglob("*")) for group in groups}
        held = sum(sizes.values())
        room = (shutil.disk_usage(self.folder).free + held) / SHARE_OF_DISK
        for group in groups:
            if held + needed > room and group not in kept:
                shutil.rmtree(group)
                held -= sizes[group]

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def abandon(self) -> None:
        """Waits for the run to come back or end, and removes the folder if no connection is left to it."""
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        end = time.monotonic() + LINGER_SECONDS
        while self.folder.exists() and time.monotonic() < end:
            time.sleep(0.1)
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(self._lock), self.folder.stat()):
                self.remove()


class Agent:
    def __init__(self, ends: Sequence[IO[bytes]]) -> None:
        self._ends, self.facts = ends, introduction.facts
        self._workers: dict[int, tuple[socket.socket, IO[bytes]]] = {}
        self.files: Files | None = None

    def enter(self, name: str) -> str:
        self.files = files = Files(name)
        self.missing, self.write, self.keep, self.remove = (
            files.missing,
            files.write,
            files.keep,
            files.remove,
        )
        return str(files.folder)

    def start(self, environment: dict[str, str]) -> int:
        """Starts a worker, and returns its process ID.

        It forks, since an emulated Python could not start itself again.
        """
        ours, theirs = socket.socketpair()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the beating thread, with which a worker shares nothing
            process = os.fork()
        if process:
            theirs.close()
            self._workers[process] = ours, cast("IO[bytes]", ours.makefile("rwb"))
            return process
        try:
            machine.die_with_parent()
            sockets = ours, *(end for end, _ in self._workers.values())
            for number in (*(end.fileno() for end in self._ends), *(end.fileno() for end in sockets)):
                os.close(number)
            with contextlib.suppress(OSError):  # if memory runs out, this goes before the device's own work
                Path("/proc/self/oom_score_adj").write_text("1000")
            os.environ.update(environment)
            worker.answer_calls(cast("IO[bytes]", theirs.makefile("rwb")))
        finally:
            os._exit(1)

    def ask(self, process: int, call: bytes, seconds: float) -> Any:
        """Returns a worker's answer, or else its exit code, or None if it gave no answer in time."""
        end, pipe = self._workers[process]
        os.kill(process, signal.SIGCONT)
        end.settimeout(seconds)
        try:
            wire.send(pipe, call)
            answer = wire.receive(pipe)
        except (OSError, EOFError) as error:
            code = self.stop(process)
            return None if isinstance(error, socket.timeout) else code
        if sys.platform == "linux":  # or its spinning threads would slow its rivals
            os.kill(process, signal.SIGSTOP)
        return answer

    def stop(self, process: int) -> int:
        """Ends a worker, and returns its exit code."""
        for end in self._workers.pop(process):
            with contextlib.suppress(OSError):
                end.close()
        os.kill(process, signal.SIGKILL)
        status = os.waitpid(process, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def kill_workers(self) -> None:
        for process in list(self._workers):
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)


def main() -> None:
    for ignored in (signal.SIGINT, signal.SIGHUP):  # the end of the input is what ends it
        signal.signal(ignored, signal.SIG_IGN)
    # Runtimes must neither read the calls nor print among the answers.
    incoming, outgoing, writing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(nothing := os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(2, 1)
    agent = Agent((incoming, outgoing))

    def send(message: bytes) -> None:
        with writing:
            wire.send(outgoing, message)

    def beat() -> None:
        """Shows that the connection lives, and notices when it does not."""
        with contextlib.suppress(OSError):
            while True:
                time.sleep(BEAT_SECONDS)
                send(b"")
        agent.kill_workers()

    threading.Thread(target=beat, daemon=True).start()
    with contextlib.suppress(OSError, EOFError):
        while True:
            method, arguments = wire.unpack(wire.receive(incoming))
            try:
                answer = {"value": getattr(agent, method)(*arguments)}
            except OSError as error:
                answer = {"error": str(error)}
            send(wire.pack(answer))
    agent.kill_workers()
    for end in (1, 2, outgoing.fileno()):  # so that nobody waits for what follows
        os.dup2(nothing, end)
    if agent.files:
        agent.files.abandon()
