"""The manual on TensorFlow's models."""

import json

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests import manual
from tests.tensorflow.support import save_keras

X = np.random.default_rng(0).standard_normal((32, 16), np.float32)
TRAIN = """
import numpy as np

def epoch(model):
    model.compile("sgd", "mse")
    model.fit(np.zeros((4, 16)), np.zeros((4, 4)), verbose=0)
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = keras.Input((16,), name="input")
    model = keras.Model(x, keras.layers.Dense(4, name="predict")(keras.layers.Dense(32, "relu")(x)))
    for name in ("model.keras", "net.keras", "model.h5"):
        model.save(name)
    np.savez("eval.npz", input=X, labels=np.argmax(model(X), 1))
    (tmp_path / "train.py").write_text(TRAIN)
    return model


@manual.commands_for("tensorflow")
def test_commands(command, model, tmp_path):
    manual.run_command(command, tmp_path)


def test_the_tutorial(model):
    manual.follow_tutorial("keras")


def test_moving_from_olive(model, tmp_path):
    settings = {"model_path": "model.keras", "onnx_model_path": "converted.onnx"}
    (tmp_path / "conversion.json").write_text(json.dumps(settings))
    manual.run_command(manual.commands("migration.md")[-1], tmp_path)
    assert (tmp_path / "converted.onnx").exists()


def test_moving_from_ilit(model, tmp_path):
    calls, function = manual.code("migration.md")
    loader = [(X, np.argmax(model(X), 1))]
    evaluate = manual.run_code([function], loader=loader)["eval_func"]
    assert evaluate(Interpreter(str(save_keras(model, tmp_path / "float.tflite")))) == 1
    (tmp_path / "conf.yaml").write_text(
        "model: {name: net, framework: tensorflow}\ntuning: {objective: modelsize, accuracy_criterion: {relative: 0.2}}"
    )
    names = manual.run_code([calls], model=model, calibration_loader=loader, evaluate=evaluate)
    assert evaluate(names["q_model"]) >= 0.8
