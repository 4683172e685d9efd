"""`guided`, where the space has measured each site's damage."""

import json

import pytest
from attrs import evolve

from lpcore.testing import Toy
from tests.strategies.test_guided import tune

FORMATS = {"float": (0.0, 1.0, 1.0), "int8": (0.01, 0.4, 0.25), "int4": (1.0, 0.25, 0.15)}


def chosen(result):
    return json.loads((result.folder / "recipe.json").read_text())["stages"][0]["choices"].values()


def test_an_easy_model_takes_one_trial(tmp_path):
    result, untouched = tune(Toy(sites=20, knows_damage=True), tmp_path)
    assert (result.status, result.details["trials"], untouched) == ("met", 1, set())


@pytest.mark.parametrize("fragile", [(0,), (3, 40, 41), (7, 8, 50, 77, 99)])
def test_just_the_fragile_sites_are_spared_in_a_few_trials(tmp_path, fragile):
    result, untouched = tune(Toy(sites=100, fragile=fragile, knows_damage=True), tmp_path)
    assert (result.status, untouched) == ("met", set(fragile))
    assert result.details["trials"] <= 5


def test_of_two_equally_fragile_sites_the_one_that_saves_less_is_given_up(tmp_path):
    costs = (1, 1, 9, 1, 1, 1, 1, 1)
    toy = Toy(sites=8, fragile=(2, 5), fragility=0.007, damage=0.0001, costs=costs, knows_damage=True)
    assert tune(toy, tmp_path)[1] == {5}


def test_a_site_that_gets_slower_is_left_alone(tmp_path):
    assert tune(Toy(sites=8, slower=(3,), knows_damage=True), tmp_path)[1] == {3}


def test_under_a_size_limit_the_spare_bytes_go_to_the_fragile_sites(tmp_path):
    toy = Toy(sites=10, fragile=(1, 6), options=FORMATS, knows_damage=True)
    smallest = tune(toy, tmp_path / "small", objective="size", max_loss="50%")[0].outcome.best
    result, _ = tune(toy, tmp_path / "out", objective="accuracy", max_size=smallest.size_bytes + 250)
    assert (result.status, result.details["trials"]) == ("met", 1)
    assert [number for number, option in enumerate(chosen(result)) if option != "int4"] == [1, 6]


def test_the_room_that_a_large_step_leaves_is_used(tmp_path):
    damages = {"int4": (0.5, *[0.001] * 9), "int8": (0.0,) * 10}
    toy = Toy(sites=10, costs=(100, *[1] * 9), damages=damages, options=FORMATS, knows_damage=True)
    smallest = tune(toy, tmp_path / "small", objective="size", max_loss="90%")[0].outcome.best
    result, _ = tune(toy, tmp_path / "out", objective="accuracy", max_size=smallest.size_bytes + 2000)
    assert [number for number, option in enumerate(chosen(result)) if option == "int4"] == [0]


def test_where_every_site_does_too_much_damage_nothing_is_met(tmp_path):
    toy = Toy(sites=3, fragile=(0, 1, 2), knows_damage=True)
    assert toy.tune(tmp_path / "a", strategy="guided").status == "not_met"
    assert evolve(toy, fragile=(0, 1)).tune(tmp_path / "b", strategy="guided").status == "met"
