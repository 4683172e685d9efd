"""Models that do not compute in float32."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lpcore
from lpcore import InputError
from tests.tensorflow.support import InProcess, error, function, layers, load, nodes, normal, only

X = normal(48, 6, 6, 3)
HERE = {"data": X, "metric": "fidelity", "objective": "size", "threads": 1, "plugins": [InProcess()]}
# Each policy, with how far its own rounding takes a model from float32.
POLICIES = {"mixed_float16": 3e-3, "mixed_bfloat16": 3e-2, "float16": 3e-3, "float64": 1e-5}


def net(policy):
    x = keras.Input(X.shape[1:], name="x", dtype="float32" if "mixed" in policy else policy)
    y = layers.BatchNormalization(dtype=policy)(layers.Conv2D(32, 3, dtype=policy, name="a")(x))
    y = layers.Conv2D(32, 3, activation="relu", dtype=policy, name="b")(layers.ReLU(dtype=policy)(y))
    return keras.Model(x, layers.Dense(8, dtype=policy, name="y")(layers.Flatten(dtype=policy)(y)))


def own(model, x):
    return tf.cast(model(tf.constant(x)), tf.float32).numpy()


@pytest.mark.parametrize("policy", POLICIES)
def test_it_is_tuned_and_left_as_it_was(policy, tmp_path):
    model = net(policy)
    x = X.astype(model.input.dtype)
    before = own(model, x)
    result = lpcore.tune(model, out=tmp_path, **HERE)
    assert result.status == "met"
    found = result.model.run({"x": x})["y"]
    assert result.model.inputs[0].dtype == x.dtype.name
    assert found.dtype == ("float64" if policy == "float64" else "float32")
    assert error(before, found) < 0.03
    assert result.path.stat().st_size < 1.6 * model.count_params()
    np.testing.assert_array_equal(own(model, x), before)


@pytest.mark.parametrize("policy", ["float16", "float64"])
def test_integer_only_needs_no_casts(policy, tmp_path):
    model = net(policy)
    result = lpcore.tune(model, target="integer-only", out=tmp_path, **HERE)
    assert result.status == "met"
    assert {t.dtype for node in nodes(result.model) for t in node.outputs} <= {"int8", "int32"}
    assert error(own(model, X.astype(policy)), result.model.run({"x": X})["y"]) < 0.1


@pytest.mark.parametrize("policy", ["mixed_float16", "float64"])
def test_a_saved_model_converts(policy, tmp_path):
    (model := net(policy)).export(str(tmp_path / "saved"), verbose=False)
    x = X.astype(model.input.dtype)
    lite = load(load(tmp_path / "saved").save(tmp_path))
    assert error(own(model, x), only(lite.run({"x": x}))) < POLICIES[policy]
    assert [node.inputs[1].dtype for node in nodes(lite, "CONV_2D")] == ["float32"] * 2


def test_a_function_that_xla_compiles_runs_and_converts(tmp_path):
    mean = tf.function(lambda x: tf.reduce_mean(x, 1), jit_compile=True, autograph=False)  # as Keras's is
    source = load(function(lambda x: mean(tf.cast(x, tf.float16)), *X.shape))
    for model in (source, load(source.save(tmp_path))):
        assert error(X.mean(1), only(model.run({"x": X}))) < 1e-6


def test_loops_and_lookup_tables_convert(tmp_path):
    words = keras.Input((3,), dtype="string", name="x")
    vectors = layers.Embedding(4, 8, dtype="mixed_float16")(
        layers.StringLookup(vocabulary=list("abc"))(words)
    )
    steps = keras.Input((3, 4), name="x")
    cases = [
        (keras.Model(words, vectors), np.array([list("acz")])),
        (keras.Model(steps, layers.LSTM(4, dtype="mixed_float16")(steps)), normal(1, 3, 4)),
    ]
    for model, x in cases:
        assert error(own(model, x), only(load(load(model).save(tmp_path)).run({"x": x}))) < 3e-3


@pytest.mark.parametrize("policy", POLICIES)
def test_it_is_pruned_and_keeps_its_policy(policy, tmp_path):
    model = net(policy)
    for kernel in (model.get_layer(name).kernel for name in "ab"):
        kernel.assign(kernel * (np.arange(32) < 8).astype(kernel.dtype))
    settings = HERE | {"set": {"allocate.step": 0.34}, "batch_size": 48}
    result = lpcore.prune(model, out=tmp_path, **settings)
    assert result.status == "met"
    slim, x = keras.saving.load_model(result.folder / "model.keras"), X.astype(model.input.dtype)
    assert slim.get_layer("b").filters < 32
    assert {layer.dtype_policy.name for layer in slim.layers[1:]} == {policy}
    assert error(own(slim, x), result.model.run({"x": x})["y"]) < POLICIES[policy]
    assert error(own(model, x), own(slim, x)) < 0.1


def test_a_model_that_needs_float64_is_refused_for_that(tmp_path):
    source = tf.function(lambda x: tf.sin(x + 1e9), input_signature=[tf.TensorSpec([None, 4], tf.float64)])
    with pytest.raises(InputError, match=r"from float64 to float32: .* is off by"):
        lpcore.tune(source, out=tmp_path, **HERE | {"data": normal(48, 4)})


def test_a_model_that_reads_the_bits_of_a_float16_is_refused():
    with pytest.raises(InputError, match="reads the bits of a float16"):
        load(function(lambda x: tf.bitcast(tf.cast(x, tf.float16), tf.int16), 1, 4))
