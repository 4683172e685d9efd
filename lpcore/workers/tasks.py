"""A group of tasks, in which a thread for each worker takes tasks from one queue."""

import contextlib
import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

from attrs import define, field

from lpcore import Progress
from lpcore.errors import describe
from lpcore.process.failures import Lost, OutOfTime
from lpcore.workers.peer import Peer

POLL_SECONDS = 0.05
SIGN_SECONDS = 0.5  # between signs of life, while the workers are waited for


@define
class Task:
    work: Callable[[Peer], Any]
    future: "Future[Any]" = field(factory=Future)
    peer: Peer | None = None
    """The one that took it."""


class TaskGroup:
    """Shares tasks among workers.

    Each joins once `prepare` is through with it, and one that fails there, is lost or hangs is dropped.
    When the group is left, no worker computes any more, so that a timing which follows is alone.
    """

    def __init__(self, peers: Sequence[Peer], prepare: Callable[[Peer], None], progress: Progress) -> None:
        self._prepare, self._progress, self._is_over = prepare, progress, False
        self._tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(len(peers) or 1)
        self._serving = {peer: self._threads.submit(self._serve, peer) for peer in peers}

    def _serve(self, peer: Peer) -> None:
        try:
            self._prepare(peer)
        except Exception as error:
            peer.drop(describe(error))
        while not peer.is_gone and (task := self._tasks.get()) and not self._is_over:
            task.peer = peer
            try:
                task.future.set_result(task.work(peer))
            except Exception as error:
                if isinstance(error, Lost):
                    peer.drop(error)
                task.future.set_exception(error)

    def submit(self, work: Callable[[Peer], Any]) -> Task:
        self._tasks.put(task := Task(work))
        return task

    def result(self, task: Task, otherwise: Callable[[], Any]) -> Any:
        """A task's result.

        One that no worker did is done here, and if it fails here too, the worker was not at fault.
        """
        self._wait([task.future])
        error = task.future.exception() if task.future.done() else None
        if task.future.done() and error is None:
            return task.future.result()
        result = otherwise()
        if task.peer and error:
            task.peer.drop(describe(error))
        return result

    def _wait(self, futures: "Sequence[Future[Any]]") -> None:
        """Waits until the futures are done, or nobody is left to do them."""
        last_sign = time.monotonic()
        while not all(thread.done() for thread in self._serving.values()):
            for peer in (peer for peer in self._serving if peer.is_overdue):
                peer.drop("it did not answer in time (--trial-timeout)")
            if not wait(futures, POLL_SECONDS).not_done:
                return
            if time.monotonic() - last_sign > SIGN_SECONDS:
                self._progress("Waiting for workers", 0, 0)
                last_sign = time.monotonic()

    def finish(self) -> None:
        """Waits for every worker to be prepared, and for the tasks."""
        for _ in self._serving:
            self._tasks.put(None)
        self._wait(list(self._serving.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._is_over = True
        try:
            if not isinstance(error, KeyboardInterrupt):
                with contextlib.suppress(OutOfTime):  # which the next sign of life raises again
                    self.finish()
        finally:
            for peer in (peer for peer, thread in self._serving.items() if not thread.done()):
                peer.close()
            for _ in self._serving:
                self._tasks.put(None)
            self._threads.shutdown()
