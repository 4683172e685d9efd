"""`guided` on models that resist: it spends few trials, mixes formats, keeps to its presets and gives reasons."""

import itertools
import json

import attrs
import numpy as np
import pytest

from lpcore import Recipe
from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel
from lpcore_strategies.guided.cut import cheapest_set
from tests.strategies.networks import FORMATS, busy, labelled, mobile


def tune(toy, folder, **settings):
    trials = []
    result = toy.tune(folder, on_trial=trials.append, **settings)
    choices = json.loads((folder / "recipe.json").read_text())["stages"][0]["choices"]
    return result, list(choices.values()), trials


def true_gain(toy, options):
    recipe = Recipe({f"site{number}": option for number, option in enumerate(options)})
    return ToyModel(toy).milliseconds / ToyModel(toy, recipe).milliseconds


def places(options, wanted):
    return {number for number, option in enumerate(options) if option == wanted}


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_is_the_best_of_all_sets(seed):
    rng = np.random.default_rng(seed)
    rewards = dict(enumerate(rng.normal(size=8)))
    ties = {(int(a), int(b)): rng.exponential() for a, b in rng.integers(8, size=(12, 2))}

    def worth(nodes):
        broken = (strength for (a, b), strength in ties.items() if a in nodes and b not in nodes)
        return sum(rewards[node] for node in nodes) - sum(broken)

    every = (nodes for count in range(9) for nodes in itertools.combinations(rewards, count))
    assert worth(cheapest_set(rewards, ties)) == pytest.approx(max(map(worth, every)))


def test_a_run_that_is_slower_goes_though_no_site_of_it_pays_for_an_island(tmp_path):
    _, options, trials = tune(Toy(sites=30, slower=tuple(range(10, 16)), slowdown=1.5, handover=1), tmp_path)
    assert (places(options, "float"), len(trials)) == (set(range(10, 16)), 1)


def test_a_cheap_and_damaging_tail_goes_in_one_step(tmp_path):
    toy = Toy(sites=60, costs=(1,) * 48 + (0.02,) * 12, fragile=(48, 51, 55, 57), fragility=0.3, handover=0.3)
    _, options, trials = tune(toy, tmp_path)
    assert (places(options, "float"), len(trials)) == (set(range(48, 60)), 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_mobile_network_with_a_noisy_metric_takes_few_trials_and_keeps_most_of_the_gain(tmp_path, seed):
    toy = mobile(seed, damage=0.002, fragility=0.1, rewritten=0.95)
    result, options, trials = tune(toy, tmp_path, data=labelled(toy), calib=toy.data(seed=3), **busy(0.01))
    assert (result.status, trials[0].accurate) == ("met", False)
    assert len(trials) <= 6
    assert true_gain(toy, options) > 0.88 * true_gain(toy, ["int8"] * toy.sites)


@pytest.mark.parametrize("seed", range(2))
def test_a_smooth_loss_is_interpolated_up_to_the_limit(tmp_path, seed):
    result, _, trials = tune(mobile(seed, fragility=0.3, sites=80), tmp_path, **busy(0.01))
    assert len(trials) <= 4
    assert 0.006 < result.outcome.best.loss <= 0.01


def test_no_trial_goes_to_a_recipe_that_cannot_beat_the_rewritten_model(tmp_path):
    result, options, trials = tune(mobile(0, damage=0.6, sites=60, rewritten=0.8), tmp_path)
    assert (result.status, set(options)) == ("met", {"float"})
    assert len(trials) <= 3
    assert all(trial.measurement.gain.value > 1.03 * result.outcome.best.gain.value for trial in trials[:-1])


def test_a_model_that_nothing_speeds_up_takes_one_trial(tmp_path):
    toy = Toy(sites=40, fragile=(3, 20), slower=tuple(range(40)), slowdown=1.1)
    result, _, trials = tune(toy, tmp_path)
    assert (result.status, len(trials)) == ("not_met", 1)


def test_a_site_falls_to_the_best_option_that_is_harmless(tmp_path):
    """Site 2 bears only float, site 5 also bfloat16, and site 8 all but static, so no preset passes."""
    fragile = {"bfloat16": (2,), "dynamic": (2, 5), "static": (2, 5, 8)}
    damages = {o: tuple(0.2 if n in sites else 1e-4 for n in range(12)) for o, sites in fragile.items()}
    toy = Toy(sites=12, options=FORMATS, damages=damages, presets=("static", "dynamic", "bfloat16"))
    _, options, trials = tune(toy, tmp_path)
    others = {number: option for number, option in enumerate(options) if option != "static"}
    assert others == {2: "float", 5: "bfloat16", 8: "dynamic"}
    assert len(trials) <= 3


def unruly(seed):
    """A few sites with three formats. Some sites lack some, and a profile is off by a factor of about three."""
    rng, count = np.random.default_rng(seed), 8
    lacking = tuple(rng.choice(count, 2, replace=False).tolist())
    scales = {"bfloat16": 1e-4, "dynamic": 3e-4, "static": 3e-3}
    return Toy(
        sites=count,
        options=FORMATS,
        costs=tuple(rng.lognormal(0, 0.8, count).tolist()),
        damages={
            option: tuple((scale * rng.lognormal(0, 2, count)).tolist()) for option, scale in scales.items()
        },
        times={option: tuple(rng.uniform(0.3, 1.1, count).tolist()) for option in scales},
        lacks={"dynamic": lacking},
        presets=tuple(rng.permutation(list(scales))[: rng.integers(1, 4)].tolist()),
        handover=rng.uniform(0, 0.2),
        noise=1.0,
        seed=seed,
    )


def passing_presets(toy, alone):
    """The true gain of each preset that passes, and of each of the formats `alone`, as `--approach` would have it."""
    x = toy.data()["x"]
    expected = ToyModel(toy).native(x)
    for option, filler in [*((o, "static") for o in toy.presets), *((o, "float") for o in alone)]:
        options = [filler if n in toy.lacks.get(option, ()) else option for n in range(toy.sites)]
        found = ToyModel(toy, Recipe({f"site{n}": own for n, own in enumerate(options)})).native(x)
        is_accurate = np.square(found - expected).sum() < 0.009 * np.square(expected).sum()
        if is_accurate and true_gain(toy, options) > 1.1:
            yield true_gain(toy, options)


@pytest.mark.parametrize("seed", range(30))
def test_the_result_is_never_worse_than_a_preset_that_passes(tmp_path, seed):
    result, options, trials = tune(toy := unruly(seed), tmp_path, **busy(0.01))
    rivals = list(passing_presets(toy, alone=() if trials[0].passed else ("dynamic", "bfloat16")))
    reached = true_gain(toy, options) if result.status == "met" else 0
    assert all(gain < 1.08 * reached for gain in rivals)


def test_harmless_sites_that_a_profile_values_at_nothing_are_kept(tmp_path, monkeypatch):
    toy = Toy(sites=8, fragile=(0, 7), costs=(4, 1, 1, 1, 1, 1, 1, 4))

    def misleading(space, recipe, *, timed):
        costs = ToyModel(toy, recipe).costs()
        slow = (name for name in list(costs)[1:-1] if recipe.choices[name] == "int8")
        return costs | {name: attrs.evolve(costs[name], seconds=0.0013) for name in slow}

    monkeypatch.setattr("lpcore.testing.toy.ToySpace.costs", misleading)
    result, options, _ = tune(toy, tmp_path)
    assert (result.status, places(options, "float")) == ("met", {0, 7})


def test_the_complement_is_tried_when_probes_blame_the_wrong_site(tmp_path):
    def eval_fn(model):
        model(toy.data()["x"])
        chosen = model.__self__.chosen
        return 1 - 0.05 * (chosen["site3"] == "int8") - 0.001 * (chosen["site0"] == "int8")

    toy = Toy(sites=4, damages={"int8": (0.004, 0, 0, 0.0002)}, costs=(1, 0.1, 0.1, 3))
    result, options, _ = tune(toy, tmp_path, data=None, calib=toy.data(), eval_fn=eval_fn)
    assert (result.status, options[0], options[3]) == ("met", "int8", "float")


def test_each_site_in_float_has_its_reason(tmp_path):
    toy = Toy(sites=10, damages={"int8": (0, 0.1, 0, 0, 0.4, 0, 0, 0, 0, 0)}, slower=(7,), covered=True)
    result, _, _ = tune(toy, tmp_path)
    reasons = result.outcome.coverage.unconverted
    assert list(reasons) == ["site4", "site1", "site7"]
    assert reasons == result.outcome.reasons
    assert "no faster" in reasons["site7"]
    for site, damage in (("site4", 0.2), ("site1", 0.05)):  # which the best calibration halves
        assert reasons[site].startswith("as int8 it does too much damage for what it saves: alone")
        assert float(reasons[site].split(" by ")[1].split(",")[0]) == pytest.approx(damage, rel=0.3)
    for text in (str(result), (tmp_path / "report.html").read_text()):
        assert "2 operators stay in float, each because as int8 it does too much damage" in text
        assert "Take site4: alone" in text
        assert "1 operator, site7, stays in float because changing it makes the model no faster" in text
        assert "the search chose that" not in text


def test_a_search_that_is_cut_short_has_its_reasons_too(tmp_path):
    result, _, _ = tune(mobile(0, sites=40, covered=True), tmp_path, max_trials=2)
    assert result.outcome.coverage.unconverted.keys() == result.outcome.reasons.keys() != set()


@pytest.mark.parametrize("seed", range(6))
def test_noisy_timings_cost_an_easy_model_no_second_trial(tmp_path, seed):
    toy = Toy(options=FORMATS, presets=("static", "dynamic"), seed=seed)
    assert len(tune(toy, tmp_path, **busy(0.1))[2]) == 1


def test_an_easy_model_is_asked_nothing_that_it_does_not_need(tmp_path):
    tune(Toy(sites=50, options=FORMATS, presets=("static", "dynamic"), noise=0.1, handover=0.3), tmp_path)
    lines = next(tmp_path.rglob("journal*")).read_text().splitlines()
    asked = [json.loads(line).get("question") for line in lines]
    # Both presets and two more calibrations; both presets and the winner afresh; the winner and float.
    assert [asked.count(name) for name in ("probe", "measure", "site_costs", "score")] == [4, 4, 2, 1]
