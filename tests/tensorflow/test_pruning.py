import json

import keras
import numpy as np
import pytest
from keras import layers, ops
from keras.layers import Conv2D, Dense

import lpcore
import lpcore_tf
from tests import pruning_support as shared
from tests.pruning_support import error, first, halved, left_whole, normal, plan, widths

(TENSORFLOW,) = lpcore_tf.lpcore_adaptors()
X = normal(8, 4, 4, 3)
IMAGES = normal(64, 8, 8, 3)
FAST = {"data": IMAGES, "batch_size": 32, "objective": "size", "threads": 1, "set": {"allocate.step": 0.34}}


def conv(name, filters, **options):
    return Conv2D(filters, 1, name=name, bias_initializer="normal", **options)


def chain(*parts):
    def wiring(x):
        for part in parts:
            x = part(x)
        return x

    return wiring


def attention(x):
    x = layers.Reshape((4, 12))(x)
    return layers.Reshape((2, 2, 12))(layers.MultiHeadAttention(4, 3, name="a")(x, x))


def gated(x):
    y = conv("a", 4)(x)
    return y * conv("c", 1, activation="sigmoid")(y)


# Each wiring with the widths of its groups. They run side by side in one model, which is slow to convert.
STRUCTURES = {
    "concatenated twice": (
        lambda x: layers.Concatenate()([y := conv("a", 4)(x), ops.tanh(y)]),
        {"a": [4, 3, 2, 1]},
    ),
    "chunked in two": (lambda x: ops.multiply(*ops.split(conv("a", 8)(x), 2, -1)), {"a": [8, 6, 4, 2]}),
    "one output": (gated, {"a": [4, 3, 2, 1]}),
    "depthwise with a multiplier": (
        lambda x: layers.DepthwiseConv2D(3, depth_multiplier=3, bias_initializer="normal")(conv("a", 4)(x)),
        {"a": [4, 3, 2, 1]},
    ),
    "separable": (
        lambda x: layers.SeparableConv2D(3, 3, depth_multiplier=2, name="c")(conv("a", 4)(x)),
        {"a": [4, 3, 2, 1], "c": [3, 2, 1]},
    ),
    "two groups": (lambda x: conv("c", 6, groups=2)(conv("a", 8)(x)), {"a": [8, 6, 4, 2], "c": [6, 4, 2]}),
    "transposed": (
        lambda x: layers.Conv2DTranspose(3, 2, 2, name="c")(conv("a", 4)(x)),
        {"a": [4, 3, 2, 1], "c": [3, 2, 1]},
    ),
    "pixel shuffle": (lambda x: ops.nn.depth_to_space(conv("a", 16)(x), 2), {"a": [16, 12, 8, 4]}),
    "dense viewed as an image": (
        lambda x: chain(layers.Flatten(), Dense(16, name="a"), layers.Reshape((2, 2, 4)))(x),
        {"a": [16, 12, 8, 4]},
    ),
    "attention heads": (attention, {"a/query": [12, 9, 6, 3]}),
}
UNSAFE = {
    "softmax": (lambda x: conv("a", 8, activation="softmax")(x), "same outputs"),
    "flip": (lambda x: ops.flip(conv("a", 8)(x), -1), "same outputs"),
    "layer norm": (lambda x: layers.LayerNormalization()(conv("a", 8)(x)), "LayerNormalization"),
}


def side_by_side(wirings):
    branches = []
    for name, (wiring, _) in wirings.items():
        x = keras.Input(X.shape[1:])
        branches.append(
            keras.Model(
                x, layers.GlobalAveragePooling2D()(conv("b", 4)(wiring(x))), name=name.replace(" ", "_")
            )
        )
    x = keras.Input(X.shape[1:], name="x")
    return keras.Model(x, Dense(5, name="head")(layers.Concatenate()([branch(x) for branch in branches])))


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    keras.utils.set_random_seed(0)
    model = side_by_side(STRUCTURES)
    return model, *shared.slim_and_masked(TENSORFLOW, model, X, tmp_path_factory.mktemp("structures"))


@pytest.mark.parametrize("name", STRUCTURES)
def test_a_structure_goes_in_whole_blocks(pruned, name):
    expected = STRUCTURES[name][1]
    assert {site: widths(pruned[1]).get(f"{name.replace(' ', '_')}/{site}") for site in expected} == expected


def test_slim_and_masked_files_give_the_same_outputs(pruned):
    model, _, slim, masked = pruned
    assert error(slim, masked) < 1e-5 < error(slim, model(X).numpy())


def test_unsafe_structures_are_left_whole_with_the_reason(tmp_path):
    space, _ = shared.open_space(TENSORFLOW, side_by_side(UNSAFE), X, tmp_path / "work")
    for name, (_, reason) in UNSAFE.items():
        assert reason in left_whole(space)[f"{name.replace(' ', '_')}/a"]
    assert set(widths(space)) == {"softmax/b", "flip/b", "layer_norm/b"}
    assert "outputs of the model" in left_whole(space)["head"]


@pytest.fixture(scope="module")
def net():
    def block(name, filters):
        return chain(
            Conv2D(filters, 3, padding="same", use_bias=False, name=name),
            layers.BatchNormalization(momentum=0.5),
        )

    keras.utils.set_random_seed(0)
    image = keras.Input(IMAGES.shape[1:], name="image")
    x = layers.ReLU()(block("stem", 32)(image))
    x = layers.ReLU()(x + block("outer", 32)(layers.ReLU()(block("inner", 48)(x))))
    model = keras.Model(
        image, Dense(10, name="head")(layers.Flatten()(Conv2D(16, 3, 2, activation="relu", name="last")(x)))
    )
    for _ in range(10):
        model(IMAGES, training=True)
    return model


def slim(result):
    return keras.saving.load_model(result.folder / "model.keras")


def test_each_repair_brings_the_outputs_closer(net, tmp_path):
    errors = {}
    for repair in ("none", "batch-norm", "refit"):
        space, feed = shared.open_space(
            TENSORFLOW, net, IMAGES, tmp_path / repair, repair=repair, exclude=("last",)
        )
        errors[repair] = error(first(space.preview(halved(space)).run(feed)), net(IMAGES).numpy())
    assert errors["refit"] < 0.85 * errors["none"]
    assert errors["batch-norm"] < errors["none"]


def distil(teacher, seen):
    target = teacher(IMAGES).numpy()

    def train_fn(model):
        seen.append(model.count_params())
        model.compile(keras.optimizers.Adam(2e-3), "mse")
        model.fit(
            np.tile(IMAGES, (30, 1, 1, 1)), np.tile(target, (30, 1)), len(IMAGES), shuffle=False, verbose=0
        )

    return train_fn


@pytest.mark.parametrize("method", ["iterative", "one-step", "once-for-all"])
def test_training_reaches_the_ratio_and_gives_a_keras_file(net, method, tmp_path):
    seen, before = [], net.get_weights()
    options = {
        "allocate": {"step": 0.34, "candidates": 2, "generations": 1},
        "pruning": {"rounds": 2, "repair": "refit", "narrowest": 0.25},
    }
    settings = FAST | {"ratio": 0.6, "channel_multiple": 2, "set": options}
    result = lpcore.prune(net, train_fn=distil(net, seen), method=method, out=tmp_path, **settings)
    assert result.status == "met"
    assert result.details["pruning"]["macs_removed"] == pytest.approx(0.6, rel=0.02)
    assert result.details["best"]["loss"] < 0.1
    at_full_size = {"iterative": [False] * 2, "one-step": [False], "once-for-all": [True, True, False]}
    assert [size == net.count_params() for size in seen] == at_full_size[method]
    model = slim(result)
    assert model.get_layer("inner").filters == int(plan(result)["inner"])
    assert error(first(result.model.run({"image": IMAGES})), model(IMAGES).numpy()) < 1e-4
    np.testing.assert_equal(net.get_weights(), before)


def test_sparsity_is_held_through_fit(net, tmp_path):
    zeros = []

    def train_fn(model, begin_epoch):
        hooks = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, _: begin_epoch(epoch),
            on_epoch_end=lambda *_: zeros.append(float(np.mean(model.get_layer("last").kernel.numpy() == 0))),
        )
        model.compile("adam", "mse")
        model.fit(IMAGES, net(IMAGES).numpy(), epochs=3, callbacks=[hooks], verbose=0)

    result = lpcore.prune(
        net, sparsity="2:4", train_fn=train_fn, out=tmp_path, **FAST | {"set": {"pruning.end_epoch": 2}}
    )
    assert zeros == [0, 0.25, 0.5]
    assert ((slim(result).get_layer("last").kernel.numpy().reshape(9, -1, 4, 16) == 0).sum(2) == 2).all()


def test_pruning_then_quantizing_through_onnx(net, tmp_path):
    net.save(tmp_path / "net.keras")
    result = lpcore.prune(
        tmp_path / "net.keras",
        ratio=0.3,
        quantize=True,
        via="onnx",
        max_loss="30%",
        out=tmp_path / "out",
        **FAST,
    )
    assert result.status == "met"
    assert result.path.suffix == ".onnx"
    assert result.details["best"]["size_bytes"] < result.details["stages"][0]["best"]["size_bytes"] / 2
    kinds = [stage["kind"] for stage in json.loads((result.folder / "recipe.json").read_text())["stages"]]
    assert kinds == ["search", "convert", "search"]


def test_only_a_keras_model_can_be_pruned(convnet_file, tmp_path):
    model = TENSORFLOW.create().load(convnet_file, lpcore.Runtime(1))
    data = normal(8, *model.inputs[0].shape[1:])
    with pytest.raises(lpcore.InputError, match="needs a functional or Sequential Keras 3 model"):
        lpcore.prune(convnet_file, data=data, ratio=0.5, out=tmp_path / "out")
