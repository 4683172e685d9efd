"""What the saved files compute, in plain OpenVINO under its default options."""

import numpy as np
import pytest

import lpcore
from lpcore_openvino import driver
from tests.openvino.support import HAS_BFLOAT16, as_ir, infer, infer_apart, nodes, products
from tests.ort import transformers
from tests.ort.support import convnet, error, feeds, mlp, model, normal, run

IMAGES, ROWS = feeds(2, 3, 16, 16), feeds(16, 64)
TEXTS = [transformers.tokens(4, 12, seed) for seed in range(12)]
FLOAT32 = {driver.PRECISION: "f32"}
with_bfloat16 = pytest.mark.skipif(not HAS_BFLOAT16, reason="needs a CPU with bfloat16")
on_x86 = pytest.mark.skipif(driver.is_arm(), reason="needs an x86 CPU")


def separable(size="8, 8", spread=100.0):
    """Channels of very different sizes meet a depthwise convolution, behind an activation that no scale passes."""
    sizes = np.geomspace(1, spread, 16, dtype=np.float32).reshape(16, 1, 1, 1)
    return model(
        f"""(float[N, 8, {size}] x) => (float[N, 8, {size}] y) {{
            [expand] a = Conv(x, u, bias)  b = HardSwish(a)
            [depthwise] c = Conv<pads = [1, 1, 1, 1], group = 16>(b, v)  [project] y = Conv(c, w)
        }}""",
        u=normal(16, 8, 1, 1) * sizes,
        bias=normal(16),
        v=normal(16, 1, 3, 3) / sizes,
        w=normal(8, 16, 1, 1),
    )


def attention():
    return model(
        """(float[N, T, 64] x) => (float[N, T, 64] y) {
            q = MatMul(x, a)  k = MatMul(x, b)  v = MatMul(x, c)
            q4 = Reshape(q, split)  k4 = Reshape(k, split)  v4 = Reshape(v, split)
            qh = Transpose<perm = [0, 2, 1, 3]>(q4)  kh = Transpose<perm = [0, 2, 3, 1]>(k4)
            vh = Transpose<perm = [0, 2, 1, 3]>(v4)
            s = MatMul(qh, kh)  p = Softmax(s)  m = MatMul(p, vh)
            t = Transpose<perm = [0, 2, 1, 3]>(m)  y = Reshape(t, join)
        }""",
        **{name: normal(64, 64, seed=seed, scale=0.08) for seed, name in enumerate("abc")},
        split=np.array([0, 0, 2, 32]),
        join=np.array([0, 0, 64]),
    )


def test_every_layer_runs_on_an_integer_kernel(opened):
    space = opened(convnet(), IMAGES)
    path = space.build()
    assert [site.name for site in space.layout.sites][:3] == ["stem", "first", "second"]
    assert products(path) == {"int8": 6}
    assert space.error(path) < 0.03
    assert not [why for why in space.space.coverage(space.recipe()).unconverted.values() if "kernel" in why]


def test_only_inputs_have_quantizers(opened):
    assert len(nodes(opened(mlp(), ROWS).build(), "FakeQuantize")) == 2


def test_a_layer_that_gets_no_integer_kernel_is_reported(opened, monkeypatch):
    space = opened(mlp(), ROWS)
    monkeypatch.setattr("lpcore_openvino.writer.quantizers.LEVELS", 1000)  # more than 8 bits hold
    coverage = space.space.coverage(space.recipe())
    assert set(coverage.unconverted.values()) == {"the runtime found no integer kernel for it"}
    assert coverage.weight_share == 0


def test_a_shortcut_with_a_convolution_is_added_as_integers(opened):
    net = model(
        """(float[N, 8, 8, 8] x) => (float[N, 8, 8, 8] y) {
            [a] a = Conv(x, u)  b = Relu(a)  [b] c = Conv(b, v, bias)  [shortcut] s = Conv(x, w)
            d = Add(c, s)  e = Relu(d)  [last] y = Conv(e, t)
        }""",
        **{name: normal(8, 8, 1, 1, seed=seed) for seed, name in enumerate("uvwt")},
        bias=normal(8),
    )
    space = opened(net, feeds(2, 8, 8, 8))
    assert len(nodes(path := space.build(), "FakeQuantize")) == 4
    assert space.error(path) < 0.04


def test_a_depthwise_convolution_gets_a_scale_for_each_channel(opened):
    data = feeds(2, 8, 8, 8)
    scaled, plain = opened(separable(spread=60), data), opened(separable(spread=60), data, smooth=False)
    assert products(path := scaled.build()) == {"int8": 3}
    assert scaled.error(path) < 0.4 * plain.error(plain.build())


@pytest.mark.parametrize("calibrated", [(1, 1), (8, 8)])
def test_an_image_of_one_position_is_right(opened, calibrated):
    """There, the runtime's kernel for a scale for each channel is not."""
    space = opened(separable("H, W", spread=4), feeds(16, 8, *calibrated))
    path = space.build()
    errors = [space.error(path, feed) for feed in feeds(1, 8, 1, 1, count=8)]
    assert np.median(errors) < 0.15


@pytest.mark.parametrize("style", [transformers.Style(), transformers.Style(sdpa=True, dynamo=True)])
def test_attention_runs_on_integers_as_an_option(opened, style):
    space = opened(transformers.encoder(style), TEXTS)
    attention = {layer.name: "float" for layer in space.backend.layers if not layer.weights}
    whole, without = space.build(), space.build("static", attention)
    assert len(attention) == 2
    assert len(nodes(whole, "FakeQuantize")) == len(nodes(without, "FakeQuantize")) + 4
    assert max(space.error(whole), space.error(without)) < 0.1


def test_a_product_behind_a_transpose_is_a_layer_like_any(opened):
    text = """(float[N, 64, 4] x) => (float[N, 4, 32] y) {
        t = Transpose<perm = [0, 2, 1]>(x) m = MatMul(t, w) y = Softmax(m) }"""
    space = opened(model(text, w=normal(64, 32, scale=0.1)), feeds(8, 64, 4))
    assert products(path := space.build()) == {"int8": 1}
    assert space.error(path) < 0.03


@pytest.mark.parametrize(("net", "data"), [(convnet(), IMAGES), (mlp(), ROWS)], ids=["convnet", "mlp"])
def test_the_untouched_model_stays_in_float32(opened, net, data):
    space = opened(net, data)
    assert set(products(path := space.build("float"))) == {"f32"}
    assert space.error(path) < 1e-5


@with_bfloat16
def test_a_fragile_site_stays_in_float32_among_narrower_ones(opened):
    space = opened(convnet(), IMAGES)
    assert products(space.build("bfloat16")) == {"bf16": 6}
    assert products(space.build("bfloat16", {"first": "float", "head": "float"})) == {"bf16": 4, "f32": 2}
    assert products(space.build("static", {"first": "bfloat16", "head": "float"})) == {
        "int8": 4,
        "bf16": 1,
        "f32": 1,
    }


def test_bfloat16_weights_take_half_the_room_and_run_anywhere(opened):
    space = opened(mlp(width=1024), ROWS)
    narrow, whole = (
        space.build(option).with_suffix(".bin").stat().st_size for option in ("bfloat16", "float")
    )
    assert narrow < 0.55 * whole
    assert 1e-4 < space.error(space.build("bfloat16"), **FLOAT32) < 5e-3


@pytest.mark.parametrize(
    ("option", "share", "most"), [("float16", 0.55, 1e-3), ("weight-only", 0.3, 0.01), ("int4", 0.2, 0.15)]
)
@pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
@pytest.mark.parametrize("width", [1024, 1000])
def test_stored_weights(opened, option, share, most, scheme, width):
    space = opened(mlp(width=width), ROWS, resource="bytes")
    path = space.build(option, weight_scheme=scheme)
    assert path.with_suffix(".bin").stat().st_size < share * 4 * 74 * width
    assert space.error(path) < most


def test_transposed_and_grouped_weights_are_stored_in_their_own_layout(opened):
    text = """(float[N, 4, 6, 6] x) => (float[N, 6, 14, 14] y) {
        a = ConvTranspose<strides = [2, 2]>(x, u)  y = ConvTranspose<group = 2>(a, v) }"""
    space = opened(
        model(text, u=normal(4, 8, 2, 2), v=normal(8, 3, 3, 3)), feeds(2, 4, 6, 6), resource="bytes"
    )
    assert len(space.layout.sites) == 2
    assert 0 < space.error(space.build("weight-only")) < 0.02


def test_a_shared_weight_is_stored_once(opened):
    net = model(
        "(float[N, 128] x) => (float[N, 128] y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, w) }",
        w=normal(128, 128),
    )
    space = opened(net, feeds(16, 128))
    assert (path := space.build()).with_suffix(".bin").stat().st_size < 1.2 * 128 * 128
    assert space.error(path) < 0.05


def test_an_ir_file_with_float16_weights_is_quantized(opened, tmp_path):
    space = opened(convnet(), IMAGES, source=as_ir(tmp_path, convnet(), compress=True))
    assert products(path := space.build()) == {"int8": 6}
    assert space.error(path) < 0.03


def test_site_costs_follow_the_work(opened):
    text = "(float[N, 8] x) => (float[N, 2048] y) { [small] a = MatMul(x, u) b = Relu(a) y = MatMul(b, v) }"
    space = opened(
        model(text, u=normal(8, 2048), v=normal(2048, 2048)), feeds(16, 8, count=2), compensate=False
    )
    costs = space.space.costs(space.recipe("float"), timed=True)
    assert costs["y"].macs == 256 * costs["small"].macs
    assert costs["y"].seconds > 0


@on_x86
@pytest.mark.parametrize(
    ("net", "data"), [(convnet(), IMAGES), (attention(), feeds(2, 12, 64))], ids=["convnet", "attention"]
)
def test_a_portable_model_is_as_accurate_on_avx2(opened, net, data):
    space = opened(net, data)
    path, expected = space.build(), run(net, data[0])[0]
    capped = infer_apart(path, data[0], on_avx2=True)
    assert error(capped, expected) < 1.5 * error(infer(path, data[0]), expected)


@on_x86
@pytest.mark.parametrize("target", ["portable", "host"])
def test_only_a_model_for_the_host_may_overflow_on_avx2(opened, target):
    net = model("(float[N, 64] x) => (float[N, 16] y) { y = MatMul(x, w) }", w=np.ones((64, 16), np.float32))
    data = [
        {"x": np.random.default_rng(seed).uniform(0.9, 1, (8, 64)).astype(np.float32)} for seed in range(4)
    ]
    path = opened(net, data, target=target).build()
    wrong = error(infer_apart(path, data[0], on_avx2=True), run(net, data[0])[0])
    assert (wrong > 0.1) == (target == "host" and not driver.saturates())


def test_a_mean_over_tokens_before_a_product_is_right(opened):
    """There, too, the runtime's kernel for a scale for each channel is not."""
    text = "(float[N, T, 32] x) => (float[N, 8] y) { m = ReduceMean<axes = [1], keepdims = 0>(x) y = MatMul(m, w) }"
    data = [{"x": feed["x"] * np.geomspace(1, 30, 32, dtype=np.float32)} for feed in feeds(4, 12, 32)]
    space = opened(model(text, w=normal(32, 8)), data)
    assert space.error(space.build()) < 0.05


@pytest.mark.parametrize(("kind", "dtype"), [("double", "float64"), ("float16", "float16")])
def test_a_model_in_another_float_type_is_declined_for_that(opened, kind, dtype):
    text = f"({kind}[N, 64] x) => ({kind}[N, 8] y) {{ [head] a = MatMul(x, w)  y = Relu(a) }}"
    with pytest.raises(lpcore.InputError, match=rf"MatMul \(head\): it computes in {dtype}, .*onnxruntime"):
        opened(model(text, w=normal(64, 8).astype(dtype)), feeds(4, 64, dtype=dtype))
