"""The blocks of small networks stay on integers, and stay accurate."""

from collections import Counter

import numpy as np
import onnx
import pytest

from lpcore import Runtime
from lpcore_ort.model import OrtModel
from tests.ort.support import error, feeds, kernels, model, normal, run

IMAGES = feeds(2, 16, 8, 8, count=24)
UNEVEN = np.geomspace(0.003, 6, 16, dtype=np.float32)
CONSTANTS = {
    "zero": np.float32(0),
    "six": np.float32(6),
    "slopes": normal(16, 1, 1, scale=0.8),
    "plane": normal(8, 8),
    "margins": np.array([0, 0, 1, 0, 0, 0, 2, 1]),
    "twice": np.array([1, 1, 2, 2], np.float32),
    "stretch": np.array([1, 1, 1.5, 3], np.float32),
    "halves": np.array([0, 2, 8, 8, 8]),
    "whole": np.array([0, 16, 8, 8]),
    "order": np.arange(16)[::-1],
    "w": normal(16, 16, 1, 1, scale=0.4),
    "u": normal(16, 16, 1, 1, seed=2, scale=0.4),
    "v": normal(16, 16, 3, 3, scale=0.1),
}
FLOAT_WORK = {"Conv", "FusedConv", "Add", "Sigmoid", "HardSigmoid", "PRelu", "Concat", "Relu", "QuickGelu"}
HARD_SWISH, SILU, RELU6 = "r = HardSwish(c)", "g = Sigmoid(c)  r = Mul(c, g)", "r = Clip(c, zero, six)"
EXCITE = "p = ReduceMean<axes = [2, 3]>(c)  e = Conv(p, u)  g = HardSigmoid(e)  r = Mul(g, c)"


def net(body, last="Conv(r, v)", opset=17, **weights):
    ends = "(float[N, 16, 8, 8] x) => (float[N, C, H, W] y)"
    return model(
        f"{ends} {{ [first] c = Conv(x, w) {body} [last] y = {last} }}", opset, **CONSTANTS | weights
    )


def uneven(body, **weights):
    """Channels of very different sizes, which a depthwise convolution brings back to one."""
    deep = normal(16, 1, 3, 3) / UNEVEN.reshape(-1, 1, 1, 1)
    first = CONSTANTS["w"] * UNEVEN.reshape(-1, 1, 1, 1)
    return net(body, "Conv<group = 16>(r, deep)", w=first, deep=deep, **weights)


@pytest.mark.parametrize(
    "body",
    [
        HARD_SWISH,
        SILU,
        EXCITE,
        "r = HardSigmoid<alpha = 0.3, beta = 0.4>(c)",
        "r = PRelu(c, slopes)",
        "r = Add(c, plane)",
        "r = Mul(plane, c)",
        "t = MaxPool<kernel_shape = [1, 1]>(c)  p = Pad(t, margins)  r = LeakyRelu(p)",
        'r = Pad<mode = "reflect">(c, margins)',
        "r = Resize(c, , twice)",
        'r = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(c, , twice)',
        'r = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "ceil">(c, , twice)',
        "r = Resize(c, , stretch)",
        'r = Resize<mode = "linear">(c, , twice)',
        "s = Reshape(c, halves)  t = Transpose<perm = [0, 2, 1, 3, 4]>(s)  r = Reshape(t, whole)",
        "r = Gather<axis = 1>(c, order)",
    ],
)
def test_a_block_stays_on_integers(opened, body):
    space = opened(net(body), IMAGES, calibration="minmax")
    path = space.build(**{"silu": "integer"} if body == SILU else {})
    ran = kernels(path)
    assert (ran["QuantizeLinear"], ran["DequantizeLinear"]) == (1, 1)
    assert not FLOAT_WORK & set(ran)
    assert 0 < space.error(path) < 0.04


def test_silu_can_be_one_float_operator_between_integer_layers(opened):
    space = opened(net(SILU), IMAGES)
    ran = kernels(path := space.build(silu="fused"))
    assert (ran["QuickGelu"], ran["QLinearConv"], ran["QLinearMul"]) == (1, 2, 0)
    assert space.error(path) < 0.04


@pytest.mark.parametrize(
    ("attributes", "is_site"),
    [
        ("dilations = [1, 1]", True),
        ("dilations = [2, 1]", False),
        ("strides = [2, 2], ceil_mode = 1, count_include_pad = 1", False),
    ],
)
def test_an_average_pool_gets_its_integer_kernel_only_where_that_is_right(opened, attributes, is_site):
    space = opened(net(f"[pool] r = AveragePool<kernel_shape = [3, 3], {attributes}>(c)", opset=19), IMAGES)
    assert ("pool" in space.recipe().choices) == is_site
    assert kernels(space.build())["QLinearAveragePool"] == is_site
    assert space.error() < 0.04
    assert not is_site or space.error(space.build({"pool": "float"})) < 0.04


@pytest.mark.parametrize("body", [HARD_SWISH, SILU, RELU6, EXCITE, "r = PRelu(c, slopes)"])
def test_a_depthwise_convolution_gets_a_scale_for_each_channel(opened, body):
    source = uneven(body)
    assert opened(source, IMAGES).error() < 0.6 * opened(source, IMAGES, equalize=False).error()


@pytest.mark.parametrize("body", [HARD_SWISH, SILU, RELU6])
def test_every_mix_of_sites_is_right_around_rescaled_channels(opened, body):
    space = opened(uneven(body), IMAGES)
    names = list(space.recipe().choices)
    for mask in range(2 ** len(names)):
        in_float = {name: "float" for number, name in enumerate(names) if mask >> number & 1}
        assert space.error(path := space.build(in_float)) < 0.06
    assert space.error(path) < 1e-5
    plain = opened(uneven(body), IMAGES, equalize=False).build(in_float)
    assert Counter(n.op_type for n in onnx.load(path).graph.node) == Counter(
        n.op_type for n in onnx.load(plain).graph.node
    )


@pytest.mark.parametrize("body", [HARD_SWISH, SILU, "r = HardSigmoid(c)"])
def test_a_range_leaves_out_what_the_activation_hides(opened, body):
    data = [{"x": np.abs(feed["x"])} for feed in IMAGES]
    source = net(
        body, w=np.where(np.arange(16)[:, None, None, None] % 2, -5, CONSTANTS["w"]).astype(np.float32)
    )
    errors = [opened(source, data, equalize=False, clip_hidden=clips).error() for clips in (True, False)]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("body", [HARD_SWISH, f"h = HardSwish(c)  {EXCITE.replace('c)', 'h)')}"])
def test_the_mean_error_of_a_rounded_input_moves_into_the_bias(opened, body):
    """One loud channel makes the steps so coarse that the others' negative values are all rounded one way."""
    loudness = np.array([40, *[0.5] * 15], np.float32).reshape(-1, 1, 1, 1)
    quiet = (np.arange(16) > 0).astype(np.float32).reshape(1, -1, 1, 1)
    source = net(
        body, w=CONSTANTS["w"] * loudness, v=np.abs(CONSTANTS["v"]) * quiet, u=CONSTANTS["u"] * quiet
    )
    feed = feeds(64, 16, 8, 8, count=1, seed=2)[0]

    def drift(corrects):
        path = opened(source, IMAGES, equalize=False, correct_drift=corrects).build()
        return error(*(run(each, feed)[0].mean(axis=(0, 2, 3)) for each in (path, source)))

    assert drift(True) < 0.3 * drift(False)


def detector():
    """A head that gives a distribution over 8 bins for each of two edges, and a score."""
    return model(
        """(float[N, 16, 8, 8] x) => (float[N, 1, 2, 64] boxes, float[N, 16, 6, 6] scores) {
            [stem] c = Conv(x, w)
            r = Relu(c)
            [edges] e = Conv(r, u)
            s = Reshape(e, bins)
            p = Softmax<axis = 1>(s)
            [decode] boxes = Conv(p, counts)
            [classes] logits = Conv(r, v)
            scores = Sigmoid(logits)
        }""",
        **{name: CONSTANTS[name] for name in "wuv"},
        bins=np.array([0, 8, 2, 64]),
        counts=np.arange(8, dtype=np.float32).reshape(1, 8, 1, 1),
    )


def test_only_a_detectors_decoding_stays_in_float(opened):
    space = opened(detector(), IMAGES)
    recipe = space.recipe()
    assert recipe.choices == {"stem": "static", "edges": "static", "decode": "float", "classes": "static"}
    assert "decodes" in space.space.coverage(recipe).unconverted["decode"]
    ran = kernels(path := space.build())
    assert (ran["QLinearConv"], ran["MatMulInteger"]) == (2, 1)  # the edges' logits are not rounded
    assert space.error(path) < 0.03


def test_the_rare_extremes_of_an_answer_are_not_clipped(opened):
    data = feeds(16, 16, 8, 8, count=64)
    source = model("(float[N, 16, 8, 8] x) => (float[N, 16, 6, 6] y) { y = Conv(x, v) }", v=CONSTANTS["v"])
    path = opened(source, data, calibration="mse").build()
    found, expected = (max(run(each, feed)[0].max() for feed in data) for each in (path, source))
    assert found == pytest.approx(expected, rel=0.02)


def test_a_last_sigmoids_scores_keep_their_order_near_zero(opened):
    last = "Sigmoid(logits)"
    source = net("r = Relu(c)  logits = Conv(r, v, low)", last, low=np.full(16, -10, np.float32))
    assert opened(source, IMAGES).error() < 0.1


@pytest.mark.parametrize("body", [HARD_SWISH, SILU, RELU6])
def test_integer_only_has_no_float_around_uneven_channels(opened, body):
    graph = onnx.load(opened(uneven(body), IMAGES, target="integer-only").build()).graph
    kinds = Counter(node.op_type for node in graph.node)
    assert (kinds["QuantizeLinear"], kinds["DequantizeLinear"], kinds["Min"]) == (1, 1, 0)


@pytest.mark.parametrize(
    "body",
    [
        "r = Pad(c, two, , axes)",
        "r = Resize<axes = [3]>(c, , wider)",
        "r = Resize<axes = [3, -2]>(c, , , two)",
    ],
)
def test_a_pad_or_resize_of_some_axes_runs_between_integer_layers(opened, body):
    given = {"two": np.array([5, 9]), "axes": np.array([-1]), "wider": np.array([2], np.float32)}
    assert opened(net(body, opset=18, **given), IMAGES).error() < 0.04


def test_convolutions_that_share_their_filters_run_as_on_arm(opened):
    space = opened(net("t = Conv(c, v)  r = Relu(t)"), IMAGES, target="arm64")
    found = OrtModel(space.build(), Runtime(1, "arm64")).run(IMAGES[0])["y"]
    assert error(found, run(space.source, IMAGES[0])[0]) < 0.04


def test_an_optional_input_that_the_data_feeds_counts_in_calibration(opened):
    source = model(
        """(float[N, 16, 8, 8] x, float[1] gain) => (float[N, 16, 6, 6] y) {
            c = Conv(x, w)  h = HardSwish(c)  r = Mul(h, gain)  y = Conv(r, v)
        }""",
        w=CONSTANTS["w"],
        v=CONSTANTS["v"],
        gain=np.ones(1, np.float32),
    )
    assert opened(source, [feed | {"gain": np.full(1, 3, np.float32)} for feed in IMAGES]).error() < 0.04
