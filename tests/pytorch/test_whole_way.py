"""From a PyTorch module through conversion and quantization to runtime settings, in one call."""

import json

import pytest
import torch

import lpcore
from tests.ort.stated import Stated, facts, hurry
from tests.pytorch.support import error, mlp, normal


@pytest.mark.slow
def test_a_module_is_converted_quantized_and_given_settings(tmp_path, monkeypatch):
    hurry(monkeypatch)
    module, x, stated = mlp().eval(), normal(24, 64), Stated(int8=(True, 0.5), intra_threads=(1, 0.8))
    result = lpcore.runtime(
        module, data=x, metric="fidelity", quantize=True, out=tmp_path / "out", **stated.settings()
    )
    assert (result.status, facts(result.path)["int8"], facts(result.path)["intra_threads"]) == (
        "met",
        True,
        1,
    )
    stages = json.loads((result.folder / "recipe.json").read_text())["stages"]
    assert [stage.get("space", stage["kind"]) for stage in stages] == ["convert", "quantization", "runtime"]
    loaded = lpcore.load(result.folder)
    (found,) = loaded.run({loaded.inputs[0].name: x}).values()
    assert error(found, module(torch.from_numpy(x))) < 0.05

    again = lpcore.apply(result.folder, module, data=x, out=tmp_path / "again", plugins=[stated])
    assert (again.path.read_bytes(), facts(again.path)) == (result.path.read_bytes(), facts(result.path))


@pytest.mark.slow
def test_a_pruned_module_is_quantized_by_every_backend_against_one_original(tmp_path, monkeypatch):
    hurry(monkeypatch)
    module, x = mlp().eval(), normal(64, 64)
    goal = {"data": x, "metric": "fidelity", "objective": "size", "max_loss": 0.5, "threads": 1}
    result = lpcore.prune(
        module, quantize=True, backend="auto", keep_routes=True, max_trials=2, out=tmp_path / "out", **goal
    )
    routes = {route.backend: route for route in result.outcome.routes}
    assert {name: route.via for name, route in routes.items()} == {
        "torch": None,
        "onnxruntime": "onnx",
        "openvino": "onnx",
    }
    assert (result.status, result.outcome.baseline_backend) == ("met", "torch")

    model = result.folder / (routes["openvino"].model or result.outcome.model)
    again = lpcore.apply(model.parent, module, data=x, out=tmp_path / "again")
    assert (again.outcome.baseline_backend, again.path.read_bytes()) == ("torch", model.read_bytes())
