"""A refusal names its real cause."""

import keras
import numpy as np
import pytest
from attrs import evolve

from lpcore import InputError
from lpcore_tf import flatbuffer
from lpcore_tf.flatbuffer import Graph, Node, Program, Tensor
from tests.tensorflow.support import Quantizer, feeds, layers, load, normal

X, Y = (Tensor(name, "float32", (1, 4)) for name in "xy")
POINTER = b"version https://git-lfs.github.com/spec/v1\n"


def dense(x, weight, y):
    return Node("FULLY_CONNECTED", (x, weight, None), (y,)).with_options(
        flatbuffer.schema.FullyConnectedOptionsT()
    )


def content(*nodes):
    return flatbuffer.write(Program((Graph(nodes, (X,), (Y,)),)))


DENSE = dense(X, Tensor.constant("w", normal(4, 4)), Y)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("m.tflite", b"", "is empty"),
        ("m.tflite", POINTER, "not a .tflite file.*git-lfs"),
        ("m.tflite", content(DENSE)[:200], "beyond its end, at 200 bytes"),
        (
            "m.tflite",
            content(Node("CUSTOM", (X,), (Y,), custom_code=b"Warp")),
            "lacks its custom operator Warp.$",
        ),
        ("m.tflite", content(Node("CUSTOM", (X,), (Y,), custom_code=b"FlexErf")), "Flex delegate"),
        ("m.tflite", content(evolve(DENSE, version=99)), "lacks version 99 of its operator FULLY_CONNECTED"),
        ("m.keras", b"", "is empty"),
        ("m.keras", b"PK\3\4" + bytes(40), "zip archive without its end"),
        ("m.h5", POINTER, "neither a zip archive nor an HDF5 file.*git-lfs"),
        ("m.pb", POINTER, "cannot be loaded as a frozen graph"),
        ("m.bin", POINTER, "not named as a TensorFlow model is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_loaded(name, data, message, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        load(tmp_path / name)


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(InputError, match=r"neither a saved_model.pb nor a checkpoint"):
        load(tmp_path)


def test_keras_2_is_not_blamed_for_a_file_of_keras_3(tmp_path):
    class Own(layers.Layer):
        def call(self, x):
            return x

    keras.Sequential([keras.Input((8,)), Own()]).save(tmp_path / "m.h5")
    with pytest.raises(InputError, match=r"needs Own.*returns the loaded model.$"):
        load(tmp_path / "m.h5")


@pytest.mark.parametrize(
    ("weight", "reason"),
    [
        (X, "its weights are computed at run time"),
        (Tensor.constant("", np.full((1, 4), np.inf, np.float32)), "beyond 1e30"),
    ],
)
def test_a_product_that_stays_in_float_has_its_own_reason(weight, reason, tmp_path):
    hidden = Tensor("h", "float32", (1, 1))
    path = tmp_path / "m.tflite"
    path.write_bytes(content(dense(X, weight, hidden), dense(hidden, Tensor.constant("", normal(4, 1)), Y)))
    with pytest.raises(InputError, match=reason):
        Quantizer(path, feeds(1, 4), tmp_path, target="integer-only")
