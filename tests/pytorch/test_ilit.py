"""iLiT's and OLive's files and scripts, on PyTorch."""

import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from lpcore import InputError
from lpcore_compat import ilit, olive
from tests.compat import support

IMAGES, LABELS = support.digits()
INPUTS = torch.tensor((IMAGES / 255 - support.MEAN) / support.STD).float().permute(0, 3, 1, 2).contiguous()
SAMPLES = list(zip(INPUTS, LABELS.tolist(), strict=True))
MODEL = """model: {name: digits, framework: pytorch}
tuning: {objective: modelsize, accuracy_criterion: {relative: 5%}}
"""


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU()), nn.Conv2d(16, 64, 3)
        self.pool1, self.head = nn.MaxPool2d(2), nn.Linear(256, 10)

    def forward(self, image):
        return self.head(self.pool1(self.conv2(self.conv1(image)).relu()).flatten(1))


def train(model, steps=4, rate=1e-3):
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for picks in torch.randint(200, len(INPUTS), (steps, 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(INPUTS[picks]), torch.tensor(LABELS)[picks]).backward()
        optimizer.step()


def accuracy(model):
    model.eval()
    with torch.no_grad():
        return float(np.mean(model(INPUTS[:200]).argmax(1).numpy() == LABELS[:200]))


def choices(result):
    return json.loads((result.folder / "recipe.json").read_text())["stages"][-1]["choices"]


@pytest.fixture(scope="module")
def net():
    torch.manual_seed(0)
    train(model := Net(), 100, 5e-3)
    return model.eval()


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LPCORE_CACHE", str(tmp_path / "cache"))


def test_a_public_file_with_other_paths_tunes_a_model(assets, net, tmp_path):
    folder = support.write_folder(tmp_path / "digits", map(support.framed, IMAGES[:60]), LABELS[:60])
    sample = assets / "configs/ilit-1.0/pytorch-image_recognition-imagenet-cpu-ptq-conf.yaml"
    quantizer = ilit.Quantization(support.with_paths(sample, tmp_path, calibration=folder, evaluation=folder))
    assert quantizer(nn.Sequential(nn.AvgPool2d(28), net))(torch.zeros(2, 3, 224, 224)).shape == (2, 10)
    details = quantizer.result.details
    assert details["objective"] == "size"
    assert details["baseline"]["metric"] == np.mean(net(INPUTS[:60]).argmax(1).numpy() == LABELS[:60]) > 0.9
    assert details["best"]["metric"] >= 0.99 * details["baseline"]["metric"]
    assert details["coverage"]["integer_operators"]


def test_a_script_trains_with_quantization_and_benchmarks(net, tmp_path):
    text = """quantization:
  approach: quant_aware_training
  op_wise: {conv1: {weight: {dtype: [fp32]}}, pool1: {activation: {dtype: [uint8]}}}
evaluation: {accuracy: {metric: {topk: 1}}}"""
    quantizer = ilit.Quantization(conf := support.written(tmp_path, MODEL + text))
    loader = quantizer.dataloader(SAMPLES[:200], batch_size=50)
    assert isinstance(next(iter(loader))[0], torch.Tensor)
    with pytest.raises(InputError, match="needs q_func"):
        quantizer(net, loader)
    quantized = quantizer(net, loader, train, eval_func=accuracy)
    assert choices(quantizer.result) == {"conv2": "static", "head": "dynamic"}
    assert (quantizer.result.folder / "trained").is_dir()
    assert accuracy(quantized) == quantizer.result.details["best"]["metric"]
    for model in (net, quantized):
        assert ilit.Benchmark(conf)(model, loader)["accuracy"][:2] == (accuracy(model), 50)


def test_a_script_prunes_on_the_schedule_of_its_file(net, tmp_path):
    text = "pruning: {end_epoch: 2, frequency: 1, magnitude: {one: {weights: [conv2.weight], target_sparsity: 0.4}}}"
    prune, seen = ilit.Pruning(support.written(tmp_path, MODEL + text)), []

    def q_func(model):
        for epoch in range(3):
            prune.on_epoch_begin(epoch)
            prune.on_batch_begin(0)
            train(model)
            prune.on_batch_end()
            prune.on_epoch_end()
            seen.append([float((layer.weight == 0).float().mean()) for layer in (model.conv2, model.head)])

    pruned = prune(net, q_func=q_func, eval_dataloader=prune.dataloader(SAMPLES[:200], 50))
    np.testing.assert_allclose(seen, [[0, 0], [0.2, 0], [0.4, 0]], atol=0.01)
    assert accuracy(pruned) == pytest.approx(
        prune.result.details["best"]["metric"], abs=0.03
    )  # some calibrate
    assert accuracy(pruned) > 0.85


def test_olive_converts_under_the_names_that_it_is_given(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    source = """import torch
class Pair(torch.nn.Bilinear):
    def forward(self, a, b):
        return a @ self.weight[0] + b
"""
    (tmp_path / "code" / "olive_pair.py").write_text(source)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path / "code")
        torch.save(model := __import__("olive_pair").Pair(3, 2, 1), "pair.pkl")
        del sys.modules["olive_pair"]
    np.savez("sample.npz", **(sample := {"offset": np.ones((4, 2), "f"), "ids": np.ones((4, 3), "f")}))
    config = olive.ConversionConfig(
        model_path="pair.pkl",
        model_root_path="code",
        inputs_schema=[
            {"name": "ids", "shape": [-1, 3]},
            {"name": "offset", "shape": [-1, 2], "dataType": "float"},
        ],
        outputs_schema=[{"name": "sum"}],
        sample_input_data_path="sample.npz",
    )
    with pytest.raises(InputError, match="allow-pickle"):
        olive.convert(config)
    olive.convert(config, allow_pickle=True)
    (found,) = onnxruntime.InferenceSession("res.onnx").run(
        ["sum"], {name: a[:3] for name, a in sample.items()}
    )
    np.testing.assert_allclose(found, model(torch.ones(3, 3), torch.ones(3, 2)).detach(), atol=1e-6)
