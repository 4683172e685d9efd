"""The page that compares runs, and the run that it says to ship."""

import json
import shutil

import numpy as np
import pytest
from attrs import evolve

from lpcore.report import write_page
from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel
from tests.core.support import EASY, EXACT, FRAGILE, HOPELESS
from tests.report.support import Page

HEAD = "lpcore · A comparison"


@pytest.fixture
def tune(tmp_path):
    def tune(name, toy=FRAGILE, **settings):
        return toy.tune(tmp_path / name, strategy="basic", **settings).folder

    return tune


@pytest.fixture
def compare(tmp_path):
    return lambda *folders: Page(write_page(folders, tmp_path / "comparison.html"))


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def test_the_better_of_two_runs_with_one_goal_is_shipped(tune, compare):
    held = tune("held", sites=[{"name": "site0", "option": "float"}])
    report = compare(held, tune("free"))
    assert report.texts("h1")[0].startswith("Ship B: Quantization of ")
    assert ["site0", "float", "int8"] in report.rows("Choices that differ")


def test_a_looser_limit_is_another_goal(tune, compare):
    report = compare(tune("strict"), tune("loose", max_loss=0.5))
    assert report.texts("h1") == ["Which to ship depends on your goal"]
    assert report.texts("b", HEAD) == [
        "For toy-time, with a loss of at most 1.00%, ship A. ",
        "For toy-time, with a loss of at most 50.00%, ship B. ",
    ]
    assert report.rows(HEAD)[1][0].endswith("--max-loss 50%")
    assert ["max_loss", "–", "50%"] in report.rows("Settings that differ")


def test_a_stricter_run_that_gains_as_much_serves_both_goals(tune, compare):
    report = compare(tune("strict", EASY), tune("loose", EASY, max_loss=0.5))
    assert report.texts("h1")[0].startswith("Ship A")
    assert "B gains about as much" in report.text


def test_batch_sizes_are_told_apart(tune, compare):
    report = compare(tune("one", EASY, batch_size=1), tune("many", EASY, batch_size=16))
    assert "were timed at different batch sizes" in report.text
    assert report.texts("b", HEAD) == [
        "For toy-time, at batch size 1, ship A. ",
        "For toy-time, at batch size 16, ship B. ",
    ]
    assert len(report.texts("figure", "Latency")) == 2


def test_a_failed_holdout_shows_and_rules_out_the_same_model(tune, compare, tmp_path):
    holdout = EASY.data(400, labels=True, seed=2)
    toy, settings = evolve(EASY, damage=0.3), {"calib": EASY.data(seed=1), "metric": "top1", "max_loss": 0.02}
    data = toy.data(2000, labels=True)
    lucky = toy.tune(tmp_path / "all", strategy="basic", max_loss=0.9).model
    right = lucky.native(data["x"]).argmax(-1) == data["labels"]
    data = {name: values[right] for name, values in data.items()}
    checked, unchecked = (
        tune("checked", toy, data=data, holdout=holdout, **settings),
        tune("bare", toy, data=data, **settings),
    )
    assert json.loads((unchecked / "result.json").read_text())["status"] == "met"
    report = compare(checked, unchecked)
    assert report.texts("h1") == ["None of these runs has a model to ship"]
    assert report.rows(HEAD)[0][1] == "Goal not met"
    assert report.rows(HEAD)[0][4].endswith("over the limit")
    assert "it is the same as A's, which failed its holdout" in report.text

    lenient = tune("lenient", toy, data=data, holdout=holdout, **settings | {"max_loss": 0.9})
    assert compare(checked, lenient).texts("h1")[0].startswith("Ship B")


def test_the_pick_comes_with_its_warnings_and_intervals(tune, compare):
    data = {"data": EASY.data(30, labels=True), "calib": EASY.data(seed=1), "metric": "top1"}
    thin = tune("thin", EXACT, **data)
    edit(thin / "result.json", lambda result: result.update(warnings=["Mind the gap."]))
    report = compare(thin, tune("missed", HOPELESS))
    top = " ".join(report.texts("p", HEAD))
    assert report.texts("h1")[0].startswith("Ship A")
    assert "A: Mind the gap." in top
    assert "30 samples cannot confirm the goal" in top
    assert "start from different models" in top
    assert "% to " in report.rows(HEAD)[0][3]


def test_copies_of_one_model_are_one_model(tune, compare, tmp_path):
    first = tune("first")
    second = shutil.copytree(first, tmp_path / "second")
    for place in (first, second):
        edit(
            place / "recipe.json",
            lambda recipe, place=place: recipe.update(source=f"/jobs/net-{place.name}.toy"),
        )
    report = compare(first, second)
    assert "net-second" not in report.text
    assert "different models" not in report.text
    assert [row[0] for row in report.rows(HEAD)] == [
        "A: Quantization of net-first.toy, in first",
        "B: Quantization of net-first.toy, in second",
    ]


def test_an_unfinished_run_is_never_the_pick(tune, compare, tmp_path, monkeypatch):
    killed, slow = tune("killed"), tune("slow", sites=[{"name": "site0", "option": "float"}])
    (killed / "result.json").unlink()
    monkeypatch.chdir(tmp_path)
    assert write_page([killed, slow]).name == "comparison.html"
    assert Page(tmp_path / "comparison.html").texts("h1")[0].startswith("Ship B")


def error(model):
    x = FRAGILE.data(seed=3)["x"]
    exact = ToyModel(FRAGILE).native(x)
    return float(np.mean((model(x) - exact) ** 2) / np.var(exact))


def test_runs_that_were_scored_differently_do_not_compete(tune, compare):
    def strict(model):
        return 1 - error(model)

    def lax(model):
        return 100 - error(model)

    functions = [tune(each.__name__, data=None, calib=FRAGILE.data(), eval_fn=each) for each in (strict, lax)]
    samples = [tune(f"seed{seed}", data=FRAGILE.data(seed=seed)) for seed in (1, 2)]
    for folders, caveat in ((functions, "different metrics"), (samples, "different data")):
        report = compare(*folders)
        assert report.texts("h1") == ["Which to ship depends on your goal"]
        assert caveat in report.text


def test_each_amount_of_pruning_is_a_goal(tune, compare):
    toy = Toy(kind="pruning", sites=2)
    report = compare(tune("little", toy, ratio=0.25), tune("much", toy, ratio=0.74))
    assert report.texts("b", HEAD) == [
        "For accuracy, at a ratio of 0.25, ship A. ",
        "For accuracy, at a ratio of 0.74, ship B. ",
    ]
