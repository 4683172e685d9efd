"""The float rewriting keeps every output, and leaves the operators that it should."""

from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import lpcore
from lpcore_ort.graphs import name_nodes
from lpcore_ort.rewriting import rewrite
from tests.ort.support import error, feeds, model, normal, run

NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "three": 3, "six": 6, "sixth": 0.1666667, "a": 1.3, "b": -0.4}
CONSTANTS = {name: np.float32(number) for name, number in NUMBERS.items()} | {
    "gain": normal(16, 1, 1),
    "offset": normal(1, 16, 1, 1, seed=1),
    "rows": normal(6, 1),
    "margins": np.array([0, 0, 1, 0, 0, 0, 2, 1]),
    "w": normal(16, 16, 1, 1, scale=0.7),
    "v": normal(16, 16, 1, 1, seed=1, scale=0.3),
    "k": normal(16, 4, 3, 3, scale=0.3),
    "bias": normal(16),
    "variance": normal(16, seed=1) ** 2,
}
POINTWISE, PADDED = "y = Conv(r, v)", "y = Conv<pads = [1, 1, 1, 1], group = 4>(r, k, bias)"


def net(body, last=POINTWISE, outputs="", **weights):
    """The body takes `c`, from a convolution, to `r`."""
    ends = f"(float[N, 16, H, W] x) => (float[N, C, A, B] y{outputs})"
    return model(f"{ends} {{ c = Conv(x, w, bias) {body} {last} }}", **CONSTANTS | weights)


def rewritten(source, shape=(2, 16, 6, 5)):
    """The operators of the rewritten model, once it is seen to be valid and to give the same outputs."""
    copy = onnx.ModelProto.FromString(source.SerializeToString())
    name_nodes(graph := ir.serde.deserialize_model(copy))
    rewrite(graph)
    onnx.checker.check_model(after := ir.to_proto(graph))
    assert len({node.name for node in after.graph.node}) == len(after.graph.node)
    feed = {"x": normal(*shape)}
    for found, expected in zip(run(after, feed), run(source, feed), strict=True):
        assert found.shape == expected.shape
        assert error(found, expected) < 1e-5
    return Counter(node.op_type for node in after.graph.node)


HARD_SWISH = {"HardSigmoid": 1, "Mul": 1}
SHIFTED = "s = Add(c, three)  t = Clip(s, zero, six)"


@pytest.mark.parametrize("last", [POINTWISE, PADDED])
@pytest.mark.parametrize(
    ("body", "left"),
    [
        (f"{SHIFTED} u = Mul(c, t)  r = Div(u, six)", HARD_SWISH),
        (f"{SHIFTED} u = Div(t, six)  r = Mul(u, c)", HARD_SWISH),
        (f"{SHIFTED} u = Mul(c, sixth)  r = Mul(u, t)", HARD_SWISH),
        ("s = Add(three, c)  t = Relu(s)  m = Min(t, six)  u = Mul(m, sixth)  r = Mul(c, u)", HARD_SWISH),
        ("s = Mul(c, sixth)  u = Add(s, half)  t = Clip(u, zero, one)  r = Mul(c, t)", HARD_SWISH),
        ("r = HardSwish(c)", HARD_SWISH),
        (f"{SHIFTED} r = Div(t, six)", {"HardSigmoid": 1}),
        ("n = Neg(c)  e = Exp(n)  d = Add(e, one)  r = Div(c, d)", {"Sigmoid": 1, "Mul": 1}),
        ("n = Neg(c)  e = Exp(n)  d = Add(one, e)  r = Reciprocal(d)", {"Sigmoid": 1}),
        ("s = Mul(c, sixth)  r = Max(s, c)", {"LeakyRelu": 1}),
        ("p = Relu(c)  n = Neg(c)  m = Relu(n)  s = Mul(m, gain)  r = Add(p, s)", {"PRelu": 1}),
        ("p = Relu(c)  n = Neg(c)  m = Relu(n)  s = Mul(gain, m)  r = Sub(p, s)", {"PRelu": 1}),
        ("m = Max(c, zero)  r = Min(m, six)", {"Clip": 1}),
        ("s = Mul(c, gain)  t = Sub(offset, s)  u = Div(t, a)  r = Relu(u)", {"Relu": 1}),
        ("t = Relu(c)  r = Mul(t, gain)", {"Relu": 1}),
        ("t = Relu(c)  s = Mul(t, a)  r = Softplus(s)", {"Relu": 1, "Softplus": 1}),
        ("t = Elu(c)  s = Mul(t, a)  r = Pad(s, margins)", {"Elu": 1}),
        (
            "t = Elu(c)  s = Mul(t, gain)  m = ReduceMean<axes = [-1, 2]>(s)  e = Conv(m, w)  g = Sigmoid(e)"
            "  r = Mul(s, g)",
            {"Elu": 1, "GlobalAveragePool": 1, "Conv": 1, "Sigmoid": 1, "Mul": 1},
        ),
        (
            "t = Elu(c)  s = Transpose<perm = [0, 2, 3, 1]>(t)  r = Transpose<perm = [0, 3, 1, 2]>(s)",
            {"Elu": 1},
        ),
    ],
)
def test_each_spelling_takes_its_fastest_form(body, left, last):
    assert rewritten(net(body, last)) - Counter(Conv=2) == left


@pytest.mark.parametrize(
    "affine",
    [
        "s = Mul(t, a)  r = Add(s, b)",
        "r = Sub(t, offset)",
        "r = BatchNormalization(t, bias, bias, bias, variance)",
    ],
)
def test_a_shift_folds_forward_only_where_no_zeros_pad_it(affine):
    assert rewritten(net(f"t = Elu(c) {affine}")) == {"Conv": 2, "Elu": 1}
    assert rewritten(net(f"t = Elu(c) {affine}", PADDED)) == {"Conv": 3, "Elu": 1}


@pytest.mark.parametrize(
    ("body", "outputs", "kept"),
    [
        ("r = Mul(c, rows)", "", "Mul"),
        ("t = Relu(c)  s = Mul(t, b)  r = LeakyRelu(s)", "", "Mul"),
        ("t = Elu(c)  s = Mul(t, a)  r = Mul(s, s)", "", "Mul"),
        ("t = Elu(c)  s = Mul(t, a)  g = GlobalAveragePool(s)  r = Mul(s, g)", "", "Mul"),
        ("t = Elu(c)  s = Mul(t, a)  r = Elu(s)", ", float[N, 16, H, W] s", "Mul"),
        ("s = Mul(c, a)  r = Elu(s)", ", float[N, 16, H, W] c", "Mul"),
        ("r = Pad(c, margins, one)", "", "Pad"),
        ('r = Pad<mode = "edge">(c, margins)', "", "Pad"),
        ("t = Clip(c, zero, six)  r = Mul(c, t)", "", "Clip"),
        ("s = Mul(c, a)  r = Max(s, c)", "", "Max"),
        ("s = Div(c, a)  e = Erf(s)  t = Add(e, one)  u = Mul(c, t)  r = Mul(u, half)", "", "Div"),
    ],
)
def test_what_only_resembles_a_pattern_is_left(body, outputs, kept):
    assert kept in rewritten(net(body, outputs=outputs))


def test_an_output_keeps_its_name_when_its_scale_folds():
    assert rewritten(net("", "s = Mul(c, gain)  y = Add(s, b)")) == {"Conv": 1}


def test_a_softmax_over_channels_is_spelled_out():
    assert "Softmax" not in rewritten(net("r = Softmax<axis = 1>(c)"))
    assert "Softmax" in rewritten(net("r = Softmax<axis = -1>(c)"))


STEPS = [
    *("Mul({}, a)", "Mul(b, {})", "Mul({}, gain)", "Add({}, three)", "Add(offset, {})", "Div({}, six)"),
    *("Sub(one, {})", "Neg({})", "Relu({})", "Clip({}, zero, six)", "Min({}, six)", "Sigmoid({})", "HardSwish({})"),
    *("Conv({}, v)", "Conv<pads = [1, 1, 1, 1], group = 4>({}, k, bias)", "Mul({}, {})", "Add({}, {})"),
    *("MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>({})", "LeakyRelu({})", "Max({}, {})"),
    "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>({})",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_keep_their_outputs(seed):
    rng, removed = np.random.default_rng(seed), 0
    for _ in range(40):
        names, lines = ["c"], []
        for name in [*(f"t{number}" for number in range(rng.integers(2, 9))), "r"]:
            lines.append(f"{name} = {rng.choice(STEPS).format(names[-1], rng.choice(names))}")
            names.append(name)
        source = net("  ".join(lines), rng.choice([POINTWISE, PADDED]))
        if run(source, {"x": normal(2, 16, 6, 5)})[0].std() > 1e-2:
            removed += len(source.graph.node) - rewritten(source).total()
    assert removed > 20


def test_channels_around_a_depthwise_convolution_are_filled_up_only_for_speed():
    source = net(
        "e = Conv(c, up)  h = HardSwish(e)  d = Conv<group = 24>(h, deep)  p = GlobalAveragePool(d)"
        "  q = Conv(p, square)  g = Sigmoid(q)  s = Mul(d, g)  r = Conv(s, down)",
        up=normal(24, 16, 1, 1, scale=0.1),
        deep=normal(24, 1, 3, 3),
        square=normal(24, 24, 1, 1, scale=0.1),
        down=normal(16, 24, 1, 1),
    )
    assert rewritten(source)["Conv"] == 6
    for widens, width in ((True, 32), (False, 24)):
        name_nodes(graph := ir.serde.deserialize_model(source))
        rewrite(graph, widens=widens)
        assert [node.attributes["group"].value for node in graph.graph if "group" in node.attributes] == [
            width
        ]


def test_only_a_rewritten_model_is_a_candidate_in_float(opened):
    data = feeds(2, 16, 6, 5)
    assert not opened(net("r = Relu(c)"), data).layout.rewrites
    space = opened(net(f"{SHIFTED} u = Mul(c, t)  r = Div(u, six)"), data)
    path = space.build(space.layout.mildest.choices)
    assert space.layout.rewrites
    assert [node.op_type for node in onnx.load(path).graph.node] == ["Conv", "HardSigmoid", "Mul", "Conv"]
    assert not onnx.load(path).metadata_props
    assert space.error(path) < 1e-5


def test_a_rewriting_that_changes_the_outputs_is_not_used(opened, monkeypatch, caplog):
    monkeypatch.setattr("lpcore_ort.rewriting.activations._scaled_on", lambda value: (value, 2.0, 0.0))
    space = opened(net(f"{SHIFTED} u = Mul(c, t)  r = Div(u, six)"), feeds(2, 16, 6, 5))
    assert not space.layout.rewrites
    assert "not rewritten, since y differs" in caplog.text
    assert space.error(space.build(space.layout.mildest.choices)) < 1e-5


def test_a_small_file_gets_no_scales_for_channels_that_are_even(tmp_path):
    source = net(f"{SHIFTED} u = Mul(c, t)  r = Div(u, six)", PADDED)
    result = lpcore.tune(source, data=feeds(2, 16, 6, 5), approach="static", objective="size", out=tmp_path)
    assert Counter(node.op_type for node in onnx.load(result.path).graph.node)["Mul"] == 1
