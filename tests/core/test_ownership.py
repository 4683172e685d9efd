"""A run deletes only what it wrote, and a recipe neither runs code nor gives paths away."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import lpcore
from lpcore import InputError
from lpcore.output import ledger
from lpcore.testing import toy as toy_plugin
from tests.core.support import EASY, FRAGILE, HOPELESS, contents, tune_file


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("has_ledger", [True, False])
@pytest.mark.parametrize("name", ["trained/epoch.ckpt", "stages/a/notes", "frontier/map.png", "closest/x"])
def test_folders_that_the_user_adds_under_reserved_names_survive(tune, tmp_path, name, has_ledger):
    out = tune(out=tmp_path / "out").folder
    if not has_ledger:  # as format version 1 left it
        (out / ledger.LEDGER).unlink()
    own = put(out / name)
    with pytest.raises(InputError, match="no run of lpcore's"):
        tune(out=out, overwrite=True)
    assert own.read_text() == "mine"


def test_a_file_that_the_user_puts_inside_a_folder_of_lpcores_survives(tune, tmp_path):
    own = put(tune(HOPELESS, out=tmp_path / "out").folder / "closest/notes.txt")
    assert tune(out=tmp_path / "out", overwrite=True).status == "met"
    assert [path.name for path in own.parent.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("flag", ["overwrite", "resume"])
@pytest.mark.parametrize("name", ["journal.jsonl", "result.json"])
def test_a_strangers_record_is_not_taken_for_a_run(tune, tmp_path, name, flag):
    put(tmp_path / "out" / name, '{"day": 1, "status": "happy"}\n')
    put(tmp_path / "out/work/thesis.txt")
    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match="no run of lpcore's"):
        tune(out=tmp_path / "out", **{flag: True})
    assert contents(tmp_path / "out") == before


def test_a_kill_during_the_clean_up_keeps_the_result(tune, tmp_path, monkeypatch):
    remove = shutil.rmtree

    def dying(path, **options):
        if (tmp_path / "out/result.json").exists() and (models := list(Path(path).rglob("*.toy"))):
            for model in models:
                model.unlink()
            raise SystemExit
        remove(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", dying)
        with pytest.raises(SystemExit):
            tune(FRAGILE, out=tmp_path / "out")
    model = (tmp_path / "out/model.toy").read_bytes()
    assert tune(FRAGILE, out=tmp_path / "out", resume=True).path.read_bytes() == model


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Within a home folder, and the working folder."""
    monkeypatch.setenv("HOME", str(tmp_path / "someone"))
    (folder := tmp_path / "someone/project").mkdir(parents=True)
    monkeypatch.chdir(folder)
    EASY.save(folder)
    np.savez("data.npz", **EASY.data())
    put(folder / "post.py", "open('ran', 'w')\ndef same(scores):\n    return scores\n")
    return folder


def apply(**settings):
    return lpcore.apply("out", "model.toy", plugins=[toy_plugin], out="applied", **settings)


@pytest.mark.parametrize("setting", ["postprocess", "metric", "eval_fn", "data", "calib"])
def test_apply_runs_no_code_that_only_the_recipe_names(project, setting):
    tune_file("model.toy", data="data.npz", out="out")
    recipe = json.loads(Path("out/recipe.json").read_text())
    del recipe["settings"]["metric"]
    recipe["settings"][setting] = "../post.py:same"
    put(Path("out/recipe.json"), json.dumps(recipe))
    with pytest.raises(
        InputError, match=f"If you trust it, add --{setting.replace('_', '-')} .*post.py:same"
    ):
        apply()
    assert not Path("ran").exists()


def test_apply_runs_the_code_that_the_user_names_too(project):
    tune_file("model.toy", data="data.npz", out="out", postprocess="post.py:same")
    assert apply(postprocess="post.py:same").status == "met"


@pytest.mark.parametrize("spelling", [Path, lambda name: Path(name).absolute()], ids=["relative", "absolute"])
def test_a_folder_holds_no_home_path_and_moves_with_its_project(project, monkeypatch, spelling):
    np.savez(project.parent / "calib.npz", **EASY.data(seed=1))
    paths = {"data": spelling("data.npz"), "calib": spelling("../calib.npz"), "out": spelling("out")}
    model = tune_file(spelling("model.toy"), **paths).path.read_bytes()
    assert not [name for name, content in contents(project / "out").items() if b"someone" in content]
    monkeypatch.chdir(project.rename(project.parent.with_name("moved")))
    assert apply().path.read_bytes() == model
