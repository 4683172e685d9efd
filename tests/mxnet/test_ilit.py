"""iLiT's files and scripts, on MXNet."""

import json

import mxnet as mx
import numpy as np
import pytest

from lpcore_compat import ilit
from lpcore_compat.data.transforms import pipeline
from tests.compat import support

IMAGES, LABELS = support.digits()
INPUTS = (IMAGES.transpose(0, 3, 1, 2) / 255).astype(np.float32)


def batches(part=slice(190)):
    """Whose last one is padded."""
    return mx.io.NDArrayIter(INPUTS[part], LABELS[part], 50)


def accuracy(checkpoint):
    module = mx.mod.Module(checkpoint[0], label_names=None)
    module.bind(batches().provide_data, for_training=False)
    module.set_params(*checkpoint[1:], allow_missing=True)
    return float(np.mean(module.predict(batches()).asnumpy().argmax(1) == LABELS[:190]))


@pytest.fixture(scope="module")
def checkpoint():
    mx.random.seed(0)
    x = mx.sym.var("data")
    for name, filters in (("conv1", 16), ("conv2", 64)):
        x = mx.sym.Activation(
            mx.sym.Convolution(x, kernel=(3, 3), num_filter=filters, name=name), act_type="relu"
        )
    module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=10), name="softmax"))
    fitting = {
        "optimizer": "adam",
        "optimizer_params": {"learning_rate": 5e-3},
        "initializer": mx.init.Xavier(),
    }
    module.fit(batches(slice(200, None)), num_epoch=3, **fitting)
    return module.symbol, *module.get_params()


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_public_file_tunes_a_model_from_the_command_line(assets, checkpoint, tmp_path):
    mx.model.save_checkpoint("net", 0, *checkpoint)
    np.savez("digits.npz", data=INPUTS[:190], labels=LABELS[:190])
    sample = assets / "configs/ilit-1.0/mxnet-image_recognition-cnn.yaml"
    support.command("tune", "net-symbol.json", "--config", sample, "--data", "digits.npz", "--threads", 1)
    details = json.loads((tmp_path / "lpcore-out/result.json").read_text())
    assert details["baseline"]["metric"] == pytest.approx(accuracy(checkpoint), abs=0.02)  # some calibrate
    assert accuracy(checkpoint) > 0.85
    assert details["best"]["metric"] >= 0.99 * details["baseline"]["metric"]
    assert details["coverage"]["integer_operators"]


def test_a_script_gets_back_the_kind_of_model_that_it_gave(checkpoint, tmp_path):
    text = """model: {name: digits, framework: mxnet}
evaluation: {accuracy: {metric: {topk: 1}}}
tuning: {objective: modelsize, accuracy_criterion: {relative: 5%}}"""
    tuner, loader = ilit.Tuner(conf := support.written(tmp_path, text)), batches()
    quantized = tuner.tune(checkpoint, loader, eval_func=accuracy)
    assert "quantize" in quantized[0].tojson()
    assert accuracy(quantized) == tuner.result.details["best"]["metric"]
    for model in (checkpoint, quantized):
        assert ilit.Benchmark(conf)(model, loader)["accuracy"][:2] == (accuracy(model), 50)


@pytest.mark.parametrize("resize", [{"size": 20}, {"size": 21, "keep_ratio": True}, {"size": (30, 20)}])
def test_the_transforms_give_what_gluon_does(resize):
    theirs, image = mx.gluon.data.vision.transforms, support.noise(37, 50)
    expected = theirs.ToTensor()(theirs.CenterCrop((16, 12))(theirs.Resize(**resize)(mx.nd.array(image))))
    found = pipeline([{"Resize": resize}, {"CenterCrop": (16, 12)}, "ToTensor"], "mxnet", 0)(image, 0)
    np.testing.assert_allclose(found, expected.asnumpy(), atol=1.01 / 255)
