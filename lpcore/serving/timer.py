"""Times models as they would be served: each in a process of its own, under load, and in alternation."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import numpy as np
from attrs import astuple, evolve

from lpcore import Estimate, Model, Progress, TimerRequest, Timing
from lpcore.serving import queueing
from lpcore.serving.server import TURN_SECONDS, LocalServers, Server
from lpcore.timing import turns as in_turns
from lpcore.timing.turns import Effort, median_estimate, sampled_ms

log = logging.getLogger("lpcore")

PERCENTILES = (50, 75, 90, 95, 99, 99.9)
QUEUE_PERCENTILE = 95
LONGEST_TURN = 0.25  # as a share of the effort's seconds, where a percentile needs many requests
LOAD_STEP = 1.05
LOAD_STEPS = (8, 4, 2, *[1] * 9)  # by which each round moves the rate; the first ones only find its region
SETTLING_ROUNDS = 3
TAIL_REQUESTS = 3  # that a turn under load must have beyond the percentile
NO_RATE = 1e-9  # where even an idle server is too slow


class Served:
    def __init__(self, request: TimerRequest, serve: Callable[[Model], Server] | None = None) -> None:
        self._serve = serve or LocalServers(request)
        self._request, self._seeks_rate = request, request.objective == "throughput"
        self._percentile = request.percentile or (QUEUE_PERCENTILE if self._seeks_rate else None)
        self._tail = 1 - (self._percentile or 0) / 100
        self._bound = request.max_latency / 1000 if self._seeks_rate and request.max_latency else None
        self._baseline: Server | None = None

    def close(self) -> None:
        if self._baseline:
            self._baseline.close()
            self._baseline = None

    def compare(self, models: Sequence[Model], *, final: bool, to_beat: float) -> list[Timing]:
        """Times the models. A final timing has fresh processes, and in any other the first model keeps its own."""
        progress = self._request.progress
        effort = in_turns.FINAL if final else in_turns.SCREENING
        if final:
            self.close()
        if self._baseline is None:
            self._baseline = self._serve(models[0])
        with ExitStack() as stack:
            stack.push(lambda failed, *_: self.close() if failed or final else None)
            others = (stack.enter_context(closing(self._serve(model))) for model in models[1:])
            servers = [self._baseline, *others]
            # A finalist need only beat the defaults. Under a bound, a saturated server's speed decides nothing.
            bar = 0.0 if self._bound else min(to_beat, 1.0) if final else to_beat
            timings, seen = self._saturated(servers, effort, bar, progress)
            if self._bound is None:
                return timings
            timings = self._predicted(servers, timings, seen)
            return self._under_load(servers, timings, progress) if final else timings

    def _statistic(self, latencies: Sequence[float]) -> float:
        return _percentile(latencies, self._percentile) if self._percentile else float(np.mean(latencies))

    def _holds(self, latencies: Sequence[float]) -> bool:
        return self._bound is None or self._statistic(latencies) <= self._bound

    def _timing(self, latencies: Sequence[float], speedup: Estimate, rate: Estimate | None = None) -> Timing:
        values = [float(np.mean(latencies)), *(_percentile(latencies, p) for p in PERCENTILES)]
        names = ["mean", *(f"p{percentile:g}" for percentile in PERCENTILES)]
        percentiles = {name: 1000 * value for name, value in zip(names, values, strict=True)}
        latency, statistic = (
            1000 * self._statistic(latencies),
            f"p{self._percentile:g}" if self._percentile else "mean",
        )
        return Timing(latency, speedup, sampled_ms(latencies), percentiles, rate, statistic=statistic)

    def _saturated(
        self, servers: Sequence[Server], effort: Effort, to_beat: float, progress: Progress
    ) -> tuple[list[Timing], list[list[float]]]:
        """Each server runs flat out for a turn: for the latency of a request, or for how many it can take."""
        loads = [
            (s.plan.workers, s.plan.batch) if self._seeks_rate else (self._request.concurrency or 1, 1)
            for s in servers
        ]
        seen: list[list[float]] = [[] for _ in servers]
        costs: list[list[float]] = [[] for _ in servers]
        warm: list[float] = []
        for server, load in zip(servers, loads, strict=True):
            progress("Starting the models", len(warm), len(servers))
            warm.append(float(np.mean(server.busy(*load, 0))) / load[0])
        needed = max(warm) / self._tail if self._percentile and not self._seeks_rate else 0.0
        seconds = max(TURN_SECONDS, min(needed, LONGEST_TURN * effort.seconds))
        start = time.perf_counter()
        while True:
            turn = len(costs[0])
            progress("Timing", min(turn, effort.rounds), effort.rounds)
            for i in range(len(servers))[:: -1 if turn % 2 else 1]:
                seen[i] += (latencies := servers[i].busy(*loads[i], turn, seconds))
                each = (
                    np.mean(latencies) / math.prod(loads[i])
                    if self._seeks_rate
                    else self._statistic(latencies)
                )
                costs[i].append(float(each))
            gains = [median_estimate(np.divide(costs[0], own).tolist()) for own in costs]
            lost = effort.has_lost(gains[-1], to_beat, turn + 1)
            if lost or effort.is_enough(gains, turn + 1, time.perf_counter() - start):
                break
        if self._seeks_rate:
            rates = [_scaled(gain, 1 / float(np.median(costs[0]))) for gain in gains]
            return self._with_rates(seen, rates), seen
        base = self._timing(seen[0], gains[0]).latency_ms
        timings = [self._timing(own, gain) for own, gain in zip(seen, gains, strict=True)]
        return [evolve(timing, latency_ms=base / timing.speedup.value) for timing in timings], seen

    def _with_rates(self, latencies: Sequence[Sequence[float]], rates: Sequence[Estimate]) -> list[Timing]:
        base = self._statistic(latencies[0])
        return [
            self._timing(own, Estimate.exact(base / self._statistic(own)), rate)
            for own, rate in zip(latencies, rates, strict=True)
        ]

    def _predicted(
        self, servers: Sequence[Server], timings: Sequence[Timing], seen: Sequence[list[float]]
    ) -> list[Timing]:
        """The rate within the bound, for a simulated queue with the measured service times."""
        rates, latencies = [], []
        for server, timing, full in zip(servers, timings, seen, strict=True):
            assert timing.rate is not None
            plan = server.plan
            single = server.busy(plan.workers, 1, 0) if plan.batch > 1 else full
            queue = queueing.Queue(plan.workers, plan.batch, single, full)
            rate, waits = queue.peak(self._holds)
            rates.append(_scaled(timing.rate, max(rate, NO_RATE) / timing.rate.value))
            latencies.append(waits)
        return self._with_rates(latencies, rates)

    def _under_load(
        self, servers: Sequence[Server], timings: list[Timing], progress: Progress
    ) -> list[Timing]:
        """Times real queues. Each server's rate goes up after a turn within the bound, and down after one over it."""
        offered = [timing.rate.value if timing.rate else NO_RATE for timing in timings]
        if offered[-1] <= NO_RATE:
            return timings
        turns: list[list[tuple[float, list[float]]]] = [[] for _ in servers]
        fewest = math.ceil(TAIL_REQUESTS / self._tail)
        for turn, steps in enumerate(LOAD_STEPS):
            for i in (i for i in range(len(servers))[:: -1 if turn % 2 else 1] if offered[i] > NO_RATE):
                progress("Loading the queue", turn, len(LOAD_STEPS))
                turns[i].append((offered[i], latencies := servers[i].queued(offered[i], fewest, turn)))
                offered[i] *= LOAD_STEP ** (steps if self._holds(latencies) else -steps)
        held = [self._held(own) for own in turns]
        if held[0][0] <= NO_RATE < held[-1][0]:
            log.warning(
                "The defaults keep --max-latency at no rate, so the ratio of the rates means nothing."
            )
        tried = [[rate for rate, _ in own[SETTLING_ROUNDS:]] or [NO_RATE] for own in turns]
        spreads = [median_estimate(np.divide(own, tried[0]).tolist()) for own in tried]
        # Two equal servers can keep up to a step apart in every round, which is no evidence.
        spreads[1:] = [Estimate(s.value, s.low / LOAD_STEP, s.high * LOAD_STEP) for s in spreads[1:]]
        rates = [
            _scaled(spread, rate / spread.value) for spread, (rate, _) in zip(spreads, held, strict=True)
        ]
        idle = [[ms / 1000 for ms in timing.sample_ms] for timing in timings]
        return self._with_rates([seen or other for (_, seen), other in zip(held, idle, strict=True)], rates)

    def _held(self, turns: Sequence[tuple[float, list[float]]]) -> tuple[float, list[float]]:
        """The median rate of the turns that kept the bound, with their latencies."""
        kept = [turn for turn in turns[SETTLING_ROUNDS:] if self._holds(turn[1])]
        latencies = [latency for _, own in kept or turns[-1:] for latency in own]
        return (float(np.median([rate for rate, _ in kept])) if kept else NO_RATE), latencies


def _scaled(estimate: Estimate, factor: float) -> Estimate:
    return Estimate(*(factor * value for value in astuple(estimate)))


def _percentile(latencies: Sequence[float], percentile: float) -> float:
    """A percentile without interpolation, so that turns which each keep a bound keep it together too."""
    return float(np.percentile(latencies, percentile, method="inverted_cdf"))
