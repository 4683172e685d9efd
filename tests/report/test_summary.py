"""Each figure says what it is, and each miss names its limit and a step that cures it."""

import re
import shlex
import shutil

import pytest
from attrs import evolve

from lpcore import Coverage, Estimate, Registry
from lpcore.report import advice, summary, verdict, words, write_page
from lpcore.testing import Toy
from tests.core.support import EASY, EXACT, FRAGILE, HOPELESS
from tests.manual import ROOT
from tests.report.support import Page

LIMITS = {"max_loss": "1%", "max_loss_abs": 0.01, "min_metric": 0.99}


@pytest.fixture
def tune(tmp_path):
    return lambda toy, **settings: toy.tune(tmp_path / "out", strategy="basic", overwrite=True, **settings)


def page(result):
    return Page(result.folder / "report.html")


def test_an_absolute_limit_and_its_losses_are_in_the_metrics_units(tune, caplog):
    caplog.set_level("INFO", "lpcore")
    data = FRAGILE.data(400, labels=True)
    data["labels"][200:] = data["labels"][:200]  # so that the original scores far below 1
    result = tune(FRAGILE, data=data, calib=FRAGILE.data(seed=1), metric="top1", max_loss_abs=0.03)
    loss = f"{result.details['best']['loss']:.3g}"
    assert f"(loss {loss}, allowed 0.03)" in str(result)
    assert "a loss of at most 0.03" in page(result).text
    for text in (str(result), caplog.text, page(result).text):
        assert not re.search(r"(loss|lies between|allowed)( of)? [-−]?[\d.]+%", text)


def test_a_floor_is_echoed_as_a_floor(tune):
    result = tune(EASY, min_metric=0.9)
    assert "the limit is a score of 0.9)" in str(result)
    assert "fidelity at 0.9 or better" in page(result).text


def test_a_released_folder_shows_its_absolute_limit_too(tmp_path):
    place = shutil.copytree(ROOT / "tests/stored/version-1/finished", tmp_path / "old")
    journal = place / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"max_loss_abs": null', '"max_loss_abs": 0.01'))
    assert "a loss of at most 0.01" in Page(write_page([place])).text


def test_fidelity_is_not_called_accuracy(tune):
    text = page(tune(EASY)).text
    assert "Fidelity to the original" in text
    assert "accuracy" not in text.lower()


@pytest.mark.parametrize(("objective", "named"), [("size", "smaller"), ("toy-time", "better on toy-time")])
def test_every_gain_in_a_table_is_named(tune, objective, named):
    result = tune(FRAGILE, objective=objective, keep_frontier=True)
    assert words.achieved(result.outcome).endswith(f"× {named}")
    cells = [cell for under in ("Trials", "Other trades") for row in page(result).rows(under) for cell in row]
    assert {cell.partition("× ")[2] for cell in cells if "×" in cell} == {named}


def test_a_loss_of_size_or_memory_is_not_worded_as_a_gain():
    assert [words.gain(0.5, name) for name in ("size", "memory")] == ["2.00× larger", "2.00× more memory"]


@pytest.mark.parametrize("setting", LIMITS)
@pytest.mark.parametrize("pinned", [True, False])
def test_the_advised_limit_gives_a_result(tune, setting, pinned):
    sites = [{"pattern": "*", "option": "int8"}] * pinned
    missed = tune(HOPELESS, sites=sites, **{setting: LIMITS[setting]})
    flag = f"--{setting.replace('_', '-')}"
    assert missed.status == "not_met"
    assert flag in str(missed).splitlines()[0]
    advised, value = shlex.split(re.search(r"run again with (\S+ [^:]+):", str(missed))[1])
    assert advised == flag
    assert tune(HOPELESS, sites=sites, **{setting: value if "%" in value else float(value)}).status == "met"


@pytest.mark.parametrize(
    ("limit", "named", "other"),
    [
        ({"max_size": 100}, "has 1.3 kB, and --max-size is 100 B", "--max-latency"),
        ({"max_latency": 0.5}, "takes 1.2 ms, and --max-latency is 0.5 ms", "--max-size"),
    ],
)
def test_only_the_limit_that_was_missed_is_named(tune, limit, named, other):
    result = tune(EASY, **limit)
    for text in (str(result), page(result).text):
        assert named in text
        assert other not in text
        assert "more loss" not in text
    advised = re.search(r"Next: raise \S+ to (\S+)\.$", str(result))[1]
    assert tune(EASY, **dict.fromkeys(limit, advised)).status == "met"


def test_a_missed_ratio_is_named(tune):
    result = tune(Toy(kind="pruning", sites=2), ratio="95%", max_trials=20)
    assert "of the multiply-adds, and --ratio asks for 95.0%" in str(result)


def test_more_loss_is_not_advised_where_nothing_gains(tune):
    result = tune(Toy(sites=2, slower=(0, 1)))
    assert result.status == "no_gain"
    assert "Next: try --objective size. Or keep the original." in str(result)


@pytest.mark.parametrize("budget", ["timeout", "max_trials"])
def test_the_budget_that_ran_out_is_named(tune, budget):
    result = tune(FRAGILE, **{budget: 1e-9 if budget == "timeout" else 1})
    assert f"Next: give a larger --{budget.replace('_', '-')}, with --resume" in str(result)


def test_a_tiny_or_noisy_timing_has_its_own_step(tune):
    found, spaces = tune(Toy(sites=1, slower=(0,))).outcome, Registry().spaces
    noisy = evolve(found, objective="latency", best=evolve(found.best, gain=Estimate(1.2, 0.9, 1.5)))
    assert "idle machine" in advice(noisy, spaces)
    assert "--batch-size" in advice(evolve(noisy, baseline=evolve(found.baseline, latency_ms=0.02)), spaces)


def test_float16_is_not_called_quantized(tune):
    result = tune(evolve(EASY, covered=True))
    assert result.outcome.coverage.options == {"int8": 3}
    assert re.search(r"Quantized 100% of the weights.* \(layers: 3 int8\)", str(result))
    halved = evolve(result.outcome, coverage=Coverage(1.0, None, {}, options={"float16": 3}))
    assert "Converted 100% of the weights (layers: 3 float16)" in summary.summary(
        halved, result.folder, Registry().spaces
    )


def labelled(toy, samples):
    return {"data": toy.data(samples, labels=True), "calib": toy.data(seed=1), "metric": "top1"}


def first_step(result):
    """The settings that the first advised step gives values for."""
    step = str(result).partition("Next: ")[2].partition(". Or ")[0]
    pairs = re.findall(r"--([a-z-]+) (?:to )?(-?[\d.]*\d[%a-zA-Z]*)", step)
    return {name.replace("-", "_"): float(value) if value[-1].isdigit() else value for name, value in pairs}


@pytest.mark.parametrize(
    ("toy", "limits"),
    [
        (HOPELESS, {"max_size": 300}),
        (FRAGILE, {"max_latency": 1}),
        (Toy(kind="pruning", sites=2), {"ratio": 0.9, "max_loss": 0.0001}),
        (HOPELESS, {"confidence": 0.95, "max_loss": 0.01, **labelled(HOPELESS, 600)}),
        (HOPELESS, {"max_loss": 0.001, "min_metric": 0.998}),
        (HOPELESS, {"objective": "accuracy", "max_size": 1000, "max_loss": 0.01}),
    ],
)
def test_the_first_step_cures_every_limit_that_was_missed(tune, toy, limits):
    missed = tune(toy, **limits)
    assert missed.status == "not_met"
    assert tune(toy, **limits | first_step(missed)).status == "met"


def test_confidence_is_blamed_only_where_it_failed(tune):
    assert "at --confidence 99.9% that" in str(tune(EXACT, confidence=0.999, **labelled(EXACT, 400)))
    assert "--confidence" not in str(tune(EXACT, confidence=0.6, max_size=100, **labelled(EXACT, 200)))


def test_rounding_hides_no_miss(tune):
    found = tune(EASY).outcome
    missed = evolve(found, status="not_met", limits=evolve(found.limits, loss=found.best.loss * 0.9999))
    assert "loses slightly more than" in verdict(missed)


def test_an_earlier_searchs_miss_is_told_in_the_users_terms(tune):
    toy, limits = (
        Toy(kind="pruning", sites=3, damage=0.1),
        {"ratio": 0.5, "max_loss": 0.001, "quantize": True},
    )
    result = tune(toy, **limits)
    assert re.match(r"Goal not met: in pruning, .*, and --max-loss allows 0.10%", str(result))
    assert first_step(result).keys() == {"max_loss"}
    text = page(result).text
    assert "--max-loss-abs" not in text
    assert "Remove 50% of the multiply-adds" in text
    assert text.count("Limit: a loss of 0.10%") == 1


def test_a_single_sample_gets_no_fidelity_of_its_own(tune):
    (told,) = (text for text in page(tune(FRAGILE)).texts("p", "Samples that") if "Worst first" in text)
    assert len(re.findall(r"\d+", told)) == 20


def test_an_unconfirmed_goal_is_said_once_beside_the_verdict(tune):
    result = tune(EXACT, **labelled(EXACT, 30))
    doubt = "30 samples cannot confirm the goal"
    assert doubt in str(result).split("\n\n")[1].splitlines()[0]
    report = page(result)
    assert [doubt in e["text"] for e in report.elements if e["attributes"].get("class") == "warning"] == [
        True
    ]
    assert report.text.count(doubt) == 1
