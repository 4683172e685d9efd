"""The contract of a strategy, checked through the real loop on toy models."""

import copy
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest
from attrs import frozen

from lpcore import Descriptor, Recipe, Strategy, Trial, hookimpl
from lpcore.result import Result
from lpcore.testing.toy import Toy

SPACES = {
    "quantization": Toy(sites=5, fragile=(1,)),
    "pruning": Toy(kind="pruning", sites=3, fragile=(0,), damage=0.01),
    "runtime": Toy(kind="runtime", sites=3, slower=(2,), slowdown=3),
}
"""The strongest recipe of each fails, so a strategy has to search."""
each_space = pytest.mark.parametrize("toy", SPACES.values(), ids=list(SPACES))


@frozen
class Searched:
    result: Result
    trials: Sequence[Trial]
    """Those that this run evaluated, without those that it resumed from."""

    @property
    def recipes(self) -> list[Recipe]:
        return [trial.recipe for trial in self.trials]

    @property
    def choices(self) -> dict[str, str]:
        return dict(json.loads((self.result.folder / "recipe.json").read_text())["stages"][0]["choices"])


Search = Callable[..., Searched]


class StrategySuite:
    """Checks a strategy. Needs the fixture `strategy`, an instance, of which each run gets a copy."""

    @pytest.fixture
    def search(self, strategy: Strategy, tmp_path: Path) -> Search:
        class Plugin:
            @hookimpl
            def lpcore_strategies(self) -> list[Descriptor]:
                return [Descriptor("under-test", "", lambda: copy.deepcopy(strategy))]

        def search(toy: Toy, out: str = "out", stop_after: int | None = None, **settings: Any) -> Searched:
            trials: list[Trial] = []

            def on_trial(trial: Trial) -> None:
                trials.append(trial)
                if len(trials) == stop_after:
                    raise KeyboardInterrupt

            settings |= {"strategy": "under-test", "plugins": [Plugin()], "on_trial": on_trial}
            return Searched(toy.tune(tmp_path / out, **settings), trials)

        return search

    @each_space
    def test_finds_a_passing_recipe(self, search: Search, toy: Toy) -> None:
        assert search(toy).result.status == "met"

    def test_needs_few_trials_where_the_likeliest_recipe_passes(self, search: Search) -> None:
        searched = search(Toy(sites=70))
        assert searched.result.status == "met"
        assert len(searched.trials) <= 5
        assert searched.result.details["best"]["gain"]["value"] > 2

    def test_leaves_fragile_sites_as_they_are(self, search: Search) -> None:
        searched = search(Toy(sites=5, fragile=(0, 3)))
        assert searched.result.status == "met"
        assert (searched.choices["site0"], searched.choices["site3"]) == ("float", "float")

    def test_goes_on_past_a_recipe_that_is_accurate_but_slower(self, search: Search) -> None:
        searched = search(Toy(sites=4, slower=(2,), slowdown=4))
        assert searched.result.status == "met"
        assert searched.choices["site2"] == "float"

    def test_seeks_accuracy_under_a_size_limit(self, search: Search) -> None:
        best = search(Toy(sites=4, fragile=(2,)), objective="accuracy", max_size=2600).result.details["best"]
        assert best["size_bytes"] <= 2600
        assert best["loss"] < 0.01

    @pytest.mark.parametrize(
        "toy",
        [
            Toy(sites=2, fragile=(0, 1)),
            Toy(kind="pruning", sites=2, fragile=(0, 1), fragility=0.5),
            Toy(kind="runtime", sites=2, options={"default": (0, 1, 1), "slow": (0, 2, 1)}),
            Toy(sites=2, options={"float": (0, 1, 1)}),
        ],
        ids=[*SPACES, "no choice"],
    )
    def test_ends_by_itself_on_a_hopeless_space(self, search: Search, toy: Toy) -> None:
        result = search(toy, timeout=600).result
        assert result.status in ("not_met", "no_gain")
        assert result.details["stopped_because"] == "the strategy had nothing more to try"

    @each_space
    def test_repeats_its_trials_given_the_same_seed(self, search: Search, toy: Toy) -> None:
        first, second = (search(toy, out, seed=7, timeout=600, max_trials=12) for out in "ab")
        assert first.recipes == second.recipes

    @each_space
    def test_resumes_where_it_stopped(self, search: Search, toy: Toy) -> None:
        budget = {"timeout": 600, "max_trials": 12}
        whole = search(toy, "whole", **budget)
        before = search(toy, stop_after=(len(whole.trials) + 1) // 2, **budget)
        after = search(toy, resume=True, **budget)
        assert before.result.status == "interrupted"
        assert before.recipes + after.recipes == whole.recipes
        assert after.choices == whole.choices

    @pytest.mark.parametrize("kind", list(SPACES))
    def test_survives_recipes_that_fail_to_build(self, search: Search, kind: Any) -> None:
        assert search(Toy(kind=kind, sites=4, broken=(1,))).result.status == "met"

    def test_keeps_to_max_trials(self, search: Search) -> None:
        searched = search(Toy(sites=8, fragile=tuple(range(7))), timeout=600, max_trials=2)
        assert 1 <= searched.result.details["trials"] == len(searched.trials) <= 2

    def test_keeps_to_the_options_that_the_user_allows(self, search: Search) -> None:
        overrides = [{"name": "site0", "option": "int8"}, {"name": "site1", "option": "float"}]
        searched = search(Toy(sites=5, fragile=(3,)), sites=overrides)
        assert searched.result.status == "met"
        assert {(r.choices["site0"], r.choices["site1"]) for r in searched.recipes} == {("int8", "float")}
