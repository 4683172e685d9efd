"""The manual on PyTorch modules."""

import runpy

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

import lpcore
from tests import manual

NET = """
from torch import eye, linalg, manual_seed, nn

def make():
    manual_seed(0)
    net = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4, bias=False))
    net[4].weight.data = linalg.pinv(net[:4](8 * eye(4, 16)).detach()).T.contiguous()  # each class's centre
    return net

build = make
"""
LABELS = np.arange(32) % 4
X = np.random.default_rng(0).normal(8 * np.eye(4, 16)[LABELS], 0.2).astype(np.float32)


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NET)
    save_file((module := runpy.run_path("net.py")["make"]()).state_dict(), "net.safetensors")
    np.savez("eval.npz", x=X, labels=LABELS)
    return module


@manual.commands_for("pytorch")
def test_commands(command, module, tmp_path):
    manual.run_command(command, tmp_path)


def test_the_tutorial(module):
    manual.follow_tutorial("torch")


def test_the_code(module):
    loader = [(torch.from_numpy(X), torch.from_numpy(LABELS))]
    names = {"lpcore": lpcore, "torch": torch, "loader": loader, "test_loader": loader}
    tuning, training = manual.code("pytorch.md")
    assert manual.run_code([tuning], module=module, **names)["result"].details["backend"] == "torch"
    trained = manual.run_code([training], module=module, **names)
    assert (trained["result"].folder / "trained").exists()
    names |= {"images": X, "labels": LABELS, "one_epoch": trained["train_fn"]}
    assert manual.run_code(manual.code("pruning.md"), model=module, **names)["result"].status == "met"


def test_the_guide_to_images(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    config = transformers.ResNetConfig(hidden_sizes=[64, 128], depths=[1, 1], id2label={0: "cat", 1: "dog"})
    model = transformers.ResNetForImageClassification(config)
    model.classifier[1].bias.data = torch.tensor([-9.0, 9.0])
    model.save_pretrained(local := "microsoft/resnet-50")  # a local folder goes before a hub name
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(local)
    (tmp_path / "photos").mkdir()
    for name in ["photo.jpg", *(f"photos/{index}.jpg" for index in range(16))]:
        Image.fromarray(torch.randint(256, (40, 48, 3), dtype=torch.uint8).numpy()).save(name)
    manual.follow_guide("images.md")
    assert capsys.readouterr().out == "dog\n"
