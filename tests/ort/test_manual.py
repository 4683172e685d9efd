"""The manual on ONNX models."""

import re

import numpy as np
import onnx
import pytest
from PIL import Image

import lpcore
from lpcore.testing import Toy
from tests import manual

RNG = np.random.default_rng(0)
LABELS = np.arange(24) % 2
IMAGES = RNG.normal(2 * LABELS[:, None, None, None] - 1, 0.3, (24, 3, 16, 16)).astype(np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the files that the manual names."""
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[N, 3, 16, 16] x) => (float[N, 2] y) {
            ["/conv1/Conv"] a = Conv(x, u)  b = Relu(a)  ["/layer1/Conv"] c = Conv(b, v)
            d = GlobalAveragePool(c)  e = Flatten(d)  y = Gemm(e, w)
        }
    """)
    u, v = (np.random.default_rng(1).standard_normal(s, np.float32) for s in ((16, 3, 3, 3), (32, 16, 3, 3)))
    features = np.maximum(np.outer([-1, 1], u.sum((1, 2, 3))), 0) @ v.sum((2, 3)).T  # of dark and of bright
    for name, weights in {"u": u, "v": v, "w": np.linalg.pinv(features).astype(np.float32)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, "model.onnx")
    np.savez("eval.npz", x=IMAGES, labels=LABELS)
    np.savez("sample.npz", x=IMAGES[:1])
    for index, label in enumerate(LABELS):
        (place := tmp_path / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((IMAGES[index].T * 40 + 120).astype(np.uint8)).save(place / f"{index}.png")
    return tmp_path


@pytest.mark.slow
@manual.commands_for("ort")
def test_commands(command, folder):
    manual.run_command(command.replace("--workers 8", "--workers 2"), folder)


@pytest.mark.slow
def test_the_tutorial(folder):
    manual.follow_tutorial("onnx")
    for command in manual.commands("tutorial.md"):
        manual.run_command(command, folder)
    assert (folder / "comparison.html").exists()


@pytest.mark.slow
def test_the_reports_commands(folder):
    for name in ("A", "B", "DIR"):
        Toy().tune(folder / name, max_trials=1)
    for command in manual.commands("report.md")[:3]:
        manual.run_command(command, folder)
    assert {"a.html", "comparison.html"} <= {path.name for path in folder.iterdir()}


@pytest.mark.slow
def test_the_python_apis_code(folder):
    result = manual.run_code(manual.code("api.md"), inputs=IMAGES, labels=LABELS)["result"]
    assert result.details["metric"] == "top1"


def test_the_config_file_and_the_metric_function(folder):
    (settings,), (sites,) = (
        manual.code(page, language="yaml") for page in ("reference.md", "quantization.md")
    )
    (folder / "conf.yaml").write_text(settings + sites)
    (folder / "mine.py").write_text(*manual.code("metrics.md"))
    result = lpcore.tune("model.onnx", config="conf.yaml", metric="mine.py:within_one", max_trials=1)
    assert result.details["baseline"]["metric"] == 1  # of two classes, each is within one of the other
    assert result.details["limits"]["loss"] == 0.005


def test_the_roundings_comments_are_what_it_prints():
    (block,) = manual.code("rounding.md")
    names = manual.run_code([block])
    for call, stated in re.findall(r"^(requantize.*?)  # (.*)", block, re.MULTILINE):
        assert str(eval(call, names).tolist()) == stated
