"""What each format version stored must open, and resume, for ever. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import lpcore
from lpcore.report import write_page

VERSIONS = sorted(Path(__file__).parent.glob("version-*"))
SETTINGS = {"data": "data.npz", "objective": "size", "threads": 1, "batch_size": 8}


@pytest.fixture(autouse=True, params=VERSIONS, ids=lambda path: path.name)
def _copied(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "moved"))


def stored(name):
    return json.loads(Path(name).read_text())


def evaluations(run):
    entries = map(json.loads, Path(run, "journal.jsonl").read_text().splitlines())
    return [json.dumps(entry["arguments"]["recipe"]) for entry in entries if entry.get("question") == "score"]


def test_the_model_loads():
    x = dict(np.load("data.npz"))
    (expected,) = onnxruntime.InferenceSession("finished/model.onnx").run(None, x)
    np.testing.assert_allclose(lpcore.load("finished").run(x)["y"], expected, atol=1e-4)


@pytest.mark.parametrize("run", ["finished", "interrupted", "runtime"])
def test_its_report_is_written_again(run):
    assert "9.4 kB" in write_page([Path(run)], Path("page.html")).read_text("utf-8")


@pytest.mark.parametrize("run", ["finished", "interrupted"])
def test_it_resumes_without_repeating_an_evaluation(run):
    before = evaluations(run)
    assert lpcore.tune("net.onnx", out=run, resume=True, **SETTINGS).status == "met"
    assert before
    assert [evaluations(run).count(recipe) for recipe in before] == [1] * len(before)


def test_its_recipe_applies():
    result = lpcore.apply("finished", "net.onnx", data="data.npz", out="applied")
    assert stored("applied/recipe.json")["stages"] == stored("finished/recipe.json")["stages"]
    assert result.details["best"]["loss"] == pytest.approx(
        stored("finished/result.json")["best"]["loss"], rel=0.2
    )


def test_its_runtime_settings_apply_and_load():
    result = lpcore.apply("runtime", "net.onnx", data="data.npz", out="applied")
    assert result.details["runtime"]["changed"] == {"optimization": "basic"}
    Path("runtime/result.json").write_text(
        json.dumps(stored("runtime/result.json") | {"model": "closest/model.onnx"})
    )
    assert (
        lpcore.load("runtime").native.get_session_options().graph_optimization_level.name
        == "ORT_ENABLE_BASIC"
    )
