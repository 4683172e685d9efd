import os

import pytest

from tests.pace import time_briefly

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
pytest.importorskip("ai_edge_litert")
tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    time_briefly(monkeypatch)


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def convnet_file(tmp_path_factory):
    """The float .tflite file of `support.convnet`."""
    from tests.tensorflow.support import convnet, save_keras

    return save_keras(convnet(), tmp_path_factory.mktemp("convnet") / "model.tflite")
