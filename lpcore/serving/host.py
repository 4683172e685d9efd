"""The side of a server's process: it runs requests, and says how long each took.

It runs on devices too, where only the standard library and NumPy are sure to be.
"""

from __future__ import annotations

import bisect
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from lpcore.stopwatch import seconds_of, shapes_of

if TYPE_CHECKING:
    from lpcore.stopwatch import Feed, Ready


def waiting(times: Sequence[float], first: int, most: int, now: float) -> range:
    """The requests that a worker takes: the next one, and those after it that have arrived too."""
    return range(first, bisect.bisect_right(times, now, first + 1, min(first + most, len(times))))


class Host:
    def __init__(self, ready: Ready, requests: Sequence[Feed]) -> None:
        self._ready, self._requests = ready, requests
        for inputs in (*{shapes_of(inputs): inputs for inputs in requests}.values(), requests[0]):
            ready(inputs)()

    def _run(self, number: int, together: int) -> float:
        """Runs requests, and returns the seconds. Those that run together are copies of one, so none needs padding."""
        inputs, start = self._requests[number % len(self._requests)], time.perf_counter()
        if together > 1:
            inputs = {name: np.concatenate([a] * together) if a.ndim else a for name, a in inputs.items()}
        joining = time.perf_counter() - start
        return joining + seconds_of(self._ready(inputs))

    def busy(self, threads: int, batch: int, seconds: float, turn: int) -> list[float]:
        """The latencies while each thread runs one request after another.

        A turn keeps to one request, so that all models see the same.
        """
        self._run(turn, batch)  # which wakes the runtime's threads
        end = time.perf_counter() + seconds

        def work() -> list[float]:
            latencies: list[float] = []
            while time.perf_counter() < end or not latencies:
                latencies.append(self._run(turn, batch))
            return latencies

        return _on_threads(work, threads)

    def queued(self, arrivals: Sequence[float], workers: int, batch: int) -> list[float]:
        """The seconds from each request's arrival to its answer.

        A free worker takes what waits, and never waits for more.
        """
        lock, start, taken = threading.Lock(), time.perf_counter(), 0

        def work() -> list[float]:
            nonlocal taken
            latencies: list[float] = []
            while True:
                with lock:
                    if taken == len(arrivals):
                        return latencies
                    if (early := start + arrivals[taken] - time.perf_counter()) > 0:
                        time.sleep(early)
                    mine = waiting(arrivals, taken, batch, time.perf_counter() - start)
                    taken = mine.stop
                self._run(mine.start, len(mine))
                now = time.perf_counter() - start
                latencies += [now - arrivals[number] for number in mine]

        return _on_threads(work, workers)


def _on_threads(work: Callable[[], list[float]], count: int) -> list[float]:
    with ThreadPoolExecutor(count) as pool:
        others = [pool.submit(work) for _ in range(count - 1)]
        return [*work(), *(latency for other in others for latency in other.result())]
