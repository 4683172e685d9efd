"""Evaluations that end once `--confidence` has decided the goal."""

import numpy as np
import pytest
from attrs import evolve

from lpcore import Settings
from lpcore.measure.evaluation import Mean, Part, Score
from lpcore.measure.goal import Limits
from lpcore.measure.intervals import early_spread, paired_spread
from lpcore.measure.stops import stops
from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel
from tests.core.support import lines

SAMPLES, LIMIT, RUNS = 10_000, 0.01, 400
SETTINGS = Settings(confidence=0.95, max_loss_abs=LIMIT)


def hits(rng, loss):
    before = rng.random(SAMPLES) < 0.8
    chance = np.where(before, (0.005 + loss) / 0.8, 0.005 / 0.2)
    return before.astype(float), (before ^ (rng.random(SAMPLES) < chance)).astype(float)


def skewed(rng, loss):
    """Most samples lose next to nothing, and a few lose much."""
    before = rng.random(SAMPLES)
    return before, before - loss * rng.gamma(0.05, 20, SAMPLES)


def judged(before, after, *, batch=1, naive=False):
    """Whether the goal is passed, and after how many samples."""
    metric, ends = Mean(higher_is_better=True), stops(np.full(SAMPLES // batch, batch), SETTINGS)
    for stop in batch * np.array(ends):
        limits = Limits(SETTINGS, metric.value(before[:stop]), higher_is_better=True)
        spread = paired_spread(metric, before[:stop], after[:stop], groups=16)
        if stop < SAMPLES and not naive:
            spread = early_spread(spread, metric, before[:stop], after[:stop], np.full(stop // batch, batch))
        elif not naive:
            spread = evolve(spread, stopping="last")
        score = Score(metric.value(after[:stop]), spread, part=Part(stop, stop, limits.baseline))
        passes = limits.accurate(score.metric, spread, looks=1)
        if stop == SAMPLES or (passes if naive else limits.decides(score, looks=1)):
            return passes, stop
    raise AssertionError


@pytest.mark.parametrize("draw", [hits, skewed])
def test_a_model_on_the_limit_passes_less_often_than_the_confidence_allows(draw):
    rng = np.random.default_rng(0)
    runs = [draw(rng, LIMIT * 1.001) for _ in range(RUNS)]
    assert np.mean([judged(*run)[0] for run in runs]) <= 0.05
    assert (
        np.mean([judged(*run, naive=True)[0] for run in runs[:200]]) > 0.1
    )  # with a plain bound at each look


@pytest.mark.parametrize("batch", [8, 40, 125])
def test_a_loss_in_one_class_of_sorted_batches_is_not_overlooked(batch):
    rng, before = np.random.default_rng(0), np.ones(SAMPLES)
    batches = (np.arange(SAMPLES) >= 1.5 * LIMIT * SAMPLES).reshape(-1, batch).astype(float)
    assert not any(judged(before, rng.permutation(batches).ravel(), batch=batch)[0] for _ in range(60))


@pytest.mark.parametrize(("loss", "passes"), [(0.0, True), (4 * LIMIT, False)])
def test_a_clear_case_is_decided_early_either_way(loss, passes):
    rng = np.random.default_rng(1)
    verdicts, ends = zip(*(judged(*hits(rng, loss)) for _ in range(50)), strict=True)
    assert set(verdicts) == {passes}
    assert np.median(ends) < SAMPLES / 5


@pytest.mark.parametrize(
    "settings",
    [Settings(), evolve(SETTINGS, min_metric=0.5), evolve(SETTINGS, objective="accuracy", max_size=1)],
)
def test_other_goals_score_all_samples(settings):
    assert stops(np.ones(SAMPLES, int), settings) == [SAMPLES]


def test_neither_model_runs_on_samples_that_are_not_needed(tune):
    toy, seen = Toy(sites=3, damage=1e-5), []
    data = toy.data(20_000, labels=True)
    data["labels"][::10] = 0

    def postprocess(outputs):
        seen.append(len(outputs))
        return outputs

    result = tune(toy, data=data, confidence=0.95, postprocess=postprocess, batch_size=1)
    details = result.details
    scored, unscored = details["samples"]["scored"], details["samples"]["unscored"]
    assert result.status == "met"
    assert (scored + unscored, details["certainty"]["samples"]) == (20_000 - 128, scored)
    assert sum(seen) < 2 * scored + 1000 < 10_000
    assert details["certainty"]["confirmed"]
    assert details["best"]["loss"] == pytest.approx(details["baseline"]["metric"] - details["best"]["metric"])
    assert details["baseline"]["metric"] * scored == pytest.approx(
        round(details["baseline"]["metric"] * scored)
    )
    assert f"so {unscored:,} more were not scored" in str(result)


def test_sorted_data_is_judged_by_a_fair_sample(tune):
    toy = Toy(sites=1, damage=0.01)
    data = toy.data(8000, labels=True)
    scores = np.sort(ToyModel(toy).native(data["x"]), axis=1)
    easiest_first = np.argsort(scores[:, -2] - scores[:, -1])
    result = tune(
        toy, data={name: array[easiest_first] for name, array in data.items()}, confidence=0.95, batch_size=1
    )
    assert result.status == "not_met"
    assert result.details["samples"]["unscored"] > 4000


def test_a_resumed_run_gives_the_same_figures(tune, tmp_path):
    toy = Toy(sites=3, damage=1e-5)
    settings = {
        "data": toy.data(6000, labels=True),
        "confidence": 0.95,
        "batch_size": 1,
        "out": tmp_path / "out",
    }
    first, entries = tune(toy, **settings).details, len(lines(tmp_path / "out" / "journal.jsonl"))
    again = tune(toy, resume=True, **settings).details
    assert [again[key] for key in ("samples", "best", "certainty")] == [
        first[key] for key in ("samples", "best", "certainty")
    ]
    assert len(lines(tmp_path / "out" / "journal.jsonl")) == entries


def test_a_rare_class_is_waited_for(tune):
    toy = Toy(sites=1, damage=0)
    data = toy.data(40_000, labels=True)
    chosen = [*np.flatnonzero(data["labels"] == 0)[:3000], *np.flatnonzero(data["labels"] == 1)[:3]]
    settings = {"calib": toy.data(8, seed=1), "confidence": 0.95, "batch_size": 1}
    assert tune(toy, data={name: array[chosen] for name, array in data.items()}, **settings).status == "met"


def test_the_frontier_is_scored_on_all_samples(tune):
    toy = Toy(sites=1, damage=1e-5)
    result = tune(toy, data=toy.data(3000, labels=True), confidence=0.95, batch_size=1, keep_frontier=True)
    assert result.details["samples"]["unscored"] == 0
