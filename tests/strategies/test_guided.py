import json

import numpy as np
import pytest

from lpcore import Estimate, Layout, Measurement, Site, SiteCost
from lpcore.testing import Toy
from lpcore_strategies.guided.record import Record
from lpcore_strategies.guided.starts import trimmed


def tune(toy, folder, **settings):
    result = toy.tune(folder, strategy="guided", **settings)
    choices = json.loads((folder / "recipe.json").read_text())["stages"][0]["choices"]
    mildest = next(iter(toy.options))
    return result, {int(site.removeprefix("site")) for site, option in choices.items() if option == mildest}


def test_an_easy_model_takes_one_evaluation_with_the_best_knob(tmp_path):
    result, untouched = tune(Toy(sites=20), tmp_path)
    assert (result.status, result.details["trials"], untouched) == ("met", 1, set())
    assert "percentile" in (tmp_path / "recipe.json").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_five_fragile_sites_among_300_take_few_evaluations(tmp_path, seed):
    fragile = tuple(np.random.default_rng(seed).choice(300, 5, replace=False).tolist())
    result, untouched = tune(Toy(sites=300, fragile=fragile, seed=seed), tmp_path)
    assert result.status == "met"
    assert result.details["trials"] <= 12
    assert set(fragile) <= untouched
    assert len(untouched) <= 10


def test_of_two_equally_fragile_sites_the_one_that_saves_less_is_given_up(tmp_path):
    toy = Toy(sites=8, fragile=(2, 5), fragility=0.013, damage=0.0001, costs=(1, 1, 9, 1, 1, 1, 1, 1))
    assert tune(toy, tmp_path)[1] == {5}


def test_a_site_that_gets_slower_is_left_alone(tmp_path):
    assert tune(Toy(sites=8, slower=(3,)), tmp_path)[1] == {3}


def test_a_slower_site_is_kept_when_its_island_would_cost_more(tmp_path):
    assert tune(Toy(sites=8, slower=(3,), handover=0.8), tmp_path)[1] == set()


def test_a_site_that_cannot_be_built_is_found(tmp_path):
    result, untouched = tune(Toy(sites=40, broken=(17,)), tmp_path)
    assert (result.status, untouched) == ("met", {17})


def test_the_most_accurate_model_under_a_size_limit_spares_the_fragile_sites(tmp_path):
    toy = Toy(sites=10, fragile=(1, 6))
    strongest = tune(toy, tmp_path / "small", objective="size", max_loss="50%")[0].details["best"]
    result, untouched = tune(
        toy, tmp_path / "out", objective="accuracy", max_size=strongest["size_bytes"] + 1700
    )
    assert (result.status, untouched) == ("met", {1, 6})


def test_it_needs_only_an_eval_fn_and_calibration_data(tmp_path):
    toy, expected = Toy(sites=30, fragile=(4, 20)), []
    x = toy.data(seed=1)["x"]

    def eval_fn(model):
        expected.append(model(x))
        return 1 - np.square(expected[-1] - expected[0]).sum() / np.square(expected[0]).sum()

    result, untouched = tune(toy, tmp_path, data=None, calib=toy.data(), eval_fn=eval_fn)
    assert (result.status, untouched) == ("met", {4, 20})


def test_a_hopeless_evaluation_is_abandoned(tmp_path):
    trials, toy = [], Toy(sites=6, fragile=(0,), fragility=1.0)
    tune(toy, tmp_path, data=toy.data(2000, labels=True), max_loss="10%", on_trial=trials.append)
    assert trials[0].abandoned


def test_spare_time_never_makes_the_result_worse_and_can_win_sites_back(tmp_path):
    def gain(seed, **budget):
        toy = Toy(
            sites=24, damage=0.05, costs=tuple(np.random.default_rng(seed).uniform(1, 5, 24)), seed=seed
        )
        return tune(toy, tmp_path / f"{seed}-{len(budget)}", **budget)[0].details["best"]["gain"]["value"]

    gains = np.array([[gain(seed), gain(seed, timeout=600)] for seed in range(4)])
    assert (gains[:, 1] >= gains[:, 0]).all()
    assert (gains[:, 1] > gains[:, 0]).any()


@pytest.mark.parametrize(("gain", "expected"), [(2.02, "int8"), (2.4, "float")])
def test_a_large_site_stays_in_float_only_for_a_gain_beyond_noise(gain, expected):
    class Scripted:
        cost_unit = "seconds"
        layout = Layout(tuple(Site(name, "", ("float", "int8")) for name in ("table", "product")))

        def probe(self, recipes):
            return [0.0]

        def site_costs(self, recipe):
            seconds = (1, 20) if recipe.choices["table"] == "float" else (2, 10)
            return {site: SiteCost(seconds=s) for site, s in zip(recipe.choices, seconds, strict=True)}

        def measure(self, recipes):
            figures = ((gain, 300) if r.choices["table"] == "float" else (2.0, 100) for r in recipes)
            return [Measurement(gain=Estimate(g, g - 0.1, g + 0.1), size_bytes=size) for g, size in figures]

    found = trimmed(Record(Scripted()), Scripted.layout.strongest)
    assert found.choices == {"table": expected, "product": "int8"}
