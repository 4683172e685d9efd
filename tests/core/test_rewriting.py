"""A space that rewrites the model exactly, so that its mildest recipe is a candidate too."""

import pytest

from lpcore import Layout, Override, Site
from lpcore.config.values import typed
from lpcore.testing import Toy

HOPELESS = {"sites": 3, "fragile": (0, 1, 2), "covered": True}
NOTHING = "rewritten into a form with the same outputs. Nothing was quantized."


def quantized(result):
    return result.outcome.coverage.weight_share


@pytest.mark.parametrize("strategy", ["guided", "basic", "random"])
@pytest.mark.parametrize("approach", ["auto", "static"])
def test_a_model_that_cannot_be_quantized_comes_back_rewritten(tmp_path, strategy, approach):
    result = Toy(**HOPELESS, rewritten=0.8).tune(tmp_path, strategy=strategy, approach=approach, max_trials=4)
    assert (result.status, quantized(result), result.outcome.best.loss) == ("met", 0, 0)
    assert result.outcome.best.gain.value == pytest.approx(1.25)
    assert NOTHING in str(result)
    assert NOTHING in (tmp_path / "report.html").read_text()


def test_a_rewriting_that_gains_nothing_takes_no_trial(tmp_path):
    trials = []
    result = Toy(**HOPELESS, rewritten=1.0).tune(tmp_path, on_trial=trials.append)
    assert result.status == "not_met"
    assert all("int8" in trial.recipe.choices.values() for trial in trials)


@pytest.mark.parametrize("strategy", ["guided", "basic"])
@pytest.mark.parametrize(
    ("rewritten", "approach", "share"),
    [(0.3, "auto", 0), (0.3, "static", 1), (0.395, "auto", 1), (0.8, "auto", 1)],
    ids=["faster", "faster, but a format is named", "as fast and larger", "slower"],
)
def test_the_rewriting_wins_only_if_it_is_plainly_faster(tmp_path, strategy, rewritten, approach, share):
    toy = Toy(rewritten=rewritten, handover=0.5, covered=True)
    result = toy.tune(tmp_path, strategy=strategy, approach=approach, timeout=600, max_trials=8)
    assert (result.status, quantized(result)) == ("met", share)
    assert ("then quantized 100%" in str(result)) == bool(share)


def test_a_layout_keeps_its_rewriting_under_overrides_and_an_older_one_has_none():
    layout = Layout((Site("a", "", ("float", "int8")),), rewrites=True)
    assert layout.within([Override(name="a", options=("int8",))]).rewrites
    assert not typed({"sites": [], "knobs": [], "presets": []}, Layout, "layout").rewrites
