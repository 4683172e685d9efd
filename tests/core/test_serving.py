"""The timing of served models: queues against theory, and verdicts on servers whose times are stated."""

import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lpcore import Batch, Deployment, Runtime, TimerRequest
from lpcore.process.child import Child
from lpcore.process.failures import Lost
from lpcore.serving import queueing, timer
from lpcore.serving.host import Host
from lpcore.timing.turns import FINAL, MOST_ROUNDS, SCREENING
from tests.core.shell import wait_until

BOUNDED = {"objective": "throughput", "max_latency": 50}


def test_the_simulated_queue_waits_as_theory_says():
    # Pollaczek and Khinchine: at half load, fixed service times add half of one in waiting.
    assert np.mean(queueing.Queue(1, 1, [0.01], [0.01]).latencies(50)) == pytest.approx(0.015, rel=0.1)


def test_the_peak_rate_follows_the_bound_the_workers_and_the_batches():
    def peak(bound, workers=1, batch=1):
        queue = queueing.Queue(workers, batch, [0.01], [0.01 + 0.002 * (batch - 1)])
        return queue.peak(lambda latencies: np.percentile(latencies, 95) <= bound)[0]

    assert 0 == peak(0.009) < peak(0.02) < peak(0.05) < 100
    assert 2 * peak(0.05) < peak(0.05, workers=2) < 200
    assert peak(0.05, batch=8) > 2 * peak(0.05)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_real_queue_answers_each_request_once_and_joins_those_that_wait(workers):
    sizes = []
    host = Host(lambda inputs: lambda: sizes.append(len(inputs["x"])), [{"x": np.zeros((1, 2))}])
    sizes.clear()
    latencies = host.queued([0.0] * 10 + [0.02], workers, 4)
    assert (len(latencies), sum(sizes), max(sizes)) == (11, 11, 4)
    assert min(latencies) >= 0


class Stated:
    """Stands for both a model and its server. It takes `ms` a request, and seems to take `seeming` when busy."""

    def __init__(self, ms, seeming=None, **plan):
        self.seconds, self.seeming, self.plan = ms / 1000, (seeming or ms) / 1000, Deployment(**plan)
        self.loads, self.closed = [], 0

    def busy(self, threads, batch, turn, seconds=None):
        self.loads.append((threads, batch, seconds))
        return [self.seeming] * 9 + [2 * self.seeming]

    def queued(self, rate, fewest, turn):
        return queueing.Queue(self.plan.workers, 1, [self.seconds], [self.seconds]).latencies(rate)

    def close(self):
        self.closed += 1


@pytest.fixture
def compare(tmp_path):
    def compare(models, effort=FINAL, to_beat=0.0, **settings):
        batches = [Batch({"x": np.zeros((1, 2))})]
        request = TimerRequest(
            batches=batches,
            runtime=Runtime(1),
            load=None,
            work=tmp_path,
            progress=lambda *_: None,
            **settings,
        )
        return timer.Served(request, lambda model: model).compare(
            models, final=effort is FINAL, to_beat=to_beat
        )

    return compare


def test_latency_is_the_mean_or_a_percentile_under_the_load_asked_for(compare):
    models = [Stated(10), Stated(5)]
    assert [timing.latency_ms for timing in compare(models)] == pytest.approx([11, 5.5])
    _, timing = compare(models, percentile=95, concurrency=3)
    assert (timing.latency_ms, timing.percentiles["p50"], timing.speedup.low) == pytest.approx((10, 5, 2))
    threads, _, seconds = models[1].loads[-1]
    assert (threads, seconds) == (3, pytest.approx(20 * 0.011 / 3))  # time for twenty requests
    assert [model.closed for model in models] == [2, 2]


@pytest.mark.parametrize(
    ("effort", "to_beat", "rounds"), [(SCREENING, 2, 5), (SCREENING, 3, 2), (FINAL, 3, 9)]
)
def test_what_plainly_loses_to_the_leader_is_dropped_early(compare, effort, to_beat, rounds):
    compare([Stated(10), candidate := Stated(5)], effort, to_beat)
    assert len(candidate.loads) == 1 + rounds


class Wavering(Stated):
    def busy(self, threads, batch, turn, seconds=None):
        return [each * (1.05, 0.95)[turn % 2] for each in super().busy(threads, batch, turn, seconds)]


@pytest.mark.parametrize(
    ("effort", "ms", "to_beat", "rounds"),
    [
        (SCREENING, 11, 1, SCREENING.rounds),
        (SCREENING, 9, 1.25, SCREENING.rounds),
        (SCREENING, 10, 1, MOST_ROUNDS),  # it may yet win
        (SCREENING, 11, 0, MOST_ROUNDS),  # speed is not what is sought
        (FINAL, 11, 1, FINAL.rounds),
        (FINAL, 9, 1.25, MOST_ROUNDS),  # it beats the defaults, so its figure matters
    ],
)
def test_an_unsettled_timing_ends_once_it_cannot_win(compare, monkeypatch, effort, ms, to_beat, rounds):
    monkeypatch.setattr(timer, "time", SimpleNamespace(perf_counter=lambda: 0.0))
    compare([Stated(10), candidate := Wavering(ms)], effort, to_beat)
    assert len(candidate.loads) == 1 + rounds


def test_without_a_bound_throughput_is_what_busy_workers_get_through(compare):
    base, timing = compare([Stated(10), Stated(40, workers=2, batch=4)], objective="throughput")
    assert (base.rate.value, timing.rate.value) == pytest.approx((1 / 0.011, 2 / 0.011))


def test_real_queues_correct_a_prediction_and_keep_the_bound(compare):
    true, _ = queueing.Queue(2, 1, [0.01], [0.01]).peak(lambda waits: np.percentile(waits, 95) <= 0.05)
    base, timing = compare([Stated(10), Stated(10, seeming=7, workers=2)], **BOUNDED)
    assert 0.9 * true < timing.rate.value < 1.01 * true
    assert timing.latency_ms <= 50
    assert timing.rate.low > base.rate.high


def test_a_bound_that_only_the_candidate_keeps_is_a_gain_with_a_warning(compare, caplog):
    base, timing = compare([Stated(60), Stated(10)], **BOUNDED)
    assert base.latency_ms > 50 >= timing.latency_ms
    assert timing.rate.low > base.rate.high
    assert "at no rate" in caplog.text


@pytest.mark.parametrize("seeming", [9.0, 9.3, 9.6, 9.8])
def test_equal_servers_have_no_winner_under_load(compare, seeming):
    base, timing = compare([Stated(10), Stated(10, seeming)], **BOUNDED)
    assert timing.rate.low <= base.rate.value <= timing.rate.high


def test_a_child_keeps_its_object_reports_errors_and_can_be_lost():
    child = Child(Counter, "aab", pausable=True)
    assert child.call("total") == 3
    with pytest.raises(Exception, match="KeyError"):
        child.call("pop", "z")
    child.pause()
    if sys.platform == "linux":
        wait_until(lambda: Path(f"/proc/{child._process.pid}/stat").read_text().split()[2] == "T")
    assert child.call("pop", "a") == 2
    child.close()
    with pytest.raises(Lost):
        child.call("total")
