"""What each option becomes, and that the runtime runs it on the kernels it is meant for."""

import numpy as np
import onnx
import pytest

import lpcore
from lpcore.testing import AdaptorSuite
from lpcore_ort import lpcore_adaptors
from tests.ort import transformers
from tests.ort.support import convnet, feeds, kernels, mlp, model, normal, run

IMAGES = feeds(2, 3, 16, 16)
SENTENCES = [transformers.tokens(2, length, seed=length) for length in range(4, 20)]


class TestContract(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return lpcore_adaptors()[0]

    @pytest.fixture(params=["convnet", "encoder"])
    def kind(self, request):
        return request.param

    @pytest.fixture
    def source(self, kind):
        return convnet() if kind == "convnet" else transformers.encoder()

    @pytest.fixture
    def batches(self, kind):
        return [lpcore.Batch(feed) for feed in (IMAGES if kind == "convnet" else SENTENCES)[:4]]


def test_a_static_convnet_runs_in_integers_from_end_to_end(opened):
    space = opened(convnet(), IMAGES, smooth=False)
    ran = kernels(space.build(silu="integer"))
    assert (ran["QLinearConv"], ran["QuantizeLinear"]) == (5, 1)
    between = ["Add", "Mul", "Sigmoid", "LeakyRelu", "Concat", "AveragePool", "GlobalAveragePool"]
    assert all(ran[f"QLinear{name}"] == 1 for name in between)
    assert not {"Conv", "Gemm", "Relu", "BatchNormalization"} & set(ran)


@pytest.mark.parametrize(
    "knobs",
    [
        {},
        *({"calibration": method} for method in ("minmax", "percentile", "kl")),
        {"granularity": "per_tensor"},
        {"weight_scheme": "asymmetric"},
        {"weight_scheme": "asymmetric", "granularity": "per_tensor"},
        {"activation_scheme": "symmetric"},
    ],
    ids=str,
)
def test_every_knob_gives_another_close_model(opened, knobs):
    space = opened(convnet(), IMAGES)
    path = space.build(**knobs)
    assert space.error(path) < 0.04
    assert kernels(path)["QLinearConv"] == 5
    assert (path.read_bytes() == space.build().read_bytes()) == (not knobs)


def test_any_site_can_fall_back_and_the_runtime_leaves_it_in_float(opened):
    space = opened(convnet(), IMAGES)
    for site in space.layout.sites:
        path = space.build({site.name: "float"})
        assert space.error(path) < 0.04
        assert kernels(path)["QLinearConv"] == (4 if site.kind == "Conv" else 5)


def test_equalization_leaves_float_as_it_was_and_rescues_uneven_channels(opened):
    spread = np.geomspace(1, 50, 8, dtype=np.float32)
    net = model(
        """(float[N, 4, 8, 8] x) => (float[N, 8, 8, 8] y) {
            a = Conv(x, u, b)  c = Relu(a)  d = Conv<group = 8>(c, v)  e = Add(c, d)  y = Conv(e, w)
        }""",
        u=normal(8, 4, 1, 1) * spread[:, None, None, None],
        b=spread / 4,
        v=normal(8, 1, 1, 1),
        w=normal(8, 8, 1, 1) / spread[:, None, None],
    )
    equalized, plain = (opened(net, feeds(2, 4, 8, 8), equalize=flag) for flag in (True, False))
    assert equalized.error(equalized.build(equalized.layout.mildest.choices)) < 1e-5
    assert equalized.error() < plain.error() / 3


def test_a_residual_branch_spends_no_range_on_what_the_relu_hides(opened):
    net = model(
        """(float[N, 8, 6, 6] x) => (float[N, 8, 6, 6] y) {
            a = Conv(x, u, b)  c = Conv(x, v)  d = Add(a, c)  e = Relu(d)  y = Conv(e, w)
        }""",
        b=np.array([-500] + [0] * 7, np.float32),
        **{name: normal(8, 8, 1, 1, seed=seed) for seed, name in enumerate("uvw")},
    )
    assert opened(net, feeds(2, 8, 6, 6), equalize=False).error() < 0.04


@pytest.mark.parametrize("approach", ["static", "dynamic"])
def test_smoothing_rescues_an_input_with_outliers(opened, approach):
    outliers = np.where(np.arange(64) < 2, 60, 1).astype(np.float32)
    net = model(
        "(float[N, 64] x) => (float[N, 32] y) { y = MatMul(x, w) }", w=normal(64, 32) / outliers[:, None]
    )
    data = [{"x": feed["x"] * outliers} for feed in feeds(16, 64)]
    assert opened(net, data, approach).error() < opened(net, data, approach, smooth=False).error() / 3


def test_each_rounding_repair_lowers_the_error(opened):
    mixing = normal(4, 64)
    data = [{"x": 3 + feed["x"] @ mixing} for feed in feeds(64, 4)]

    def error(**options):
        return opened(mlp(), data, "weight-only", **options).error()

    assert error() < error(compensate=False) / 2
    assert error(compensate=False) < error(compensate=False, correct_bias=False) / 1.2


@pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
@pytest.mark.parametrize(
    ("option", "bits", "tolerance"), [("float16", 16, 1e-3), ("weight-only", 8, 0.02), ("int4", 4.5, 0.2)]
)
def test_stored_weights_shrink_the_file(opened, option, bits, tolerance, scheme):
    net = model(
        "(float[N, 300] x) => (float[N, 200] y) { [only] a = MatMul(x, w)  y = Add(b, a) }",
        w=normal(300, 200),
        b=normal(200, scale=10),
    )
    space = opened(net, feeds(16, 300), "weight-only")
    path = space.build({"only": option}, weight_scheme=scheme)
    assert 0 < space.error(path) < tolerance
    assert path.stat().st_size == pytest.approx(net.ByteSize() * bits / 32, rel=0.13)
    assert not {"Cast", "Mul", "DequantizeLinear"} & set(kernels(path))  # decoded once, on load


@pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
@pytest.mark.parametrize("option", ["float16", "weight-only"])
def test_a_tied_embedding_is_stored_once(opened, option, scheme):
    net = model(
        "(int64[N] x) => (float[N, 500] y) { [table] a = Gather(w, x)  [head] y = Gemm<transB = 1>(a, w) }",
        w=normal(500, 64),
    )
    space = opened(net, [{"x": np.arange(8)}], "weight-only")
    path = space.build({"table": option, "head": option}, weight_scheme=scheme)
    assert 0 < space.error(path) < 0.02
    assert path.stat().st_size < net.ByteSize() * (0.52 if option == "float16" else 0.3)


@pytest.mark.parametrize("granularity", ["per_channel", "per_tensor"])
@pytest.mark.parametrize(
    ("kind", "gates", "approach", "kernel"),
    [
        ("LSTM", 4, "dynamic", "DynamicQuantizeLSTM"),
        ("LSTM", 4, "weight-only", "LSTM"),
        ("GRU", 3, "dynamic", "GRU"),
    ],
)
def test_recurrent_layers(opened, kind, gates, approach, kernel, granularity):
    net = model(
        f"""(float[T, N, 48] x) => (float[T, 2, N, 32] y, float[2, N, 32] h) {{
            y, h = {kind}<hidden_size = 32, direction = "bidirectional">(x, w, r, b)
        }}""",
        w=normal(2, gates * 32, 48, scale=0.1),
        r=normal(2, gates * 32, 32, scale=0.1),
        b=normal(2, gates * 64, scale=0.1),
    )
    space = opened(net, feeds(6, 2, 48), approach)
    path = space.build(granularity=granularity)
    assert 0 < space.error(path) < 0.04
    assert kernels(path)[kernel] == 1
    assert path.stat().st_size < net.ByteSize() * 0.4


@pytest.mark.parametrize(
    ("text", "weight", "shape"),
    [
        ("Conv<strides = [2], dilations = [2], pads = [1, 3]>", (6, 4, 3), (2, 4, 20)),
        ('Conv<auto_pad = "SAME_UPPER">', (6, 4, 2, 4), (2, 4, 3, 3)),
        ("Conv<group = 2>", (6, 2, 2, 2, 2), (2, 4, 5, 5, 5)),
    ],
)
def test_convolutions_of_any_form(opened, text, weight, shape):
    outputs = ", ".join("?" * len(shape))
    net = model(f"(float{list(shape)} x) => (float[{outputs}] y) {{ y = {text}(x, w) }}", w=normal(*weight))
    assert 0 < opened(net, feeds(*shape)).error() < 0.04


def test_batch_norm_folds_into_a_gemm(opened):
    net = model(
        "(float[N, 16] x) => (float[N, 8] y) { a = Gemm(x, w)  y = BatchNormalization(a, g, b, m, v) }",
        w=normal(16, 8),
        g=normal(8),
        b=normal(8, seed=1),
        m=normal(8, seed=2),
        v=normal(8, seed=3) ** 2 + 1,
    )
    space = opened(net, feeds(8, 16))
    assert space.error() < 0.03
    assert "BatchNormalization" not in kernels(space.build())


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("approach", ["static", "dynamic"])
def test_a_transformer_is_fused_and_quantized(opened, approach, dynamo):
    space = opened(transformers.encoder(transformers.Style(dynamo=dynamo)), SENTENCES, approach)
    fused, plain = (space.build(fusion=fusion) for fusion in ("on", "off"))
    assert (kernels(fused)["MultiHeadAttention"], kernels(plain)["MultiHeadAttention"]) == (2, 0)
    assert kernels(fused)["MatMulIntegerToFloat"] + kernels(fused)["DynamicQuantizeMatMul"] == 13
    padded = transformers.tokens(3, 9)
    padded["attention_mask"][0, 5:] = 0
    assert max(space.error(path, padded) for path in (fused, plain)) < 0.08


def test_overrides_force_options_and_knobs(opened):
    sites = [
        lpcore.Override(op_type="conv", knobs={"granularity": "per_tensor"}),
        lpcore.Override(pattern="he*", options=("weight-only",)),
    ]
    space = opened(convnet(), IMAGES, sites=sites)
    assert space.layout.sites[-1] == lpcore.Site("head", "Gemm", ("weight-only",), forced=True)
    graph = onnx.load(space.build()).graph
    sizes = {tensor.name: np.prod(tensor.dims) for tensor in graph.initializer}
    stored = [node for node in graph.node if node.op_type == "DequantizeLinear" and node.input[0] in sizes]
    assert {sizes[node.input[1]] for node in stored} == {1}


def test_coverage_names_what_was_left_and_why(opened):
    space = opened(transformers.encoder(), SENTENCES, "dynamic")
    last = space.layout.sites[-1].name
    coverage = space.space.coverage(space.recipe({last: "float"}))
    assert 0.9 < coverage.weight_share < 1
    assert "search" in coverage.unconverted[last]
    assert "its second operand is not a constant weight" in coverage.unconverted.values()


def test_a_quantized_model_is_refused_with_a_reason(opened):
    path = opened(mlp(), feeds(4, 64)).build()
    assert run(path, feeds(4, 64)[0])[0].shape == (4, 10)
    with pytest.raises(lpcore.InputError, match=r"(?s)no weights.*MatMulIntegerToFloat .*quantized already"):
        opened(path, feeds(4, 64))


def test_a_float16_model_with_every_site_stored_as_float16_loads(opened):
    net = model(
        "(float16[N, 64] x) => (float16[N, 64] y) { [a] h = MatMul(x, u)  [b] y = MatMul(h, v) }",
        **{name: normal(64, 64, seed=seed, scale=0.1).astype(np.float16) for seed, name in enumerate("uv")},
    )
    space = opened(net, feeds(4, 64, dtype=np.float16), "weight-only")
    assert space.error(space.build({"a": "float16", "b": "float16"})) < 0.01


def test_coverage_counts_the_weights_of_skipped_operators(opened):
    net = model(
        '(float[N, 16] x) => (float[N, 48] y) { a = MatMul(x, u)  y = Einsum<equation = "ni,io->no">(a, v) }',
        u=normal(16, 16),
        v=normal(16, 48),
    )
    space = opened(net, feeds(4, 16))
    assert space.space.coverage(space.recipe()).weight_share == 0.25
