"""The report of toy runs: finished, failed and killed."""

import json
import shutil

import numpy as np
import pytest

import lpcore
from lpcore.report import plots, write_page
from lpcore.testing import Toy
from lpcore.testing.toy import ToyAdaptor
from tests.core.support import FRAGILE, HOPELESS, lines, scripted
from tests.report.support import Page

HOSTILE = '</svg></td><script>alert("1")</script> $\\nope{$ & 层'


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "first"
    data = {"data": FRAGILE.data(200, labels=True), "calib": FRAGILE.data(seed=1)}
    return FRAGILE.tune(out, strategy="basic", max_loss=0.05, metric="top1", **data)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


def test_a_run_writes_its_report(finished):
    report, best = Page(finished.folder / "report.html"), finished.details["best"]
    report.assert_inert()
    assert report.texts("h1") == [
        f"{best['gain']['value']:.2f}× better on toy-time, with a loss of {best['loss']:.2%} in top1"
    ]
    for expected in (
        "Goal met",
        "a loss of at most 5.00%",
        "95% interval",
        "lpcore.load('first')",
        np.__version__,
    ):
        assert expected in report.text
    rows = report.rows("Trials")
    assert sorted(int(row[0]) for row in rows) == list(range(1, finished.details["trials"] + 1))
    assert (rows[0][0], rows[0][-1]) == (str(best["trial"]), "passed result")
    assert [len(report.texts("figure", under)) for under in ("Trials", "Latency")] == [1, 1]
    assert ["site1", "Toy", "float"] in report.rows("Sites")


def test_the_changed_samples_are_those_that_the_saved_model_gets_wrong(finished):
    data = FRAGILE.data(200, labels=True)
    wrong = np.flatnonzero(finished.model.native(data["x"]).argmax(-1) != data["labels"])
    assert Page(finished.folder / "report.html").rows("Samples") == [
        ["1 → 0", str(len(wrong)), ", ".join(map(str, wrong))]
    ]


def test_a_missed_goal_offers_no_model_to_load(tmp_path):
    HOPELESS.tune(tmp_path / "out", strategy="basic", sites=[{"pattern": "*", "option": "int8"}])
    report = Page(tmp_path / "out" / "report.html")
    assert report.texts("h1") == ["No model met the goal"]
    assert "in fidelity, and --max-loss allows 1.00%." in report.text
    assert "closest/model.toy" in report.text
    assert "lpcore.load" not in report.text


def test_an_interrupted_run_shows_its_failed_trials(tmp_path):
    def search(study):
        study.evaluate([study.layout.strongest, study.layout.mildest.with_choices({"site0": "int8"})])
        raise KeyboardInterrupt

    Toy(sites=2, broken=(1,)).tune(tmp_path / "out", **scripted(search))
    report = Page(tmp_path / "out" / "report.html")
    assert report.texts("h1")[0].startswith("Best so far: 1.43×")
    assert "site1 has no kernel" in report.rows("Trials")[1][-1]
    assert "--resume" in report.text


def test_a_run_that_was_killed_at_any_point(finished, copy):
    for name in ("result.json", "recipe.json", "report.html"):
        (copy / name).unlink()
    report = Page(write_page([copy]))
    assert report.texts("h1")[0].startswith(f"Best so far: {finished.details['best']['gain']['value']:.2f}×")
    assert all(
        words in report.text for words in ("Unfinished", "Limit: a loss of 5.00%", "not checked afresh")
    )

    journal, trials = ((copy / name).read_bytes() for name in ("journal.jsonl", "trials.jsonl"))
    for share in np.linspace(0, 1, 25):
        (copy / "journal.jsonl").write_bytes(journal[: int(share * len(journal))])
        (copy / "trials.jsonl").write_bytes(left := trials[: int(share * len(trials))])
        assert len(Page(write_page([copy])).rows("Trials")) == left.count(b"\n")


def test_names_stay_text(finished, copy):
    for path in copy.glob("*.json*"):
        escaped = json.dumps(HOSTILE)
        path.write_text(path.read_text().replace('"top1"', escaped).replace('"site1"', escaped))
    report = Page(write_page([copy]))
    report.assert_inert()
    assert HOSTILE in report.texts("code", "Sites")
    assert f"Loss in {HOSTILE} (less is better)" in report.texts("div", "Trials")

    other = shutil.copytree(finished.folder, copy.with_name("$a$ <b>&"))
    compared = Page(write_page([finished.folder, other], copy / "both.html"))
    compared.assert_inert()
    assert str(other) in compared.texts("code")
    named = Page(write_page([finished.folder, other], copy / "both.html", names=[HOSTILE, "other"]))
    named.assert_inert()
    assert named.texts("h1") == [f"Ship A: {HOSTILE}"]


def test_a_fault_in_the_report_costs_only_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(plots, "points", lambda *_: 1 / 0)
    result = FRAGILE.tune(tmp_path / "out", strategy="basic")
    assert result.path.exists()
    assert "html report was not written: ZeroDivisionError" in caplog.text
    caplog.clear()
    assert not (result.folder / "report.html").exists()


def test_an_earlier_search_is_part_of_the_page(finished, copy):
    shutil.copytree(finished.folder, copy / "stages" / "quantization")
    report = Page(write_page([copy]))
    assert "stages/quantization" in report.texts("code", "Before this search")
    assert len(report.texts("figure", "Trials")) == 2


def test_bad_folders_and_targets_are_refused(copy):
    with pytest.raises(lpcore.InputError, match="is not the output folder of a run"):
        write_page([copy.parent])
    with pytest.raises(lpcore.InputError, match="is not a page"):
        write_page([copy], copy / "result.json")
    (copy / "result.json").write_text('{"format_version": 99}')
    with pytest.raises(lpcore.InputError, match="newer lpcore"):
        write_page([copy])
    (copy / "result.json").write_text('{"format')
    with pytest.raises(lpcore.InputError, match="damaged"):
        write_page([copy])


@pytest.mark.parametrize("question", ["probe", "estimate"])
def test_pruning_curves_name_the_most_sensitive_group_first(tmp_path, question):
    options = {"32": (0.0, 1.0, 1.0), "24": (0.1, 0.75, 0.75), "16": (1.0, 0.5, 0.5)}

    def search(study):
        whole = study.layout.mildest
        getattr(study, question)([whole.with_choices({s: o}) for s in whole.choices for o in ("24", "16")])
        study.evaluate([recipe := study.layout.strongest.with_choices({"site4": "24"})])
        study.explain(recipe, {"site4": "it is fragile"})

    place = Toy(sites=6, fragile=(4,), options=options).tune(tmp_path / "out", **scripted(search)).folder
    groups = [{"name": "site4", "members": ["a", "b"], "channels": 32, "kept": 24}]
    found = {
        "macs_removed": 0.4,
        "weights_removed": 0.5,
        "groups": groups,
        "left_whole": {"head": "it is an output"},
    }
    result = json.loads((place / "result.json").read_text()) | {"space": "pruning", "pruning": found}
    (place / "result.json").write_text(json.dumps(result))

    report = Page(write_page([place]))
    assert next(text for text in report.texts("span", "Pruning") if "site" in text) == "● site4"
    assert {"probe": "Divergence of the outputs", "estimate": "Change in fidelity"}[question] in report.texts(
        "div", "Pruning"
    )
    assert report.rows("Pruning") == [
        ["site4", "2", "32 → 24", "75%", "it is fragile"],
        ["1", "it is an output", "head"],
    ]


def three_trades(study):
    """Each gains more and loses more than the one before. The others are beaten by the first, or gain nothing."""
    for sites in ([0, 2, 3], [0, 1, 2, 3], [0], [1], [1, 2], [1, 3], []):
        study.evaluate([study.layout.mildest.with_choices({f"site{n}": "int8" for n in sites})], abandon=True)


def assert_frontier(result):
    kept = result.details["frontier"]
    assert [(each["trial"], each["within_limits"]) for each in kept] == [(3, True), (1, True), (2, False)]
    assert len(list((result.folder / "frontier").iterdir())) == 3
    trials = {trial["number"]: trial for trial in lines(result.folder / "trials.jsonl")}
    for each in kept:
        model = ToyAdaptor().load(result.folder / each["model"], lpcore.Runtime(1))
        assert model.chosen == trials[each["trial"]]["recipe"]["choices"]
    assert [row[0] for row in Page(result.folder / "report.html").rows("Other trades")] == [
        e["model"] for e in kept
    ]


def test_the_frontier_is_kept_and_survives_a_resume(tmp_path):
    settings = {"keep_frontier": True, **scripted(three_trades)}
    assert_frontier(FRAGILE.tune(tmp_path / "out", **settings))
    assert_frontier(FRAGILE.tune(tmp_path / "out", resume=True, **settings))


def test_a_finished_run_can_be_asked_for_its_frontier(tmp_path):
    assert FRAGILE.tune(tmp_path / "out", **scripted(three_trades)).details["frontier"] is None
    assert_frontier(FRAGILE.tune(tmp_path / "out", resume=True, keep_frontier=True, **scripted(three_trades)))
