"""Float64, computed weights and other builds of PyTorch: each works, or is refused for its real cause."""

import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import lpcore
import lpcore_torch
from lpcore_torch.reparametrized import bake
from lpcore_torch.support import engine_for
from tests import pruning_support as pruning
from tests.pytorch.support import IMAGES, Residual, error, mlp, normal, operators, python, saved, tune

(TORCH,) = lpcore_torch.lpcore_adaptors()
ROWS = normal(32, 64)
DOUBLES = torch.tensor(ROWS).double()


class Double(nn.Module):
    """It holds and makes float64 tensors that are no parameters."""

    def __init__(self, offset=0.0):
        super().__init__()
        self.net, self.offset = mlp().double(), offset
        self.mix = torch.eye(64, dtype=torch.float64).flip(0)

    def forward(self, x):
        scores = self.net(((x + self.offset) - self.offset) @ self.mix + torch.zeros(64, dtype=torch.float64))
        return {"scores": scores, "count": torch.ones_like(scores, dtype=torch.int64)}


def test_a_float64_module_keeps_its_interface(tmp_path):
    result = tune(model := Double(), ROWS, tmp_path, approach="dynamic")
    found = saved(result)(DOUBLES)
    assert (found["scores"].dtype, found["count"].dtype) == (torch.float64, torch.int64)
    assert result.model.inputs[0].dtype == "float64"
    assert operators(saved(result))["quantized::linear_dynamic"] >= 2
    assert 0 < error(found["scores"], model(DOUBLES)["scores"]) < 0.05


def test_a_float64_module_keeps_its_interface_in_onnx(tmp_path):
    onnxruntime, model = pytest.importorskip("onnxruntime"), Residual().eval().double()
    lpcore.convert(model, data=IMAGES, out=tmp_path / "net.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"image": IMAGES.astype(float)})
    assert found.dtype == np.float64
    assert error(found, model(torch.tensor(IMAGES).double())) < 1e-5


def test_a_float64_module_is_pruned(tmp_path):
    _, slim, masked = pruning.slim_and_masked(TORCH, mlp().double(), DOUBLES.numpy(), tmp_path)
    assert slim.dtype == np.float64
    assert pruning.error(slim, masked) < 1e-5


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


WAYS = {
    "parametrize": lambda layer: parametrize.register_parametrization(layer, "weight", Doubled()),
    "a bias": lambda layer: parametrize.register_parametrization(layer, "bias", Doubled()),
    "weight_norm": parametrizations.weight_norm,
    "spectral_norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "old weight_norm": nn.utils.weight_norm,
    "old spectral_norm": nn.utils.spectral_norm,
    "mask": lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
    "masked weight_norm": lambda layer: prune.l1_unstructured(nn.utils.weight_norm(layer), "weight_v", 0.3),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("way", WAYS)
def test_a_computed_weight_is_pruned_and_the_users_module_keeps_it(tmp_path, way):
    model = mlp().eval()
    for layer in (model[0], model[2]):
        WAYS[way](layer)
    expected = model(torch.tensor(ROWS)).detach()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    space, feed = pruning.open_space(TORCH, model, ROWS, tmp_path / "work", repair="none")
    assert error(pruning.first(space.preview(space.layout.mildest).run(feed)), expected) < 1e-6
    slim = torch.jit.load(space.build(pruning.halved(space), tmp_path / "built"))
    assert 0 < error(slim(torch.tensor(ROWS)), expected) < 1
    assert space.describe(pruning.halved(space))["macs_removed"] == 0.5
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert torch.equal(model(torch.tensor(ROWS)), expected)


@pytest.mark.parametrize("way", ["parametrize", "mask"])
def test_baking_a_weight_spares_the_layer_that_shares_it(way):
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64))
    model[1].weight = model[0].weight
    WAYS[way](model[0])
    expected = model(torch.tensor(ROWS))
    bake(model)
    assert torch.equal(model(torch.tensor(ROWS)), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Double(offset=1e7), "it needs float64"),
        (lambda: torch.jit.freeze(torch.jit.script(mlp().double().eval())), "weights are float64"),
        (lambda: torch.ao.quantization.quantize_dynamic(mlp()), "quantized already: 2 of"),
        (lambda: nn.LayerNorm(64), "has no convolution"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, make, words):
    with pytest.raises(lpcore.InputError, match=words):
        tune(make(), ROWS, tmp_path)


def test_an_optimized_module_is_refused_as_such(tmp_path):
    module = torch.jit.optimize_for_inference(torch.jit.script(nn.Conv2d(3, 8, 3).eval()))
    with pytest.raises(lpcore.InputError, match="optimized already"):
        tune(module, IMAGES, tmp_path)


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "is empty"), (b"version https://git-lfs.github.com/spec/v1", "LFS"), (b"<html>", "neither an")],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, words):
    (tmp_path / "net.pt").write_bytes(content)
    with pytest.raises(lpcore.InputError, match=words):
        tune(tmp_path / "net.pt", ROWS, tmp_path / "out")


def test_a_python_without_torchscript_is_refused(monkeypatch):
    model = TORCH.create().load(mlp(), lpcore.Runtime(1)).bound([lpcore.Batch({"input": ROWS})])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 14, 0))
        with pytest.raises(lpcore.InputError, match=r"needs TorchScript.*Python 3\.14.*--via onnx"):
            model.routes(None)
        assert list(model.routes("onnx")) == ["torch.export"]


@pytest.mark.slow
def test_onnx_serves_where_torchscript_is_off(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTORCH_JIT", "0")
    (tmp_path / "net.py").write_text("import torch\n\ndef make():\n    return torch.nn.Linear(64, 64)\n")
    np.save(tmp_path / "x.npy", ROWS)
    command = ("-m", "lpcore", "tune", "net.py:make", "--data", "x.npy", "--objective", "size")
    refused = python(*command, cwd=tmp_path)
    assert (refused.returncode, "PYTORCH_JIT=0 switches it off" in refused.stderr) == (2, True)
    done = python(*command, "--via", "onnx", "--metric", "fidelity", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_an_engine_is_chosen_only_where_none_is_set():
    assert engine_for("none", ["qnnpack", "none"]) == "qnnpack"
    assert engine_for("onednn", ["qnnpack", "onednn", "x86"]) == "onednn"
    assert engine_for("none", ["none"]) == "none"


@pytest.mark.parametrize("approach", ["static", "dynamic"])
def test_the_engine_of_apple_silicon_runs_the_result(tmp_path, approach):
    model, before = Residual().eval(), torch.backends.quantized.engine
    torch.backends.quantized.engine = "qnnpack"
    try:
        found = saved(tune(model, IMAGES, tmp_path, approach=approach))(torch.tensor(IMAGES))
    finally:
        torch.backends.quantized.engine = before
    assert 0 < error(found, model(torch.tensor(IMAGES))) < 0.05
