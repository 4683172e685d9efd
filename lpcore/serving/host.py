"""The side of a server's process: it runs requests, and says how long each took."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from lpcore import Runtime, workload
from lpcore.contracts import Load
from lpcore.data.spool import Spool
from lpcore.serving.queueing import waiting
from lpcore.timing.turns import of_each_shape

WARM_UP_RUNS = 1


class Host:
    def __init__(self, load: Load, path: Path, runtime: Runtime, spool: Path) -> None:
        self._work = workload(load(path, runtime))
        with closing(Spool(spool)) as batches:
            self._requests = [batch.inputs for batch in batches]
            for batch in of_each_shape(batches):
                self._work(batch.inputs)
        for number in range(WARM_UP_RUNS):
            self._run(number, 1)

    def _run(self, number: int, together: int) -> None:
        """Requests that run together are copies of one, so that none needs padding."""
        inputs = self._requests[number % len(self._requests)]
        if together > 1:
            inputs = {name: np.concatenate([a] * together) if a.ndim else a for name, a in inputs.items()}
        self._work(inputs)

    def busy(self, threads: int, batch: int, seconds: float, turn: int) -> list[float]:
        """Each thread runs one request after another. A turn keeps to one, so that all models see the same."""
        self._run(turn, batch)  # which wakes the runtime's threads
        end = time.perf_counter() + seconds

        def work() -> list[float]:
            latencies: list[float] = []
            while (start := time.perf_counter()) < end or not latencies:
                self._run(turn, batch)
                latencies.append(time.perf_counter() - start)
            return latencies

        return _on_threads(work, threads)

    def queued(self, arrivals: Sequence[float], workers: int, batch: int) -> list[float]:
        """From each request's arrival to its answer. A free worker takes what waits, and never waits for more."""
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
