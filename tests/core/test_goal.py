"""Limits, objectives and statuses."""

import json
import math
import re

import numpy as np
import pytest
from attrs import frozen

import lpcore
from lpcore import Descriptor, Estimate, InputError, LpcoreError, Recipe
from lpcore.testing import Toy
from lpcore.testing import toy as toy_plugin
from tests.core.support import EASY, FRAGILE, HOPELESS, choices, lines, plugin, scripted, tune_file, warned

ONE_OPTION = Toy(kind="pruning", sites=1, options={"keep": (0, 1, 1), "half": (1, 0.5, 0.5)}, damage=1e-8)


def scoring(original, candidate):
    """An eval_fn with one value for the original model and another for any that differs from it."""
    x = ONE_OPTION.data(1)["x"]
    reference = toy_plugin.ToyModel(ONE_OPTION).native(x)
    return lambda model: original if np.array_equal(model(x), reference) else candidate


def test_a_met_goal_fills_the_output_folder(tune):
    result = tune(FRAGILE)
    stored = json.loads((result.folder / "result.json").read_text())
    assert stored == result.details
    assert (stored["format_version"], stored["status"], stored["model"]) == (2, "met", "model.toy")
    for side in ("baseline", "best"):
        assert all(stored[side][key] > 0 for key in ("metric", "latency_ms", "size_bytes"))
    assert stored["best"]["size_bytes"] == result.path.stat().st_size
    assert [t["number"] for t in lines(result.folder / "trials.jsonl")] == list(
        range(1, stored["trials"] + 1)
    )
    assert choices(result) == {"site0": "int8", "site1": "float", "site2": "int8", "site3": "int8"}
    assert not (result.folder / "work").exists()


def test_the_saved_model_has_the_reported_metric(tune):
    data = EASY.data(400, labels=True)
    result = tune(data=data, calib=EASY.data(seed=1), max_loss="10%")
    for model in (result.model, lpcore.load(result.folder, plugins=[toy_plugin])):
        accuracy = np.mean(model.native(data["x"]).argmax(-1) == data["labels"])
        assert result.details["best"]["metric"] == accuracy < 1


def test_an_unreachable_goal_keeps_the_closest_within_the_budget(tune):
    result = tune(Toy(sites=9, fragile=tuple(range(9))), max_trials=5)
    assert (result.status, result.model, result.details["trials"]) == ("not_met", None, 5)
    assert (result.folder / result.details["closest"]).parent.name == "closest"
    assert result.details["best"]["loss"] == min(t["loss"] for t in lines(result.folder / "trials.jsonl"))
    assert "--max-trials" in str(result)
    assert "--resume" in str(result)
    with pytest.raises(InputError, match="not_met"):
        lpcore.load(result.folder)


def test_the_original_is_never_the_result(tune):
    result = tune(HOPELESS)
    assert result.status == "not_met"
    assert "int8" in choices(result).values()


def test_an_accurate_but_slower_model_is_no_gain(tune):
    result = tune(Toy(sites=2, slower=(0, 1)))
    assert (result.status, result.path) == ("no_gain", None)
    assert "keep the original" in str(result)


@pytest.mark.parametrize(
    ("original", "candidate", "settings", "status"),
    [
        (0.8, 0.792, {}, "met"),
        (0.8, 0.791, {}, "not_met"),
        (80, 79, {"max_loss_abs": 1}, "met"),
        (80, 78.9, {"max_loss_abs": 1}, "not_met"),
        (20, 20.2, {"lower_is_better": True}, "met"),
        (20, 20.3, {"lower_is_better": True}, "not_met"),
        (20, 10, {"lower_is_better": True}, "met"),
        (-2, -2.02, {}, "met"),
        (-2, -2.03, {}, "not_met"),
        (-2, -1.97, {"lower_is_better": True}, "not_met"),
        (0, 0, {}, "met"),
        (0, -1e-6, {}, "not_met"),
        (0, 0.05, {"lower_is_better": True, "max_loss_abs": 0.1}, "met"),
        (0.8, 0.8, {"max_loss": "-1%"}, "not_met"),
        (0.8, 0.81, {"max_loss": "-1%"}, "met"),
        (0.8, 0.7, {"min_metric": 0.7}, "met"),
        (0.8, 0.795, {"min_metric": 0.799, "max_loss": "5%"}, "not_met"),
        (20, 26, {"min_metric": 25, "lower_is_better": True}, "not_met"),
    ],
)
def test_the_limit_on_loss(tune, original, candidate, settings, status):
    result = tune(ONE_OPTION, eval_fn=scoring(original, candidate), **settings)
    assert result.status == status
    assert warned(result, "--max-loss-abs") == (original == 0 and "max_loss_abs" not in settings)
    assert f"{candidate:.4g}" in str(result)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_baseline_that_is_no_number_is_refused_and_leaves_no_run(tune, tmp_path, value):
    with pytest.raises(InputError, match="NaN or infinite"):
        tune(out=tmp_path / "out", eval_fn=lambda model: value)
    assert not (tmp_path / "out").exists()


def test_every_trial_failing_is_a_fault(tune):
    with pytest.raises(LpcoreError, match=r"Every trial failed.*not a finite number") as raised:
        tune(ONE_OPTION, eval_fn=scoring(1, math.nan))
    assert not isinstance(raised.value, InputError)


def test_a_limit_on_size_is_hard(tune):
    size = tune(FRAGILE).details["best"]["size_bytes"]
    assert tune(FRAGILE, max_size=size + 10).status == "met"
    too_small = tune(FRAGILE, max_size=size - 100)
    assert too_small.status == "not_met"
    advised = re.search(r"Or raise --max-size to (\S+): trial", str(too_small))[1]
    assert tune(FRAGILE, max_size=advised).status == "met"


@pytest.mark.parametrize(
    ("speedup", "limit", "is_advised"), [(0.5, None, True), (1.0, None, False), (0.5, "10s", False)]
)
def test_a_smaller_model_that_is_slower_says_so(tune, speedup, limit, is_advised):
    result = tune(objective="size", max_latency=limit)
    result.details["best"]["speedup"] = dict.fromkeys(["value", "low", "high"], speedup)
    assert ("slower than the original" in str(result)) == is_advised


def test_a_limit_on_latency_is_hard(tune):
    assert tune(max_latency="10s").status == "met"
    assert tune(ONE_OPTION, max_latency="0.001us").status == "not_met"


def test_the_most_accurate_model_under_a_limit(tune):
    trials = []
    result = tune(
        FRAGILE, objective="accuracy", max_size="3kB", strategy="exhaustive", on_trial=trials.append
    )
    fitting = [trial.loss for trial in trials if trial.measurement.size_bytes <= 3000]
    assert result.status == "met"
    assert result.details["best"]["loss"] == min(fitting) > min(trial.loss for trial in trials)


def test_an_original_within_the_limit_is_the_most_accurate(tune):
    assert tune(ONE_OPTION, objective="accuracy", max_size="1MB").status == "no_gain"


def test_a_timeout_lets_the_search_improve(tune):
    toy = Toy(sites=3, slower=(0,), slowdown=1.5)
    first, improved = tune(toy), tune(toy, timeout=600)
    assert (first.details["trials"], choices(first)["site0"]) == (1, "int8")
    assert choices(improved)["site0"] == "float"


def test_a_timeout_ends_a_search_that_would_never_end_and_saves_the_best(tune):
    def search(study):
        study.evaluate(study.layout.presets)
        while True:
            study.probe(study.layout.presets)

    result = tune(timeout=3, **scripted(search))
    assert (result.status, result.details["stopped_because"]) == ("met", "--timeout was reached")
    assert result.path.exists()


def test_a_timeout_before_the_first_trial_is_reported(tune):
    result = tune(timeout=1e-9)
    assert (result.status, result.details["trials"]) == ("not_met", 0)
    assert "before the first trial" in str(result)
    assert tune(out=result.folder, resume=True).status == "met"


def test_throughput_counts_samples(tune):
    details = tune(ONE_OPTION, objective="throughput", batch_size=16, max_trials=1).details
    assert details["best"]["objective"] == pytest.approx(16_000 / details["best"]["latency_ms"])


def test_another_target_is_ranked_by_counted_cost(tune):
    result = tune(FRAGILE, target="integer-only", objective="latency")
    assert result.details["best"]["gain"]["value"] == pytest.approx(4 / 2.2)
    assert result.details["best"]["latency_ms"] is None
    assert "not measured" in str(result)
    with pytest.raises(InputError, match="--max-latency cannot be checked"):
        tune(target="integer-only", max_latency=5)


def test_what_a_backend_lacks_is_reported_before_any_work(tune, tmp_path):
    with pytest.raises(InputError, match="no --approach qat"):
        tune(out=tmp_path / "out", approach="qat")
    assert not (tmp_path / "out").exists()


def test_an_objective_that_gives_nan_fails_only_that_trial(tune):
    class Patchy(toy_plugin.ToyTime):
        def measure(self, candidate):
            whole = set(candidate.model.chosen.values()) == {"int8"}
            return Estimate.exact(math.nan) if whole else super().measure(candidate)

    result = tune(objective="patchy", plugins=[plugin(objectives=[Descriptor("patchy", "", Patchy)])])
    assert result.status == "met"
    assert "objective" in lines(result.folder / "trials.jsonl")[0]["error"]


def test_a_winner_that_fails_its_fresh_check_gives_way_to_the_next(tune):
    measured = []

    class Lucky(toy_plugin.ToyTime):
        def measure(self, candidate):
            if set(candidate.model.chosen.values()) == {"int8"}:
                measured.append(candidate)
                return Estimate.exact(1.0 if len(measured) == 1 else 99.0)
            return super().measure(candidate)

    def search(study):
        study.evaluate([study.layout.strongest, Recipe({"site0": "int8"})])

    settings = scripted(search)
    settings["plugins"].append(plugin(objectives=[Descriptor("lucky", "", Lucky)]))
    result = tune(objective="lucky", **settings)
    assert (result.status, result.details["best"]["trial"]) == ("met", 2)


def test_of_equal_gains_the_closest_to_the_original_wins(tune):
    def search(study):
        names = study.layout.knobs[0].values
        study.evaluate([study.layout.strongest.with_knobs({"calibration": name}) for name in names])

    recipe = json.loads((tune(**scripted(search)).folder / "recipe.json").read_text())
    assert recipe["stages"][0]["knobs"] == {"calibration": "percentile"}


def test_recipes_share_a_key_only_when_equal():
    recipes = [
        Recipe({"a": "bc"}),
        Recipe({"ab": "c"}),
        Recipe({}, {"a": "bc"}),
        Recipe({"a": "x", "b": "y"}),
        Recipe({"a": "y", "b": "x"}),
        Recipe({"a": 'x", "b": "y'}),
    ]
    assert len({recipe.key for recipe in recipes}) == len(set(recipes)) == len(recipes)
    assert Recipe({"b": "y", "a": "x"}).key == recipes[3].key


def test_two_spellings_of_a_recipe_are_one_trial_and_two_recipes_are_two(tune):
    def search(study):
        idle = [Recipe({}), Recipe({"site0": "float"}, {"calibration": "entropy"})]
        distinct = [Recipe({"site0": "int8"}), Recipe({"site1": "int8"})]
        trials = study.evaluate([*idle, *distinct, distinct[0].with_knobs({"calibration": "entropy"})])
        assert [trial.number for trial in trials] == [1, 1, 2, 3, 4]
        assert len({trial.loss for trial in trials}) == 4

    assert tune(**scripted(search)).details["trials"] == 4


def test_a_recipe_outside_the_space_is_the_strategys_fault(tune):
    with pytest.raises(LpcoreError, match="strategy proposed"):
        tune(**scripted(lambda study: study.evaluate([Recipe({"site0": "int3"})])))


def test_a_plugin_object_works_with_its_options(tune):
    @frozen
    class Options:
        leave: tuple[str, ...] = lpcore.option((), "Sites to leave.", flag=True)

    @frozen
    class Leave:
        options: Options

        def search(self, study):
            study.evaluate([study.layout.strongest.with_choices(dict.fromkeys(self.options.leave, "float"))])

    given = {
        "strategy": "leave",
        "plugins": [plugin(strategies=[Descriptor("leave", "", Leave, options=Options)])],
    }
    for way in ({"leave": ["site1"]}, {"set": ["leave.leave=site1"]}, {"set": {"leave": {"leave": "site1"}}}):
        assert tune(FRAGILE, **given, **way).status == "met"
    assert tune(FRAGILE, **given).status == "not_met"
    with pytest.raises(InputError, match="Did you mean 'leave'"):
        tune(set=["leave.leaf=site1"], **given)


def test_a_plugin_object_that_is_unfit_is_named(tune):
    class Misspelt:
        @lpcore.hookimpl
        def lpcore_metric(self):
            return []

    with pytest.raises(InputError, match=r"Misspelt is broken.*lpcore_metric"):
        tune(plugins=[Misspelt()])
    with pytest.raises(InputError, match="hookimpl"):
        tune(plugins=[object()])
    with pytest.raises(InputError, match="both lpcore and Custom"):
        tune(metric="fidelity", plugins=[plugin(metrics=[Descriptor("fidelity", "", object)])])


def test_the_model_file_is_never_changed_or_replaced(tmp_path):
    path = EASY.save(tmp_path)
    before = path.read_bytes()
    result = tune_file(path, data=EASY.data(), out=tmp_path / "out")
    with pytest.raises(InputError, match="choose another --out"):
        tune_file(path, data=EASY.data(), out=tmp_path)
    with pytest.raises(InputError, match="lies in the output folder"):
        tune_file(result.path, data=EASY.data(), out=result.folder, overwrite=True)
    assert path.read_bytes() == before
    assert result.path.exists()
