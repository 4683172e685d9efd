import functools

import pytest

from tests.pace import time_briefly

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # tests run side by side, and threads that wait for a busy core are slow


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    time_briefly(monkeypatch)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Given a kind, a folder with its weights in `model`, their export in `onnx`, and its data."""
    from tests.generation import models

    return functools.cache(lambda kind: models.export(kind, models.save(kind, tmp_path_factory.mktemp(kind))))
