"""How sure a result is."""

import numpy as np
import pytest
from attrs import evolve

from lpcore import Batch, InputError
from lpcore.measure.evaluation import Mean
from lpcore.measure.intervals import paired_spread
from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel
from lpcore.timing.turns import median_estimate
from tests.core.support import EASY, FRAGILE, always, scripted, warned

ONE_OPTION = Toy(kind="pruning", sites=1, options={"keep": (0, 1, 1), "half": (1, 0.5, 0.5)})


class F1:
    """Of rows that hold a label and an answer."""

    higher_is_better = True

    def value(self, rows):
        return 2 * (rows[:, 0] @ rows[:, 1]) / rows.sum()


def hits(spoilt, mended):
    def draw(rng, count):
        original, luck = rng.random(count) < 0.8, rng.random(count)
        return original * 1.0, np.where(original, luck > spoilt, luck < mended) * 1.0

    return draw


def scores(rng, count):
    original = rng.gamma(2, size=count)
    return original, original + rng.normal(0.02, 0.1, count) * original


def answers(changed):
    def draw(rng, count):
        labels = rng.random(count) < 0.3
        original = labels ^ (rng.random(count) < 0.1)
        return (np.stack([labels, a], 1) * 1.0 for a in (original, original ^ (rng.random(count) < changed)))

    return draw


@pytest.mark.parametrize(
    ("metric", "draw", "count"),
    [
        (Mean(True), hits(0.004, 0.002), 200),
        (Mean(True), hits(0.012, 0), 300),
        (Mean(True), hits(0.05, 0.1), 1000),
        (Mean(False), scores, 100),
        (F1(), answers(0.004), 200),
        (F1(), answers(0.08), 400),
    ],
    ids=["hardly a change", "few changes", "many changes", "continuous", "F1, few changes", "F1"],
)
def test_the_interval_covers_the_true_loss_and_is_not_needlessly_wide(metric, draw, count):
    rng = np.random.default_rng(0)
    before, after = map(metric.value, draw(rng, 2_000_000))
    truth = before - after if metric.higher_is_better else after - before
    spreads = [paired_spread(metric, *draw(rng, count)) for _ in range(400)]
    low, high = np.array([spread.interval() for spread in spreads]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92  # 0.95, less the simulation's own error
    assert np.mean([truth <= spread.bound(0.95) for spread in spreads]) >= 0.9
    # Where changes are few, the interval has to allow for a few more than were seen.
    assert np.mean(high - low) < 4.5 * np.std([spread.centre for spread in spreads]) + 12 / count


def test_the_interval_of_a_median_covers_it_despite_stray_values():
    rng = np.random.default_rng(0)
    estimates = [median_estimate(rng.lognormal(0, 1, 13).tolist()) for _ in range(1000)]
    assert 0.95 <= np.mean([e.low <= 1 <= e.high for e in estimates]) <= 0.99


def test_few_samples_cannot_confirm_the_goal_and_the_stated_number_can(tune):
    toy = evolve(ONE_OPTION, damage=0)
    few = tune(toy, data=toy.data(100, labels=True), calib=toy.data(seed=1))
    needed = few.details["certainty"]["samples_needed"]
    assert (few.status, few.details["certainty"]["confirmed"]) == ("met", False)
    assert f"100 samples cannot confirm the goal; about {needed:,} would" in str(few)
    assert "confirms the goal" in str(tune(toy, data=toy.data(needed, labels=True), calib=toy.data(seed=1)))


def test_the_summary_counts_in_questions_where_they_are_what_is_scored(tune):
    class Questions:
        higher_is_better, needs_labels, needs_reference = True, False, False

        def rows(self, observation):
            return np.ones(1)

        def value(self, rows):
            return rows.mean()

    toy = evolve(ONE_OPTION, damage=0)
    data = [Batch({"x": x}, extras={"question": np.zeros(4)}) for x in np.split(toy.data(80)["x"], 20)]
    result = tune(toy, data=data, calib=toy.data(seed=1), metric=Questions())
    assert "20 pairs or questions cannot confirm" in str(result)


def test_confidence_makes_the_bound_the_test(tune):
    toy = evolve(ONE_OPTION, damage=0)
    unsure = tune(toy, data=toy.data(100, labels=True), confidence=0.95)
    assert (unsure.status, unsure.details["best"]["loss"]) == ("not_met", 0)
    assert "lower --confidence" in str(unsure)
    assert tune(toy, data=toy.data(2000, labels=True), confidence=0.95).status == "met"


def test_holdout_is_scored_for_the_winner_alone(tune):
    holdout, sizes = FRAGILE.data(21, seed=1), []

    def postprocess(outputs):
        sizes.append(len(outputs))
        return outputs

    result = tune(FRAGILE, holdout=holdout, postprocess=postprocess)
    assert result.details["trials"] > 2
    assert (
        sizes.count(21) == 4
    )  # the first batch's check, the metric's first look, the original and the winner
    assert result.details["holdout"]["within_limit"]
    assert not warned(result, "holdout")


def test_a_holdout_that_misses_the_limit_is_not_met(tune):
    toy = evolve(ONE_OPTION, damage=0.005)
    data = toy.data(100_000, labels=True)
    second, first = np.sort(ToyModel(toy).native(data["x"]))[:, -2:].T
    plain, close = (
        {name: array[chosen][:2000] for name, array in data.items()}
        for chosen in (first - second > 1, first - second < 0.02)
    )
    result = tune(toy, data=plain, holdout=close)
    assert (result.status, result.details["holdout"]["within_limit"]) == ("not_met", False)
    assert "on --holdout the metric goes from 1 to" in str(result)
    assert result.path is None
    assert "passed" not in str(result)


def test_a_large_metric_is_logged_without_an_exponent(tune, caplog):
    with caplog.at_level("INFO", "lpcore"):
        tune(eval_fn=always(52341.7))
    assert "is 52,342." in caplog.text


def test_an_eval_fn_that_ignores_its_model_is_refused(tune):
    data = EASY.data(labels=True)

    def honest(model):
        return model(data["x"]).argmax(-1) == data["labels"]

    with pytest.raises(InputError, match="never ran the model"):
        tune(eval_fn=lambda _: honest(ToyModel(EASY).native))
    result = tune(eval_fn=honest, data=None, calib=data, max_loss="20%")
    assert result.details["certainty"]["samples"] == 64


def test_an_eval_fn_that_gives_one_number_has_no_interval(tune):
    result = tune(eval_fn=always(1.0), data=None)
    assert result.details["certainty"] is None
    assert warned(result, "made-up inputs")


def test_only_a_hopeless_evaluation_is_abandoned(tune):
    trials = []

    def search(study):
        bad = study.layout.strongest
        trials.extend(study.evaluate([bad, bad.with_choices({"site1": "float"})], abandon=True))

    assert tune(FRAGILE, data=FRAGILE.data(1000), **scripted(search)).status == "met"
    assert [(trial.abandoned, trial.passed) for trial in trials] == [(True, False), (False, True)]
    assert trials[0].loss == pytest.approx(0.05, rel=0.3)


def test_the_closest_candidate_is_scored_in_full_even_if_it_was_abandoned(tune):
    settings = {"data": FRAGILE.data(1000), "max_trials": 1}
    abandoning, whole = (tune(FRAGILE, strategy=name, **settings) for name in ("exhaustive", "basic"))
    assert abandoning.details["best"]["metric"] == whole.details["best"]["metric"]
