import itertools

import mxnet as mx
import numpy as np
import pytest

from lpcore import Batch, InputError
from lpcore.numerics import WeightFormat, weight_grid
from lpcore.testing import AdaptorSuite
from tests.mxnet.support import (
    DATA,
    DESCRIPTOR,
    Opened,
    S,
    checkpoint,
    conv,
    initialized,
    nn,
    normal,
    relu,
    residual,
)

IMAGES = normal(16, 3, 8, 8)


class TestContract(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return DESCRIPTOR

    @pytest.fixture
    def source(self):
        return residual()

    @pytest.fixture
    def batches(self):
        return [Batch({"data": IMAGES[:4]}), Batch({"data": IMAGES[4:7]})]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    return Opened(residual(), IMAGES, tmp_path_factory.mktemp("residual"))


def operators(model):
    return [node.op for node in model.graph.nodes.values() if node.op != "null"]


def test_the_baseline_is_fused(opened):
    assert operators(opened.fused) == [
        *("_sg_mkldnn_conv", "Pooling", "_sg_mkldnn_conv", "_sg_mkldnn_conv", "_sg_mkldnn_fully_connected")
    ]
    assert opened.sites == ["stem", "first", "second", "scores"]
    assert opened.error(opened.fused) < 1e-5


def test_integers_pass_from_one_convolution_to_the_next(opened):
    assert operators(opened.built(floats=["scores"])).count("_contrib_dequantize") == 1
    assert opened.built().integer_operators() == 5


def test_any_sites_can_stay_in_float(opened):
    for count in range(1, 4):
        for floats in itertools.combinations(opened.sites, count):
            model = opened.built(floats=floats)
            assert 1e-4 < opened.error(model) < 0.04
            assert model.integer_operators() == 4 - count + ("stem" not in floats)


@pytest.mark.parametrize("option", ["static", "weight-only"])
def test_every_knob_reaches_the_kernels(opened, option):
    usual = opened.output(opened.built(option))
    for knob in opened.space.layout.knobs:
        # Integer kernels take no zero point for each channel.
        if option in knob.applies_to and (option, knob.name) != ("static", "weight_scheme"):
            models = [opened.built(option, **{knob.name: value}) for value in knob.values[1:]]
            assert max(map(opened.error, models)) < (0.5 if knob.name == "calibration" else 0.06)
            assert any((opened.output(model) != usual).any() for model in models), knob.name
    assert opened.error(opened.built(option, granularity="per_tensor", weight_scheme="asymmetric")) < 0.06


def test_tensors_show_where_the_error_starts(opened):
    batch = Batch(opened.inputs)
    before, after = (opened.space.tensors(opened.recipe(floats=f), batch) for f in (opened.sites, ["stem"]))
    assert list(after) == opened.sites
    np.testing.assert_array_equal(before["stem"], after["stem"])
    assert 0 < np.abs(before["first"] - after["first"]).max() < 0.05 * before["first"].max()


def test_every_site_is_profiled(opened):
    for recipe in (opened.recipe(), opened.recipe("float")):
        costs = opened.space.costs(recipe, timed=True)
        assert all(cost.seconds > 0 and cost.macs > 0 for cost in costs.values())
    assert set(costs["second"].handover) == {"stem", "first"}


@pytest.mark.parametrize("target", ["portable", "host"])
@pytest.mark.parametrize("kind", ["dense", "convolution", "after a relu"])
def test_sums_of_large_products_do_not_saturate(kind, target, tmp_path):
    given = {"last_weight": np.ones((16, 64, 1, 1)), "last_bias": np.zeros(16)}
    if kind == "dense":
        symbol = S.FullyConnected(DATA, num_hidden=16, name="last")
        given["last_weight"] = np.ones((16, 64))
    elif kind == "convolution":
        symbol = conv(DATA, "last", 16, (1, 1))
    else:
        symbol = conv(relu(conv(DATA, "copy", 64, (1, 1))), "last", 16, (1, 1))
        given |= {"copy_weight": np.eye(64).reshape(64, 64, 1, 1), "copy_bias": np.zeros(64)}
    ones = np.ones((4, 64, 1, 1), np.float32)
    opened = Opened(checkpoint(symbol, ones.shape, **given), ones, tmp_path, target=target)
    np.testing.assert_allclose(opened.output(opened.built(calibration="minmax")), 64, rtol=0.01)


@pytest.mark.parametrize("granularity", ["per_channel", "per_tensor"])
@pytest.mark.parametrize("dense", [True, False])
def test_a_vanishing_filter_keeps_its_bias(dense, granularity, tmp_path):
    weight = normal(8, 3, 8, 8) / 14
    weight[0] *= 1e-9
    weight[1:3] = 0
    bias = np.array([5, -5, 0, 1, 1, 1, 1, 1])
    symbol = (
        S.FullyConnected(DATA, num_hidden=8, name="x") if dense else conv(DATA, "x", 8, (8, 8), pad=(0, 0))
    )
    source = checkpoint(
        symbol, IMAGES.shape, x_weight=weight.reshape(8, -1) if dense else weight, x_bias=bias
    )
    opened = Opened(source, IMAGES[::-1] + 0.1, tmp_path)
    output = opened.output(opened.built(granularity=granularity, calibration="minmax")).reshape(16, 8)
    np.testing.assert_allclose(output[:, :3], np.broadcast_to(bias[:3], (16, 3)), atol=0.08)


def test_the_convolution_multiplies_by_our_own_integers(tmp_path):
    """Each sample reads out one weight of each filter. A second rounding would be off by up to half a step."""
    weight = normal(8, 64, 1, 1)
    weight *= -4 / np.take_along_axis(weight, np.abs(weight).argmax(1)[:, None], 1)
    source = checkpoint(conv(DATA, "x", 8, (1, 1), no_bias=True), (1, 64, 1, 1), x_weight=weight)
    picks = np.eye(64, dtype=np.float32).reshape(64, 64, 1, 1)
    opened = Opened(source, picks, tmp_path, compensate=False, correct_bias=False)
    grid = weight_grid(weight.reshape(1, 8, 64), WeightFormat(7))
    steps = opened.output(opened.built(calibration="minmax")).reshape(64, 8).T / grid.scale[0]
    expected = grid.quantize(weight.reshape(1, 8, 64))[0]
    inner = np.abs(expected) < 64
    assert np.abs(steps - expected)[inner].max() < 0.3  # the output's own rounding


@pytest.mark.parametrize("dense", [True, False])
def test_the_repairs_of_rounding_reach_the_kernels(dense, tmp_path):
    alike = 2 * normal(400, 1, 1, 1) + normal(400, 256, 1, 1, seed=1) / 4
    weight = normal(8, 256, seed=2) ** 3  # with outliers, so that the weights' rounding matters most
    weight -= weight.mean(1, keepdims=True)
    symbol = S.FullyConnected(DATA, num_hidden=8, name="x") if dense else conv(DATA, "x", 8, (1, 1))
    source = checkpoint(symbol, alike.shape, x_weight=weight if dense else weight[..., None, None])

    def error(inputs, **repairs):
        options = {"compensate": False, "correct_bias": False, "smooth": False} | repairs
        opened = Opened(source, inputs, tmp_path, **options)
        return opened.error(opened.built())

    assert error(alike, compensate=True) < 0.6 * error(alike)
    offset = alike - alike.mean(1, keepdims=True) + 3
    assert error(offset, correct_bias=True) < 0.6 * error(offset)


def _shapes():
    first, side = conv(DATA, "a"), conv(DATA, "b")
    rectified, shared = relu(first), S.var("shared_weight")
    pooled = S.Pooling(rectified, kernel=(3, 3), pad=(1, 1), pool_type="avg")
    rows = S.reshape(DATA, (0, 3, 64))
    uneven = S.broadcast_mul(rows, S.exp(S.arange(64) / 16))
    return {
        "an output that is also rectified": S.Group([first, conv(rectified, "c")]),
        "a sum without a relu": conv(first + side, "c"),
        "a sum with its own input": rectified + conv(rectified, "c"),
        "a sum with the model's input": relu(conv(DATA, "c", 3) + DATA),
        "a tensor added to itself": first + first,
        "an addend that is read again": S.Group([relu(conv(rectified, "c") + side), conv(side, "d")]),
        "a rectified addend": conv(relu(conv(DATA, "c") + rectified), "d", num_group=8),
        "relu6 around depthwise": conv(S.clip(conv(S.clip(conv(DATA * 9, "c"), 0, 6), "d", num_group=8), 0, 6), "e"),
        "a clip below zero": conv(S.clip(first, -1, 1), "c"),
        "groups, strides and dilation": conv(rectified, "c", num_group=2, stride=(2, 2), dilate=(2, 2)),
        "wide groups": conv(relu(conv(DATA, "c", 16)), "d", 16, num_group=2),
        "a depth multiplier": conv(rectified, "c", 16, num_group=8),
        "leaky and tanh": S.Activation(conv(S.LeakyReLU(first, slope=0.1), "c"), act_type="tanh"),
        "branches": conv(S.concat(relu(side), conv(pooled, "c"), rectified), "d"),
        "unsigned and signed parts": conv(S.concat(relu(side), first), "d", 16, num_group=16),
        "a full pooling": conv(S.Pooling(first, kernel=(3, 3), stride=(2, 2), pooling_convention="full"), "c"),
        "shared weights": S.BatchNorm(conv(DATA, "c", weight=shared)) + conv(-DATA, "d", weight=shared),
        "a norm first": conv(relu(S.BatchNorm(first * 2, fix_gamma=False)), "c"),
        "one dimension": conv(relu(conv(rows, "c", kernel=(3,))), "d", kernel=(3,)),
        "three dimensions": conv(S.reshape(DATA, (0, 3, 4, 4, 4)), "c", kernel=(3, 3, 3)),
        "a sequence": S.FullyConnected(uneven, num_hidden=8, flatten=False),
        "a deconvolution": S.Deconvolution(rectified, kernel=(2, 2), stride=(2, 2), num_filter=4),
        "a loss": S.SoftmaxOutput(S.BatchNorm(S.FullyConnected(S.Dropout(rectified), num_hidden=5))),
    }  # fmt: skip


@pytest.mark.parametrize(("name", "symbol"), _shapes().items(), ids=list(_shapes()))
def test_graph_shapes(name, symbol, tmp_path):
    opened = Opened(checkpoint(symbol, IMAGES.shape), IMAGES, tmp_path)
    assert opened.error(opened.fused) < 1e-5
    assert 0 < opened.error(opened.built("float16")) < 2e-3
    assert 0 < opened.error(opened.built("weight-only")) < 0.02
    for floats in ([], opened.sites[:1], opened.sites[1:]):
        assert opened.error(opened.built(floats=floats)) < 0.06
    assert opened.built().integer_operators()


def test_a_model_zoo_network(tmp_path):
    images = normal(4, 3, 32, 32)
    block = initialized(mx.gluon.model_zoo.vision.mobilenet_v2_0_25(classes=10), images)
    opened = Opened(block, images, tmp_path, compensate=False)
    model = opened.built()
    assert model.integer_operators() == len(opened.sites) == 54
    assert opened.error(model) < 0.15


def test_a_table_is_stored_in_fewer_bits(tmp_path):
    block = nn.HybridSequential()
    block.add(nn.Embedding(500, 64), nn.Dense(4, flatten=False))
    tokens = np.random.default_rng(0).integers(0, 500, (8, 5)).astype(np.float32)
    opened = Opened(initialized(block, tokens), tokens, tmp_path)
    model = opened.built("weight-only")
    assert opened.error(model) < 0.02
    assert model.files[1].stat().st_size * 3.5 < opened.fused.files[1].stat().st_size


def test_what_stays_in_float_has_a_reason(tmp_path):
    symbol = S.softmax(
        S.FullyConnected(conv(DATA, "a"), S.var("w", shape=(4, 512)) * 2, num_hidden=4, name="b")
    )
    opened = Opened(checkpoint(symbol, IMAGES.shape), IMAGES, tmp_path)
    coverage = opened.space.coverage(opened.recipe())
    assert "not finite float32 parameters" in coverage.unconverted["b"]
    assert coverage.weight_share < 0.1


def test_a_quantized_model_is_refused(opened, tmp_path):
    with pytest.raises(InputError, match="quantized already"):
        Opened(opened.built().native.checkpoint(), IMAGES, tmp_path)
