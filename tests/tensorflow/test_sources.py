"""Every kind of source becomes a .tflite file, and an ONNX file, with its own names."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lpcore
from lpcore import InputError
from lpcore_tf import lpcore_adaptors
from tests.tensorflow.support import Quantizer, error, feeds, layers, load, normal, only, save_keras

v1 = tf.compat.v1
WEIGHTS, BIAS, X = normal(8, 64), normal(64), normal(3, 8)
EXPECTED = np.tanh(X @ WEIGHTS + BIAS)


def dense(library=keras):
    x = library.Input((8,), name="x")
    model = library.Model(x, library.layers.Dense(64, activation="tanh", name="y")(x))
    model.set_weights([WEIGHTS, BIAS])
    return model


class Module(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(WEIGHTS)

    @tf.function(input_signature=[tf.TensorSpec([None, 8])])
    def __call__(self, x):
        return {"y": tf.tanh(x @ self.weights + BIAS)}


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.inner = dense()

    def call(self, x):
        return {"y": self.inner(x)}


def session(shape=(None, 8), *, trains=False, resources=True):
    with tf.Graph().as_default():
        x, weights = v1.placeholder(tf.float32, shape, "x"), v1.Variable(WEIGHTS, use_resource=resources)
        y = tf.identity(tf.tanh(x @ weights + BIAS), "y")
        if trains:
            loss = tf.reduce_mean((y - v1.placeholder(tf.float32, (None, 64), "target")) ** 2)
            v1.train.AdamOptimizer().minimize(loss)
        opened = v1.Session()
        opened.run(v1.global_variables_initializer())
    return opened


def frozen(opened):
    return v1.graph_util.convert_variables_to_constants(opened, opened.graph_def, ["y"])


def checkpoint(folder, **settings):
    with session(**settings) as opened:
        v1.train.Saver().save(opened, str(folder / "net"), global_step=7)
    return folder


def written(path, content):
    path.write_bytes(content)
    return path


def saved(model, path):
    model.save(str(path))
    return path


def saved_model(folder, **arguments):
    tf.saved_model.save(module := Module(), str(folder), **{"signatures": module.__call__} | arguments)
    return folder


def saved_model_1(folder):
    with session() as opened:
        x, y = (opened.graph.get_tensor_by_name(name) for name in ("x:0", "y:0"))
        v1.saved_model.simple_save(opened, str(folder / "model"), {"x": x}, {"y": y})
    return folder / "model"


def keras_2(folder):
    return saved(dense(pytest.importorskip("tf_keras")), folder / "m.h5")


SOURCES = {
    "SavedModel": saved_model,
    "SavedModel by its file": lambda folder: saved_model(folder) / "saved_model.pb",
    "SavedModel of TensorFlow 1": saved_model_1,
    ".keras": lambda folder: saved(dense(), folder / "m.keras"),
    ".h5": lambda folder: saved(dense(), folder / "m.h5"),
    ".h5 of Keras 2": keras_2,
    "frozen graph": lambda folder: written(folder / "m.pb", frozen(session()).SerializeToString()),
    "frozen text": lambda folder: written(folder / "m.pbtxt", str(frozen(session())).encode()),
    "checkpoint folder": checkpoint,
    "checkpoint prefix": lambda folder: checkpoint(folder, resources=False) / "net-7",
    "checkpoint graph": lambda folder: checkpoint(folder) / "net-7.meta",
    ".tflite": lambda folder: save_keras(dense(), folder / "m.tflite"),
    "Keras model": lambda _: dense(),
    "subclassed model": lambda _: Subclassed(),
    "module": lambda _: Module(),
    "function": lambda _: tf.function(lambda x: {"y": tf.tanh(x @ WEIGHTS + BIAS)}),
    "loaded SavedModel": lambda folder: tf.saved_model.load(str(saved_model(folder))),
    "GraphDef": lambda _: frozen(session()),
    "session": lambda _: session(),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_becomes_a_tflite_file_with_its_names(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    assert lpcore_adaptors()[0].accepts(source)
    model = load(source)
    assert isinstance(model.keras, keras.Model) == any(word in kind for word in ("eras", ".h5", "subclassed"))
    model = model.bound([lpcore.Batch({"x": X})]) if hasattr(model, "bound") else model
    lite = load(model.save(tmp_path / "lite"))
    assert list(map(str, (*lite.inputs, *lite.outputs))) == ["x: float32[batch, 8]", "y: float32[batch, 64]"]
    assert error(EXPECTED, lite.native.get_signature_runner("serving_default")(x=X)["y"]) < 1e-5


@pytest.mark.parametrize("kind", SOURCES)
def test_converts_to_onnx(kind, tmp_path):
    pytest.importorskip("tf2onnx")
    runtime = pytest.importorskip("onnxruntime")
    (folder := tmp_path / "source").mkdir()
    done = lpcore.convert(SOURCES[kind](folder), data=feeds(2, 8, count=2), out=tmp_path / "m.onnx")
    opened = runtime.InferenceSession(done.path)
    assert opened.get_inputs()[0].shape == ["batch", 8]
    assert error(EXPECTED, opened.run(["y"], {"x": X})[0]) < 1e-5


def test_a_flattened_product_keeps_its_bias_in_onnx(tmp_path):
    pytest.importorskip("tf2onnx")
    body = lambda x: tf.squeeze(tf.nn.avg_pool2d(x, 2, 2, "VALID"), (1, 2)) @ WEIGHTS + BIAS  # noqa: E731
    path = load(tf.function(body, input_signature=[tf.TensorSpec([1, 2, 2, 8])])).save(tmp_path)
    assert max(lpcore.convert(path, out=tmp_path / "m.onnx").errors.values()) < 1e-5


def test_names_the_operator_that_a_format_lacks(tmp_path):
    pytest.importorskip("tf2onnx")
    source = tf.function(lambda x: tf.math.digamma(x), input_signature=[tf.TensorSpec([2, 8])])
    with pytest.raises(InputError, match="LiteRT has no operator for Digamma"):
        load(source).save(tmp_path)
    with pytest.raises(InputError, match="ONNX has no operator for Digamma"):
        lpcore.convert(source, data=[np.ones((2, 8), np.float32) * 3], out=tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_a_lookup_table_survives(tmp_path):
    ids, x = keras.Input((2,), dtype="string", name="ids"), keras.Input((8,), name="x")
    rows = layers.Embedding(4, 4)(layers.StringLookup(vocabulary=["red", "green", "blue"])(ids))
    source = keras.Model([x, ids], layers.Dense(64, name="y")(layers.Flatten()(rows) + x))
    feed = {"x": X, "ids": np.array([["green", "red"], ["blue", "rosé"], ["red", "red"]])}
    quantizer = Quantizer(source, [feed], tmp_path)
    assert error(load(source).run(feed)["y"], quantizer.original.run(feed)["y"]) < 1e-5
    assert quantizer.error(quantizer.build("static")) < 0.05


def test_a_training_graph_asks_for_its_outputs(tmp_path):
    folder = checkpoint(tmp_path, trains=True)
    with pytest.raises(InputError, match=r"--output-names. The candidates are:(?s:.*)\n  y\[\?,64\]"):
        load(folder)
    with pytest.raises(InputError, match=r"no tensor 'yy'. Did you mean 'y'"):
        load(folder, output_names="yy")
    assert error(EXPECTED, load(folder, output_names="y").run({"x": X})["y"]) < 1e-5


def test_an_input_without_a_shape_asks_for_one(tmp_path):
    definition = frozen(session(shape=None))
    with pytest.raises(InputError, match=r"shape of x. Give it, as in --input-names 'x\["):
        load(definition)
    lite = load(load(definition, input_names="x[?, 8]").save(tmp_path))
    assert error(EXPECTED, lite.run({"x": X})["y"]) < 1e-5


def test_a_graph_that_decodes_is_cut_where_the_user_says(assets, tmp_path):
    path = assets / "data/models/arm_kws_frozen/DS_CNN_S.pb"
    with pytest.raises(InputError, match=r"DecodeWav(?s:.*)Mfcc\[1,49,10\]"):
        load(path)
    model, feed = load(path, input_names="Mfcc"), {"Mfcc": normal(1, 49, 10)}
    assert error(only(model.run(feed)), load(model.save(tmp_path)).run(feed)["labels_softmax"]) < 1e-5


def test_the_signature_is_chosen_and_kept(tmp_path):
    module = Module()
    halve = tf.function(lambda x: {"half": x / 2}, input_signature=[tf.TensorSpec([None, 8])])
    tf.saved_model.save(module, str(tmp_path), {"score": module.__call__, "halve": halve})
    with pytest.raises(InputError, match="--signature as one of: halve, score"):
        load(tmp_path)
    lite = load(load(tmp_path, signature="score").save(tmp_path / "lite"))
    assert lite.native.get_signature_list() == {"score": {"inputs": ["x"], "outputs": ["y"]}}

    both = written(tmp_path / "m.tflite", tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    result = lpcore.tune(both, signature="score", data=feeds(2, 8), objective="size", threads=1)
    tuned = load(result.folder / (result.details["model"] or result.details["closest"]), signature="halve")
    np.testing.assert_array_equal(tuned.run({"x": X})["half"], X / 2)
    assert 0 < error(EXPECTED, tuned.native.get_signature_runner("score")(x=X)["y"]) < 0.05


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_in_a_keras_file_runs_only_if_allowed(suffix, tmp_path):
    path = saved(
        keras.Sequential([keras.Input((8,)), layers.Lambda(lambda x: x * 2)]), tmp_path / f"m{suffix}"
    )
    with pytest.raises(InputError, match="--allow-lambda"):
        load(path)
    model = load(path, allow_lambda=True)
    np.testing.assert_array_equal(only(model.run({model.inputs[0].name: X})), X * 2)


def test_keras_2_reads_what_keras_3_cannot(tmp_path):
    old = pytest.importorskip("tf_keras")
    x = old.Input((8,), name="x")
    model = load(saved(old.Model(x, tf.math.sin(x) * 2), tmp_path / "m.h5"))
    assert model.keras is None
    assert error(np.sin(X) * 2, only(model.run({"x": X}))) < 1e-6


def test_a_custom_layer_points_to_a_function(tmp_path):
    class Doubling(layers.Layer):
        def call(self, x):
            return x * 2

    with pytest.raises(InputError, match=r"needs Doubling.* FILE.py:FUNCTION"):
        load(saved(keras.Sequential([keras.Input((8,)), Doubling()]), tmp_path / "m.keras"))


def test_weights_without_a_model_say_so(tmp_path):
    dense().save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(InputError, match="weights, but no model"):
        load(tmp_path / "m.weights.h5")
    with pytest.raises(InputError, match="weights but no graph"):
        load(tmp_path.joinpath(tf.train.Checkpoint(module=Module()).write(str(tmp_path / "c")) + ".index"))
    with pytest.raises(InputError, match="not frozen"):
        load(session().graph_def)


@pytest.mark.parametrize(
    "kind", [".keras", ".h5", "frozen graph", "SavedModel by its file", "checkpoint graph"]
)
@pytest.mark.parametrize("length", [0, 40])
def test_a_damaged_file_is_bad_input(kind, length, tmp_path):
    path = SOURCES[kind](tmp_path)
    with pytest.raises(InputError):
        load(written(path, path.read_bytes()[:length]))
