"""Smoothing scales are folded into the layer before wherever nothing else can see that."""

import itertools

import numpy as np
import onnx
import pytest

import lpcore
from tests.ort import transformers
from tests.ort.support import error, feeds, model, normal, run

WIDTH = 64
OUTLIERS = np.where(np.arange(WIDTH) < 2, 40, 1).astype(np.float32)
WEIGHTS = {
    "gain": OUTLIERS,
    "bias": normal(WIDTH, scale=0.3) * OUTLIERS,
    "loud": normal(WIDTH, WIDTH, scale=0.1) * OUTLIERS,
    "loud_rows": (normal(WIDTH, WIDTH, scale=0.1) * OUTLIERS).T.copy(),
    "plain": normal(WIDTH, WIDTH, seed=1, scale=0.1),
    "w": normal(WIDTH, WIDTH, seed=2) / OUTLIERS[:, None],
    "v": normal(WIDTH, WIDTH, seed=3) / OUTLIERS[:, None],
    "one": np.ones((WIDTH, 1), np.float32),
}
NORM = "h = LayerNormalization(x, gain, bias)"
LAST = "[last] y = MatMul(h, w)"
RELU = f"[first] a = MatMul(x, loud)  b = Add(a, bias)  h = Relu(b)  {LAST}"
PAIR = f"{NORM}  [left] a = MatMul(h, w)  [right] b = MatMul(h, v)  y = Add(a, b)"
DATA = feeds(16, WIDTH)


def net(body, outputs=""):
    weights = {name: array for name, array in WEIGHTS.items() if name in body}
    return model(f"(float[N, 64] x) => (float[N, 64] y{outputs}) {{ {body} }}", **weights)


def divisions(path):
    """How many Mul nodes apply smoothing scales."""
    nodes = onnx.load(path).graph.node
    return sum(node.op_type == "Mul" and node.input[1].startswith("smoothing") for node in nodes)


def unfolded(space, monkeypatch, choices=None, **knobs):
    """The same build with every Mul in place."""
    with monkeypatch.context() as patch:
        patch.setattr("lpcore_ort.writer.fold_smoothing", lambda _context, _operators, layers, _keep: layers)
        return space.build(choices, **knobs)


def check(space, monkeypatch, choices=None, **knobs):
    """Holds a build to its unfolded form, and returns how many Mul nodes folding removed."""
    path, reference = space.build(choices, **knobs), unfolded(space, monkeypatch, choices, **knobs)
    for found, expected in zip(run(path, space.data[0]), run(reference, space.data[0]), strict=True):
        assert error(found, expected) < 2e-3  # a few activations may round the other way
    return divisions(reference) - divisions(path)


@pytest.mark.parametrize("approach", ["dynamic", "static"])
@pytest.mark.parametrize(
    "body",
    [
        f"{NORM}  {LAST}",
        f"h = LayerNormalization(x, gain)  {LAST}",
        f"a = Tanh(x)  b = Mul(gain, a)  h = Add(b, bias)  {LAST}",
        f"h = Gemm<transB = 1>(x, loud_rows, bias)  {LAST}",
        f"a = MatMul(x, plain)  b = Tanh(a)  c = MatMul(x, loud)  h = Mul(b, c)  {LAST}",
        f"{NORM}  shape = Shape(h)  a = MatMul(h, w)  y = Reshape(a, shape)",
        RELU,
        PAIR,
    ],
)
def test_scales_fold_into_the_layer_before(opened, monkeypatch, body, approach):
    space = opened(net(body), DATA, approach)
    assert check(space, monkeypatch) == 1
    assert space.build().read_bytes() == space.build().read_bytes()


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (f"{NORM}  a = MatMul(h, w)  y = Add(a, h)", ""),
        (f"{NORM}  {LAST}", ", float[N, 64] h"),
        (f"a = MatMul(x, loud)  h = Softplus(a)  {LAST}", ""),
        (f"a = MatMul(x, loud)  h = Add(a, x)  {LAST}", ""),
        (f"a = MatMul(x, one)  b = Tanh(x)  c = Mul(b, gain)  d = Abs(c)  h = Mul(a, d)  {LAST}", ""),
        ("a = MatMul(x, loud)  h = Relu(a)  b = MatMul(h, w)  y = MatMul(b, loud)", ""),
    ],
    ids=["residual", "output", "not linear", "sum", "broadcast", "shared weight"],
)
def test_scales_stay_where_folding_would_change_something_else(opened, monkeypatch, body, outputs):
    space = opened(net(body, outputs), DATA, "dynamic")
    assert check(space, monkeypatch) == 0
    assert divisions(space.build())


def with_every_option(opened, body):
    options = ("float", "float16", "weight-only", "dynamic", "static", "int4")
    return opened(
        net(body), DATA, "auto", sites=[lpcore.Override(op_type="MatMul", options=options)]
    ), options


def test_readers_of_one_tensor_may_take_any_options(opened, monkeypatch):
    space, options = with_every_option(opened, PAIR)
    for left, right in itertools.product(options, repeat=2):
        removed = check(space, monkeypatch, {"left": left, "right": right})
        assert removed == ({left, right} <= {"dynamic", "static"})


@pytest.mark.parametrize("knobs", [{}, {"granularity": "per_tensor"}, {"weight_scheme": "asymmetric"}])
def test_the_product_before_may_take_any_option(opened, monkeypatch, knobs):
    space, options = with_every_option(opened, RELU)
    folds = ("float",) if "granularity" in knobs else ("float", "weight-only", "dynamic", "static")
    for first, last in itertools.product(options, ("dynamic", "static")):
        assert check(space, monkeypatch, {"first": first, "last": last}, **knobs) == (first in folds)


def test_scales_fold_through_fused_attention_into_v(opened, monkeypatch):
    graph, hidden = transformers.Net(17), transformers.HIDDEN
    x, outliers = graph.embed(), OUTLIERS[:hidden]
    weights = graph("Softmax", transformers.scores(graph, x, x), axis=-1)
    values = graph("MatMul", x, graph.random(hidden, hidden) * outliers)
    split = graph("Reshape", values, [0, -1, transformers.HEADS, transformers.WIDTH])
    mixed = graph("MatMul", weights, graph("Transpose", split, perm=[0, 2, 1, 3]))
    merged = graph("Reshape", graph("Transpose", mixed, perm=[0, 2, 1, 3]), [0, -1, hidden])
    y = graph("MatMul", merged, graph.random(hidden, hidden) / outliers[:, None])
    source = graph.model(y=(y, ["batch", "sequence", hidden]))
    space = opened(source, [transformers.tokens(2, 11, seed) for seed in range(8)], "dynamic")
    assert check(space, monkeypatch, fusion="on") == 1
    assert check(space, monkeypatch, fusion="off") == 0


def test_each_site_keeps_its_own_time_and_its_own_output(opened):
    space = opened(net(RELU), DATA, "dynamic")
    costs = space.space.costs(space.recipe(), timed=True)
    assert all(costs[name].seconds > 0 for name in ("first", "last"))
    tensors = space.space.tensors(space.recipe(), lpcore.Batch(DATA[0]))
    assert error(tensors["first"], DATA[0]["x"] @ WEIGHTS["loud"] + WEIGHTS["bias"]) < 0.05


def test_scales_fold_into_an_rms_norm(opened, monkeypatch):
    source = net(f"h = RMSNormalization(x, gain)  {LAST}")
    source.opset_import[0].version, source.ir_version = 23, 11
    assert check(opened(source, DATA, "dynamic"), monkeypatch) == 1
