"""Uploaded .keras and .tflite files, through the web application."""

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.server.support import QUICK, Server, npz, ort
from tests.tensorflow.support import IMAGE, convnet, error, normal, only

pytestmark = pytest.mark.slow
IMAGES = normal(16, *IMAGE[1:])


@pytest.fixture
def server(tmp_path):
    yield (server := Server(tmp_path / "workspace"))
    server.stop()


def test_a_keras_upload_is_pruned_and_the_result_converted(server, tmp_path):
    (original := convnet()).save(tmp_path / "net.keras")
    model = server.upload("net.keras", (tmp_path / "net.keras").read_bytes())
    data = {"data": server.upload("eval.npz", npz(x=IMAGES)), "threads": 1}
    settings = data | {"ratio": "20%", "objective": "size", "max_trials": 1}
    job, pruned = server.make(model, settings, tmp_path, command="prune")
    slim = keras.saving.load_model(next(pruned.glob("*.keras")) if pruned.is_dir() else pruned)
    assert slim.count_params() < 0.9 * original.count_params()

    _, converted = server.make(job["output"], data, tmp_path, command="convert")
    assert converted.name == "net-prune-20-size-convert.onnx"
    assert error(np.array(slim(IMAGES)), ort.InferenceSession(converted).run(None, {"x": IMAGES})[0]) < 1e-3


def test_a_tflite_upload_is_tuned(server, convnet_file, tmp_path):
    model = server.upload("net.tflite", convnet_file.read_bytes())
    _, tuned = server.make(model, QUICK | {"data": server.upload("eval.npz", npz(x=IMAGES))}, tmp_path)
    assert (tuned.name, tuned.stat().st_size < convnet_file.stat().st_size) == (
        "net-tune-size-arm64.tflite",
        True,
    )
    before, after = (
        only(Interpreter(str(path)).get_signature_runner()(x=IMAGES)) for path in (convnet_file, tuned)
    )
    assert 0 < error(before, after) < 0.25
