"""What TensorFlow's own converter gets wrong."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lpcore
from lpcore import InputError
from tests.tensorflow.support import (
    IMAGE,
    InProcess,
    Quantizer,
    error,
    feeds,
    function,
    layers,
    load,
    nodes,
    normal,
    only,
)


@pytest.mark.parametrize(
    "settings", [{"approach": "weight-only"}, {"target": "integer-only"}, {"via": "onnx"}]
)
def test_inputs_and_heads_are_bound_by_name(settings):
    if "via" in settings:
        pytest.importorskip("tf2onnx")
    inputs = [keras.Input((64,), name=name) for name in "zam"]
    heads = [
        layers.Dense(64, name=name)(x) for name, x in zip(("third", "first", "second"), inputs, strict=True)
    ]
    source = keras.Model(inputs, heads)
    data = [{name: normal(8, 64, seed=10 * n + i) for i, name in enumerate("amz")} for n in range(8)]
    result = lpcore.tune(source, data=data, objective="size", threads=1, **settings)
    assert result.status == "met"
    assert [spec.name for spec in result.model.inputs] == ["z", "a", "m"]
    found = result.model.run(data[0])
    assert list(found) == ["third", "first", "second"]
    for expected, array in zip(source([data[0][name] for name in "zam"]), found.values(), strict=True):
        assert error(expected.numpy(), array) < 0.1


def test_a_gru_is_tuned_as_far_as_it_can_be(tmp_path):
    source = keras.Sequential([keras.Input((5, 32), name="x"), layers.GRU(32), layers.Dense(64, name="head")])
    data = feeds(2, 5, 32)
    result = lpcore.tune(
        source,
        data=data,
        metric="fidelity",
        max_loss="5%",
        approach="static",
        objective="size",
        threads=1,
        out=tmp_path / "out",
    )
    assert result.status == "met"
    assert "takes only batches of 1" in result.details["warnings"][0]
    assert [node.inputs[1].dtype for node in nodes(result.model, "FULLY_CONNECTED")].count("int8") == 1

    path, singles = load(source).save(tmp_path), feeds(1, 5, 32)
    quantizer = Quantizer(path, singles, tmp_path)
    model = quantizer.build("dynamic")
    assert [node.inputs[1].dtype for node in nodes(model, "FULLY_CONNECTED")] == ["int8"] * 3
    assert quantizer.error(model) < 0.03
    with pytest.raises(InputError, match="WHILE"):
        Quantizer(path, singles, tmp_path, target="integer-only")


def test_empty_calibration_data_is_an_error(convnet_file):
    with pytest.raises(InputError, match="calib holds no samples"):
        lpcore.tune(convnet_file, data=feeds(*IMAGE), calib=iter(()), approach="static")


def test_a_generator_is_read_once_and_kept(convnet_file):
    def tuned(calib):
        settings = {"approach": "static", "objective": "size", "plugins": [InProcess()], "threads": 1}
        data = normal(8, *IMAGE[1:], seed=99)
        return lpcore.tune(
            convnet_file, data=data, calib=calib, metric="fidelity", **settings
        ).path.read_bytes()

    generator = (feed for feed in feeds(*IMAGE))
    assert tuned(generator) == tuned(feeds(*IMAGE))
    with pytest.raises(InputError, match="calib holds no samples"):
        tuned(generator)


@pytest.mark.parametrize("option", ["static", "dynamic", "weight-only"])
def test_per_tensor_gives_a_dense_layer_one_scale(option, tmp_path):
    source = function(lambda x: x @ normal(16, 8) + normal(8), 2, 16)
    model = Quantizer(source, feeds(2, 16), tmp_path, granularity="per_tensor").build(option)
    constants = [
        t for node in nodes(model) for t in node.inputs if t and t.data is not None and t.quantization
    ]
    assert {np.size(tensor.quantization.scale) for tensor in constants} == {1}


@pytest.mark.parametrize("target", ["portable", "integer-only"])
def test_a_division_by_a_computed_value_survives_silence(tmp_path, target):
    first, second = (normal(32, 32, seed=seed, scale=0.2) for seed in (0, 1))

    def normalised(x):
        energy = (x @ first) ** 2
        return (energy / (tf.reduce_mean(energy, 1, keepdims=True) + 1e-6)) @ second

    settings = {"approach": "static", "objective": "size", "metric": "fidelity", "max_loss": "5%"}
    source = function(normalised, 1, 32)
    result = lpcore.tune(
        source, data=feeds(1, 32, count=100), target=target, out=tmp_path / "out", **settings
    )
    assert result.status == "met"
    assert np.abs(only(result.model.run({"x": np.zeros((1, 32), np.float32)}))).max() < 0.5
