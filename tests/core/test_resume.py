"""The journal, the output folder and `apply`, in this process."""

import json
import shutil

import numpy as np
import pytest
from attrs import evolve

import lpcore
from lpcore import InputError
from lpcore.output import folder, ledger
from lpcore.testing import Toy
from lpcore.testing import toy as toy_plugin
from tests.core.support import EASY, EXACT, FRAGILE, always, choices, contents, lines, tune_file


def interrupt_after(count):
    def on_trial(trial):
        if trial.number == count:
            raise KeyboardInterrupt

    return on_trial


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def interrupted(tune, out):
    return tune(FRAGILE, out, on_trial=interrupt_after(2))


def test_an_interrupted_run_says_how_to_go_on(tune, out, interrupted):
    assert (interrupted.status, interrupted.path) == ("interrupted", None)
    assert (out / interrupted.details["closest"]).exists()
    with pytest.raises(InputError, match=r"unfinished run\. Add --resume"):
        tune(FRAGILE, out)
    assert tune(FRAGILE, out, resume=True).status == "met"
    assert not (out / "closest").exists()


def test_a_journal_cut_anywhere_resumes_to_the_same_result(tune, out):
    whole = tune(FRAGILE, out)
    model, journal = whole.path.read_bytes(), (out / "journal.jsonl").read_bytes()
    for number, length in enumerate(np.linspace(1, len(journal) - 1, 12, dtype=int)):
        (cut := out.with_name(f"cut{number}")).mkdir()
        shutil.copy(out / ledger.LEDGER, cut)
        (cut / "journal.jsonl").write_bytes(journal[:length])
        finished = sum(b'"question": "score"' in line for line in journal[:length].split(b"\n")[:-1])
        new = []
        resumed = tune(FRAGILE, cut, resume=True, on_trial=new.append)
        assert resumed.path.read_bytes() == model
        assert finished + len(new) == whole.details["trials"]


def test_failed_trials_keep_their_numbers_and_are_not_run_again(tune, out):
    toy, new = Toy(sites=4, broken=(1,)), []
    tune(toy, out, on_trial=interrupt_after(4))
    tune(toy, out, resume=True, on_trial=new.append)
    assert [trial.number for trial in new] == [5, 6]
    assert ["no kernel" in (t["error"] or "") for t in lines(out / "trials.jsonl")] == [True] * 5 + [False]


def test_a_trial_that_ran_out_of_memory_is_tried_again(tune, out):
    calls = []

    def eval_fn(model):
        calls.append(model)
        if len(calls) == 2:
            raise MemoryError
        return always(1.0)(model)

    assert tune(EXACT, out, eval_fn=eval_fn).details["best"]["trial"] == 2
    new = []
    tune(EXACT, out, eval_fn=eval_fn, resume=True, on_trial=new.append)
    assert [(t.recipe.knobs["calibration"], t.passed) for t in new] == [("minmax", True)]


def test_budgets_may_change_and_the_best_model_survives_a_smaller_one(tune, out):
    assert tune(FRAGILE, out, max_trials=2).status == "not_met"
    model = tune(FRAGILE, out, resume=True).path.read_bytes()
    assert tune(FRAGILE, out, resume=True, max_trials=1).path.read_bytes() == model
    tune(FRAGILE, out, resume=True, timeout=1e-9)
    assert (out / "model.toy").read_bytes() == model
    assert json.loads((out / "result.json").read_text())["status"] == "met"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"toy": evolve(FRAGILE, fragile=(2,))}, "the model's content differs"),
        ({"data": FRAGILE.data(seed=1)}, "--data differs"),
        ({"calib": FRAGILE.data()}, "--calib was not given before"),
        ({"max_loss": "2%"}, "--max-loss was None and is now 0.02"),
        ({"strategy": "mse"}, "--strategy was 'basic' and is now 'mse'"),
        ({"set": ["topk.k=2"]}, "topk.k"),
        ({"sites": [{"name": "site0", "option": "float"}]}, "--sites"),
    ],
)
def test_resume_names_what_changed_and_loses_nothing(tune, out, interrupted, change, words):
    with pytest.raises(InputError, match=words):
        tune(**{"toy": FRAGILE} | change, out=out, resume=True)
    new = []
    assert tune(FRAGILE, out, resume=True, on_trial=new.append).status == "met"
    assert new[0].number == 3


def test_resume_notices_another_eval_fn(tune, out):
    tune(EASY, out, eval_fn=always(1.0))
    with pytest.raises(InputError, match="--eval-fn was"):
        tune(EASY, out, eval_fn=lambda model: 2.0, resume=True)


def test_a_shuffling_loader_resumes_in_the_order_that_it_started_in(tune, out):
    x = FRAGILE.data()["x"]
    orders = [np.split(np.random.default_rng(seed).permutation(x), 8) for seed in (0, 1)]
    tune(FRAGILE, out, data=orders[0], on_trial=interrupt_after(2))
    resumed, whole = tune(FRAGILE, out, data=orders[1], resume=True), tune(FRAGILE, data=orders[0])
    assert resumed.details["certainty"] == whole.details["certainty"]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text.replace('"question"', "question", 1), "damaged"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 99'), "newer lpcore"),
        (lambda text: text.replace('"answer"', '"reply"', 1), "damaged"),
        (lambda text: text.replace('"question": "layout"', '"question": "lay out"'), "damaged"),
        (lambda text: text.replace('"choices"', '"options"'), "damaged"),
        (lambda text: text.replace('"settings"', '"options"', 1), "damaged"),
        (lambda text: text + "[]\n", "damaged"),
    ],
)
def test_an_unreadable_journal_is_explained(tune, out, interrupted, damage, words):
    (out / "journal.jsonl").write_text(damage((out / "journal.jsonl").read_text()))
    with pytest.raises(InputError, match=words):
        tune(FRAGILE, out, resume=True)
    assert tune(FRAGILE, out, overwrite=True).status == "met"


def test_a_finished_run_is_replaced_only_when_asked_and_only_by_a_complete_one(tune, out):
    tune(EASY, out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(InputError, match="finished run"):
        tune(FRAGILE, out)
    with pytest.raises(InputError, match="no samples"):
        tune(FRAGILE, out, overwrite=True, data=[])
    assert contents(out) == before
    tune(FRAGILE, out, overwrite=True, on_trial=interrupt_after(2))
    assert before.items() <= contents(out).items()
    result = tune(FRAGILE, out, resume=True)
    assert (result.folder, len(choices(result))) == (out, 4)
    assert contents(out).keys() == before.keys()


@pytest.mark.parametrize("steps", range(0, 14, 2))
def test_a_kill_while_one_run_replaces_another_is_mended(tune, out, monkeypatch, steps):
    tune(EASY, out)
    left = iter(range(steps))

    def dying(step):
        def stepped(*arguments):
            if (out / folder.READY).exists() and next(left, None) is None:
                raise SystemExit
            step(*arguments)

        return stepped

    with monkeypatch.context() as patch:
        for name in ("remove", "merge"):
            patch.setattr(ledger, name, dying(getattr(ledger, name)))
        with pytest.raises(SystemExit):
            tune(FRAGILE, out, overwrite=True)
    new = []
    result = tune(FRAGILE, out, resume=True, on_trial=new.append)
    assert (result.status, len(choices(result)), new) == ("met", 4, [])


def test_a_folder_of_the_users_own_is_not_emptied(tune, out):
    (out / "work").mkdir(parents=True)
    (out / "work" / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="is no run of lpcore's"):
        tune(EASY, out, overwrite=True)
    assert list(contents(out).values()) == [b"mine"]


def test_an_output_folder_that_cannot_be_made_is_one_clear_message(tune, tmp_path):
    (tmp_path / "file").touch()
    for out in (tmp_path / "file", tmp_path / "file" / "out", tmp_path / ("long" * 100)):
        with pytest.raises(InputError, match="cannot be written"):
            tune(EASY, out)


class TestApply:
    @pytest.fixture
    def tuned(self, tmp_path, out):
        np.savez(tmp_path / "data.npz", **FRAGILE.data())
        return tune_file(FRAGILE.save(tmp_path), data=tmp_path / "data.npz", out=out, max_loss="2%")

    def apply(self, tuned, toy, **settings):
        out = tuned.folder.with_name("applied")
        return lpcore.apply(tuned.folder, toy, plugins=[toy_plugin], out=out, **settings)

    def test_rebuilds_the_same_bytes(self, tuned):
        applied = self.apply(tuned, FRAGILE)
        assert applied.path.read_bytes() == tuned.path.read_bytes()
        assert (applied.details["trials"], applied.details["limits"]["loss"]) == (1, 0.02)

    def test_checks_the_goal_again_on_retrained_weights(self, tuned):
        retrained = evolve(FRAGILE, fragile=(2,), seed=1)
        assert self.apply(tuned, retrained).status == "not_met"
        assert self.apply(tuned, retrained, max_loss_abs=0.2, overwrite=True).status == "met"

    def test_refuses_another_architecture(self, tuned):
        with pytest.raises(InputError, match=r"another model.*site3"):
            self.apply(tuned, EASY)
        assert self.apply(tuned, FRAGILE).status == "met"

    def test_does_not_swap_a_metric_that_could_not_be_stored(self, tmp_path, out):
        np.savez(tmp_path / "data.npz", **EASY.data(labels=True))
        tuned = tune_file(
            EASY, data=tmp_path / "data.npz", out=out, metric=lambda scores, _: scores[:, 0] * 0 + 1
        )
        with pytest.raises(InputError, match="Python object as --metric"):
            self.apply(tuned, EASY)
        assert self.apply(tuned, EASY, metric="fidelity").status == "met"

    @pytest.mark.parametrize(
        "text", ["", "[]", '{"format_version": 1}', '{"format_version": 1, "stages": [3]}']
    )
    def test_refuses_what_is_no_recipe(self, tuned, text):
        (tuned.folder / "recipe.json").write_text(text)
        with pytest.raises(InputError, match=r"recipe\.json"):
            self.apply(tuned, FRAGILE)
