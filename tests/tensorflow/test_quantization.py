"""Integer arithmetic: its forms, its fallbacks, and the target that has nothing else."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lpcore
from lpcore import InputError, Override
from lpcore.numerics.ranges import METHODS
from lpcore.testing import AdaptorSuite
from lpcore_tf import flatbuffer, lpcore_adaptors
from lpcore_tf.quantize import kernels, tracing
from tests.tensorflow.support import (
    IMAGE,
    Quantizer,
    builtin,
    error,
    feeds,
    function,
    layers,
    nodes,
    normal,
    only,
    xnnpack_takes_all,
)

PRODUCTS = ["stem", "first", "second", "left", "right", "head"]


class TestContract(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return lpcore_adaptors()[0]

    @pytest.fixture
    def source(self, convnet_file):
        return convnet_file

    @pytest.fixture
    def kinds(self):
        return ["quantization"]

    @pytest.fixture
    def batches(self):
        return [lpcore.Batch(feed) for feed in feeds(*IMAGE, count=4)]


class TestContractInMemory(TestContract):
    @pytest.fixture
    def source(self):
        return keras.Sequential([keras.Input(IMAGE[1:], name="x"), layers.Conv2D(4, 3)])


@pytest.fixture(scope="module")
def quantizer(convnet_file, tmp_path_factory):
    return Quantizer(convnet_file, feeds(*IMAGE), tmp_path_factory.mktemp("space"))


def test_sites_are_named_after_layers(quantizer):
    assert {*PRODUCTS, "residual", "join", "pool"} <= set(quantizer.sites)
    assert quantizer.sites["stem"].options == ("float", "float16", "weight-only", "dynamic", "static")
    assert quantizer.sites["residual"].options == ("float", "static")


@pytest.mark.parametrize("option", ["static", "dynamic"])
@pytest.mark.parametrize("granularity", ["per_channel", "per_tensor"])
@pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
def test_integer_forms_run_on_both_kinds_of_kernel(quantizer, option, granularity, scheme):
    model = quantizer.build(option, granularity=granularity, weight_scheme=scheme, activation_scheme=scheme)
    weights = [node.inputs[1] for node in nodes(model) if node.kind in kernels.PRODUCTS]
    assert [weight.dtype for weight in weights] == ["int8"] * len(PRODUCTS)
    assert not any(weight.quantization.zeroPoint.any() for weight in weights)
    assert all(len(set(w.quantization.scale)) == 1 for w in weights) == (granularity == "per_tensor")
    assert (model.inputs, model.outputs) == (quantizer.original.inputs, quantizer.original.outputs)
    assert model.integer_operators() >= len(PRODUCTS)
    assert quantizer.error(model) < 0.03
    feed = quantizer.data[0]
    assert error(only(model.run(feed)), only(builtin(model, feed))) < 0.03


def test_static_layers_hand_integers_to_one_another(quantizer):
    model = quantizer.build("static")
    conversions = [node for node in nodes(model, "QUANTIZE") if node.inputs[0].dtype == "float32"]
    assert len(conversions) == len(nodes(model, "DEQUANTIZE")) == 1
    assert nodes(model, "MAX_POOL_2D")[0].outputs[0].dtype == "int8"


def test_each_site_falls_back_alone(quantizer):
    whole = quantizer.build("static").integer_operators()
    for name in quantizer.sites:
        model = quantizer.build("static", but=[name])
        assert model.integer_operators() == whole - 1
        assert quantizer.error(model) < 0.03


def test_every_calibration_method_reads_the_one_pass(quantizer, monkeypatch):
    monkeypatch.delattr(tracing.Tracer, "__call__")
    models = [quantizer.build("static", calibration=method) for method in METHODS]
    assert all(quantizer.error(model) < 0.05 for model in models)
    assert len({model.content for model in models}) > 2


def test_tensors_show_where_the_damage_begins(quantizer):
    batch, space = lpcore.Batch(quantizer.data[0]), quantizer.space
    before = space.tensors(space.layout.mildest, batch)
    after = space.tensors(space.layout.complete(lpcore.Recipe({"second": "static"})), batch)
    assert set(before) == set(quantizer.sites)
    assert (
        error(before["first"], after["first"]) < 1e-6 < 1e-3 < error(before["second"], after["second"]) < 0.05
    )


def test_equalizing_keeps_the_float_model_and_lowers_the_error(tmp_path):
    uneven = np.geomspace(0.02, 1, 8, dtype=np.float32)

    def body(x):
        x = tf.nn.relu(tf.nn.conv2d(x, normal(3, 3, 3, 8) * uneven, 1, "SAME") + uneven)
        x = tf.nn.depthwise_conv2d(tf.nn.max_pool2d(x, 2, 2, "VALID"), normal(3, 3, 8, 2), [1] * 4, "SAME")
        return tf.reduce_mean(tf.nn.relu(x), (1, 2)) @ (normal(16, 5) / uneven.repeat(2)[:, None])

    plain, even = (
        Quantizer(function(body, *IMAGE), feeds(*IMAGE), tmp_path, equalize=e) for e in (False, True)
    )
    assert even.error(even.build("float")) < 1e-5
    assert even.error(even.build("static")) < plain.error(plain.build("static")) / 2


@pytest.mark.parametrize("option", ["static", "dynamic"])
def test_sums_do_not_saturate(option, tmp_path):
    data = [{"x": np.ones((4, 64), np.float32)}]
    quantizer = Quantizer(function(lambda x: x @ np.ones((64, 16), np.float32), 4, 64), data, tmp_path)
    np.testing.assert_allclose(only(quantizer.build(option).run(data[0])), 64, rtol=0.01)


def test_tiny_and_empty_filters_keep_their_bias(tmp_path):
    weights = normal(3, 3, 3, 4) * np.float32([1e-9, 0, 1e-3, 1e-3])
    source = function(lambda x: tf.nn.conv2d(x * 1e3, weights, 1, "SAME") + np.float32([5, 2, 0, 0]), *IMAGE)
    quantizer = Quantizer(source, feeds(*IMAGE), tmp_path)
    model = quantizer.build("static")
    assert xnnpack_takes_all(model)
    for outputs in (model.run(quantizer.data[0]), builtin(model, quantizer.data[0])):
        assert np.abs(only(outputs)[..., :2] - [5, 2]).max() < 0.15


def test_a_mask_stays_in_float(tmp_path):
    mask = np.float32([0, 0, 0, -np.inf, -3.4e38, 0])
    source = function(lambda x: tf.nn.softmax(tf.tanh(x @ normal(4, 6)) + mask) @ normal(6, 3), 2, 4)
    quantizer = Quantizer(source, feeds(2, 4), tmp_path)
    model = quantizer.build("static")
    assert [node.outputs[0].dtype for node in nodes(model, "ADD")] == ["float32"]
    assert quantizer.error(model) < 0.03


def test_shared_weights_are_stored_once(tmp_path):
    weights = normal(64, 64, scale=0.2)
    quantizer = Quantizer(function(lambda x: tf.tanh(x @ weights) @ weights, 2, 64), feeds(2, 64), tmp_path)
    for option in ("static", "dynamic", "weight-only"):
        assert len(quantizer.build(option).content) < 1.8 * weights.size


def test_images_of_any_size(tmp_path):
    stack = [layers.Conv2D(8, 3, activation="relu"), layers.Conv2DTranspose(4, 3, 2), layers.Conv2D(4, 3)]
    source = keras.Sequential([keras.Input((None, None, 3), name="x"), *stack])
    quantizer = Quantizer(source, feeds(2, 8, 9, 3), tmp_path)
    feed = {"x": normal(1, 12, 7, 3)}
    for option in ("static", "dynamic", "weight-only"):
        assert error(source(feed["x"]).numpy(), only(quantizer.build(option).run(feed))) < 0.1
    assert quantizer.space.costs(quantizer.recipe("static"), timed=True)


def test_a_fused_lstm_starts_each_batch_afresh(tmp_path):
    old = pytest.importorskip("tf_keras")
    source = old.Sequential([old.Input((5, 16), batch_size=1, name="x"), old.layers.LSTM(32)])
    (path := tmp_path / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(source).convert())
    quantizer = Quantizer(path, feeds(1, 5, 16), tmp_path)
    model = quantizer.build("weight-only")
    assert len(nodes(model, "DEQUANTIZE")) == 8 * len(nodes(model, "UNIDIRECTIONAL_SEQUENCE_LSTM")) > 0
    for feed in quantizer.data[:2]:
        assert error(source(feed["x"]).numpy(), only(model.run(feed))) < 0.02
    assert quantizer.space.costs(quantizer.recipe("weight-only"), timed=True)


def test_a_file_survives_reading_and_writing(convnet_file):
    content = flatbuffer.write(flatbuffer.read(convnet_file.read_bytes()))
    assert content == convnet_file.read_bytes()
    start = np.frombuffer(content, np.uint8).ctypes.data
    constants = (
        t for n in flatbuffer.read(content).graphs[0].nodes for t in n.inputs if t and t.data is not None
    )
    assert {(tensor.data.ctypes.data - start) % 16 for tensor in constants} == {0}


def every_operator(x):
    """As outputs of their own, so that one that is wrong cannot hide."""
    positive, y = tf.abs(x) + 1, tf.reverse(x, [2])
    unary = {
        "relu": tf.nn.relu, "relu6": tf.nn.relu6, "leaky": tf.nn.leaky_relu, "elu": tf.nn.elu, "gelu": tf.nn.gelu,
        "tanh": tf.tanh, "sigmoid": tf.sigmoid, "softmax": tf.nn.softmax, "log_softmax": tf.nn.log_softmax,
        "negative": tf.negative, "hard_swish": lambda t: t * tf.nn.relu6(t + 3) * (1 / 6),
        "clip": lambda t: tf.clip_by_value(t, -1, 1), "unit": lambda t: tf.clip_by_value(t, 0, 1),
        "l2": lambda t: tf.nn.l2_normalize(t, -1),
    }  # fmt: skip
    binary = (tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.math.squared_difference)
    reducers = (tf.reduce_mean, tf.reduce_sum, tf.reduce_max, tf.reduce_min)
    pads = [[0, 0], [1, 1], [1, 1], [0, 0]]
    return (
        {name: op(x) for name, op in unary.items()}
        | {op.__name__: op(x, y) for op in binary}
        | {op.__name__: op(x, axis=1) for op in reducers}
        | {op.__name__: op(positive) for op in (tf.sqrt, tf.math.rsqrt, tf.math.log)}
        | {
            "exp": tf.exp(x * 0.3),
            "divide": y / positive,
            "matmul": tf.matmul(x, y, transpose_b=True),
            "concat": tf.concat([x, positive], 3),
            "stack": tf.stack([x, positive]),
            "select": tf.where(normal(*x.shape) > 0, x, positive),
            "pad": tf.pad(x, pads),
            "pad_with": tf.pad(x, pads, constant_values=1.5),
            "mirror": tf.pad(x, pads, "REFLECT"),
            "split": tf.split(x, 2, 3)[1],
            "split_unevenly": tf.split(x, [1, 3], 3)[1],
            "unstack": tf.unstack(x, axis=1)[2],
            "slice": x[:, ::2, 1:],
            "gather": tf.gather(x, [3, 0], axis=2),
            "tile": tf.tile(x, [1, 2, 1, 1]),
            "transpose": tf.transpose(x, [0, 3, 1, 2]),
            "shuffle": tf.nn.depth_to_space(x, 2),
            "unshuffle": tf.nn.space_to_depth(x, 2),
            "nearest": tf.image.resize(x, (8, 8), "nearest"),
            "bilinear": tf.image.resize(x, (8, 8)),
            "average": tf.nn.avg_pool2d(x, 2, 2, "VALID"),
            "transposed": tf.nn.conv2d_transpose(x, normal(3, 3, 5, 4), (2, 8, 8, 5), 2) + normal(5),
            "grouped": tf.nn.conv2d(x, normal(3, 3, 2, 6), 1, "SAME"),
            "dilated": tf.nn.conv2d(x, normal(2, 2, 4, 3), 1, "SAME", dilations=2),
        }
    )


def assert_integer_only(model):
    types = {tensor.dtype for node in nodes(model) for tensor in (*node.inputs, *node.outputs) if tensor}
    assert "int8" in types <= {"int8", "int32", "int64", "bool"}


def test_integer_only_has_int8_ends_and_operators(convnet_file, tmp_path):
    quantizer = Quantizer(convnet_file, feeds(*IMAGE), tmp_path, target="integer-only")
    assert all(site.options == ("static",) and site.forced for site in quantizer.sites.values())
    model = quantizer.build("static")
    assert_integer_only(model)
    assert model.native.get_signature_list() == {"serving_default": {"inputs": ["x"], "outputs": ["head"]}}
    ends = (*model.native.get_input_details(), *model.native.get_output_details())
    assert [(end["name"], end["dtype"]) for end in ends] == [("x", np.int8), ("head", np.int8)]
    assert quantizer.error(model) < 0.04


def test_integer_only_covers_the_common_operators(tmp_path):
    shape = (2, 4, 4, 4)
    quantizer = Quantizer(function(every_operator, *shape), feeds(*shape), tmp_path, target="integer-only")
    model = quantizer.build("static", calibration="minmax")
    assert_integer_only(model)
    expected, found = quantizer.original.run(quantizer.data[0]), model.run(quantizer.data[0])
    assert {name: off for name in expected if (off := error(expected[name], found[name])) > 0.06} == {}


def test_integer_only_takes_tables_norms_and_labels(tmp_path):
    ids = keras.Input((6,), dtype="int32", name="x")
    x = layers.LayerNormalization()(layers.Embedding(20, 16, embeddings_initializer="he_normal")(ids))
    x = layers.PReLU(alpha_initializer="normal")(layers.MultiHeadAttention(2, 8)(x, x))
    scores = layers.Dense(3, name="scores")(layers.GlobalAveragePooling1D()(x))
    source = keras.Model(ids, {"scores": scores, "label": layers.Lambda(lambda t: tf.argmax(t, -1))(scores)})
    data = [{"x": np.random.default_rng(seed).integers(0, 20, (4, 6), np.int32)} for seed in range(12)]
    quantizer = Quantizer(source, data, tmp_path, target="integer-only")
    model = quantizer.build("static")
    assert_integer_only(model)
    assert error(quantizer.original.run(data[0])["scores"], model.run(data[0])["scores"]) < 0.1


@pytest.mark.parametrize(
    ("body", "settings", "message"),
    [
        (lambda x: tf.cumsum(x, 1), {}, r"CUMSUM \(.*\): LiteRT has no int8 kernel"),
        (lambda x: tf.nn.softmax(tf.tanh(x) + np.float32([0, 0, -np.inf])), {}, "ADD .* infinite"),
        (tf.tanh, {"sites": [Override(op_type="tanh", options=("float",))]}, "TANH .* an override"),
        (tf.tanh, {"approach": "dynamic"}, "dynamic computes in float"),
    ],
)
def test_integer_only_names_what_prevents_it(body, settings, message, tmp_path):
    source = function(lambda x: body(x @ normal(4, 3)), 2, 4)
    with pytest.raises(InputError, match=message):
        Quantizer(source, feeds(2, 4), tmp_path, target="integer-only", **settings)


def test_a_quantized_file_is_refused(quantizer, tmp_path):
    with pytest.raises(InputError, match="quantized already"):
        Quantizer(quantizer.build("static").files[0], quantizer.data, tmp_path)


@pytest.mark.parametrize(("is_output", "lowest"), [(False, -3), (True, -15)])
def test_a_range_ends_where_the_next_activation_stops_seeing(is_output, lowest, tmp_path):
    def body(x):
        product = x @ normal(4, 16, scale=5)
        activated = product * tf.nn.relu6(product + 3) * (1 / 6)
        return [activated @ normal(16, 4), *[product] * is_output]

    quantizer = Quantizer(function(body, 8, 4), feeds(8, 4), tmp_path)
    model = quantizer.build("static", calibration="minmax")
    grid = nodes(model, "HARD_SWISH")[0].inputs[0].quantization
    low = (-128 - grid.zeroPoint[0]) * grid.scale[0]
    assert low < lowest if is_output else low == pytest.approx(lowest, abs=float(grid.scale[0]))
    assert quantizer.error(model) < 0.03
