"""A queue of requests that arrive at random, simulated from measured service times."""

import heapq
from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from lpcore.serving.host import waiting

SIMULATED_REQUESTS = 2000
BISECTIONS = 9


def arrivals(rate: float, count: int, seed: int) -> list[float]:
    """Poisson arrivals, stretched so that their rate is exactly the one that is reported."""
    times = np.cumsum(np.random.default_rng(seed).exponential(size=count))
    return list(map(float, times * (count / rate / times[-1])))


@frozen
class Queue:
    workers: int
    batch: int
    single: Sequence[float]
    """Service times of one request, with every worker busy."""
    full: Sequence[float]
    """The same for a whole batch. Smaller batches are taken to lie in between."""

    def latencies(self, rate: float) -> list[float]:
        times, rng = arrivals(rate, SIMULATED_REQUESTS, 0), np.random.default_rng(1)
        single, full = (rng.choice(seen, len(times)).tolist() for seen in (self.single, self.full))
        free = [0.0] * self.workers
        latencies: list[float] = []
        while (first := len(latencies)) < len(times):
            start = max(free[0], times[first])
            taken = waiting(times, first, self.batch, start)
            end = (
                start
                + single[first]
                + (full[first] - single[first]) * (len(taken) - 1) / max(self.batch - 1, 1)
            )
            heapq.heapreplace(free, end)
            latencies += [end - times[number] for number in taken]
        return latencies

    def peak(self, holds: Callable[[Sequence[float]], bool]) -> tuple[float, list[float]]:
        """The highest rate whose latencies are acceptable, with those. It is 0 if even an idle queue's are not."""
        low, high = 0.0, self.workers * self.batch / float(np.mean(self.full))
        best = list(self.single)
        for _ in range(BISECTIONS):
            if holds(latencies := self.latencies(middle := (low + high) / 2)):
                low, best = middle, latencies
            else:
                high = middle
        return low, best
