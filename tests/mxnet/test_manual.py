"""The manual on MXNet's models."""

import mxnet as mx
import numpy as np
import pytest

from tests import manual

X = np.random.default_rng(0).standard_normal((8, 3, 224, 224), np.float32)


@pytest.fixture
def block(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    block, nn = mx.gluon.nn.HybridSequential(), mx.gluon.nn
    block.add(nn.Conv2D(16, 8, 8), nn.Activation("relu"), nn.GlobalAvgPool2D(), nn.Dense(4))
    block.initialize()
    block.hybridize()
    block(mx.nd.array(X))
    block.export("resnet")
    np.savez("eval.npz", data=X)
    return block


@manual.commands_for("mxnet")
def test_commands(command, block, tmp_path):
    manual.run_command(command, tmp_path)


def test_the_tutorial(block):
    manual.follow_tutorial("mxnet")


def test_the_code(block):
    tuning, loading = manual.code("mxnet.md")
    result = manual.run_code([tuning], block=block, batches=[X])["result"]
    for file in result.folder.glob("closest/*"):  # where timing showed no gain
        file.rename(result.folder / file.name)
    found = manual.run_code([loading])["block"](mx.nd.array(X)).asnumpy()
    np.testing.assert_allclose(found, block(mx.nd.array(X)).asnumpy(), atol=0.01)
