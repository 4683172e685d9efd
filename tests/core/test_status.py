"""A status and its summary say what happened."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve

from lpcore import Descriptor, Estimate, InputError, TimerDescriptor
from lpcore.measure.evaluation import Mean
from lpcore.measure.intervals import paired_spread
from lpcore.stopwatch import steady_seconds
from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel, ToyTime, ToyTimer
from tests.core.support import EASY, EXACT, FRAGILE, choices, plugin, scripted

ONE_OPTION = Toy(kind="pruning", sites=1, options={"keep": (0, 1, 1), "half": (1, 0.5, 0.5)})


def timed_by(objective):
    return {"objective": "own", "plugins": [plugin(objectives=[Descriptor("own", "", objective)])]}


def test_a_few_right_answers_do_not_pass_a_damaged_model(tune):
    toy = evolve(ONE_OPTION, damage=0.02)
    data = toy.data(400, labels=True)
    second, first = np.sort(ToyModel(toy).native(data["x"]))[:, -2:].T
    few = {name: array[first - second > 0.5][:12] for name, array in data.items()}
    result = tune(toy, data=few)
    assert (result.status, result.details["best"]["loss"]) == ("not_met", 0)
    assert "too thin for the metric" in str(result)
    assert tune(evolve(toy, damage=1e-6), data=few).details["closeness_checked"]


def test_an_interval_has_a_width_even_where_nothing_changed():
    for scores in (np.ones(50), np.full(50, 0.7), np.arange(50.0)):
        low, high = paired_spread(Mean(True), scores, scores).interval()
        assert low < 0 < high


def test_the_interval_holds_for_the_best_of_many_equal_models():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        spreads = [paired_spread(Mean(False), np.zeros(50), rng.normal(0.1, 1, 50)) for _ in range(20)]
        best = min(spreads, key=lambda spread: spread.centre)
        covered.append([best.interval(looks)[1] >= 0.1 for looks in (1, 20)])
    alone, picked = np.mean(covered, axis=0)
    assert alone < 0.8 < 0.93 < picked


def test_the_reported_interval_counts_the_models_that_were_scored(tune):
    details = tune(FRAGILE).details
    assert details["certainty"]["models_scored"] == details["trials"] > 2


@pytest.mark.parametrize("labels", [np.zeros(64, int), np.arange(64) % 8], ids=["all alike", "unrelated"])
def test_labels_that_a_constant_answer_matches_as_well_are_refused(tune, tmp_path, labels):
    with pytest.raises(InputError, match="a constant answer scores"):
        tune(data=(EASY.data()["x"], labels), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_winner_that_fails_its_fresh_timing_sends_the_search_on(tune):
    seen = set()

    class Lucky(ToyTime):
        def measure(self, candidate):
            is_strongest = set(candidate.model.chosen.values()) == {"int8"}
            if is_strongest and candidate.model.recipe in seen:
                return Estimate.exact(99.0)
            seen.add(candidate.model.recipe)
            return super().measure(candidate)

    result = tune(EASY, **timed_by(Lucky))
    assert result.status == "met"
    assert set(choices(result).values()) != {"int8"}


def test_a_trial_over_the_latency_limit_at_a_busy_moment_is_timed_again_though_another_came_closer(tune):
    class Busy(ToyTimer):
        def compare(self, models, *, final, to_beat):
            timings = super().compare(models, final=final, to_beat=to_beat)
            return [evolve(each, latency_ms=each.latency_ms * (1 if final else 1.2)) for each in timings]

    def search(study):
        study.evaluate([study.layout.strongest, study.layout.strongest.with_choices({"site1": "float"})])

    settings = scripted(search)
    settings["plugins"].append(plugin(timers=[TimerDescriptor("busy", "", Busy)]))
    result = tune(FRAGILE, max_latency=2.3, timer="busy", **settings)
    assert (result.status, result.outcome.best.trial) == ("met", 2)
    assert result.outcome.best.latency_ms == pytest.approx(2.2)


def test_a_pause_in_one_run_does_not_count_but_a_larger_shape_does(monkeypatch):
    clock, durations = [0.0], iter([1, 50, 1, 7])
    monkeypatch.setattr("lpcore.stopwatch.time", SimpleNamespace(perf_counter=lambda: clock[-1]))
    feeds = [{"x": np.zeros(size)} for size in (2, 2, 2, 9)]
    assert steady_seconds(lambda feed: lambda: clock.append(clock[-1] + next(durations)), feeds) == 10


DIES_ONCE = """
import os, pathlib, lpcore
from lpcore.testing.toy import ToyTime

class Dying(ToyTime):
    def measure(self, candidate):
        with open("calls", "a") as file:
            file.write(".")
        if len(pathlib.Path("calls").read_text()) == 3:  # the first two are the search's own
            os.kill(os.getpid(), 9)
        return super().measure(candidate)

@lpcore.hookimpl
def lpcore_objectives():
    return [lpcore.Descriptor("dying", "", Dying)]
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_worker_that_dies_in_the_fresh_timing_is_asked_again(shell):
    shell.install("dying", source=DIES_ONCE)
    EXACT.save(shell.folder)
    result = shell.json("tune model.toy --data data.npz --strategy basic --objective dying")
    assert (result["status"], result["trials"]) == ("met", 1)
    assert len((shell.folder / "calls").read_text()) == 5


def test_where_the_original_breaks_a_limit_a_candidate_need_not_be_faster(tune):
    toy = Toy(sites=2, slower=(0, 1), slowdown=1.1)
    assert tune(toy).status == "no_gain"
    assert tune(toy, max_size=1500).status == "met"


def test_a_run_without_a_trial_blames_no_candidate(tune):
    summary = str(tune(timeout=1e-9))
    assert summary.startswith("Goal not met: the run ended before its first trial.")
    assert "candidate" not in summary


def test_a_fallen_winner_is_not_said_to_have_passed(tune):
    measured = []

    class Lucky(ToyTime):
        def measure(self, candidate):
            measured.append(candidate)
            return super().measure(candidate) if len(measured) <= 2 else Estimate.exact(1.0)

    result = tune(ONE_OPTION, **timed_by(Lucky))
    assert result.status == "no_gain"
    assert "passed" not in str(result)


def test_the_summarys_times_agree_with_its_ratio(tune):
    result = tune()
    result.details["baseline"]["latency_ms"], result.details["best"]["latency_ms"] = 24, 14.5
    result.details["best"]["speedup"] = {"value": 1.2, "low": 1.1, "high": 1.3}
    assert "17.4 ms -> 14.5 ms (1.20× as fast" in str(result)


def test_a_cancelled_throughput_run_has_a_summary(tune):
    def search(study):
        study.evaluate([study.layout.strongest])
        raise KeyboardInterrupt

    result = tune(objective="throughput", **scripted(search))
    assert str(result).startswith("Interrupted")
    assert result.details["baseline"]["objective"] > 0
