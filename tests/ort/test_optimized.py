"""Graphs that ONNX Runtime's optimizers have fused already get the sites that they had before."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.ort.support import convnet, error, feeds, model, normal, run

LEVELS = ["ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"]


@pytest.fixture(autouse=True)
def no_step_is_left_out(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if record.levelname == "WARNING"]


def optimized(net, level, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(folder / "optimized.onnx"), 3
    ort.InferenceSession(net.SerializeToString(), options)
    return folder / "optimized.onnx"


def contrib(text, opset=17, **weights):
    net = model(text, opset, **weights)
    net.opset_import.add(domain="com.microsoft", version=1)
    return net


def weight_sizes(space):
    """Of the weights that the model holds as integers."""
    stored = onnx.load(space.build()).graph.initializer
    return sorted(int(np.prod(t.dims)) for t in stored if t.data_type == t.INT8 and len(t.dims) > 1)


def uneven():
    """Channels that fill no block, a sum that broadcasts, groups, and each operator that has a blocked form."""
    return model(
        """(float[N, 3, H, W] x) => (float[N, 10, P, Q] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w0)  b = Clip(a, low, high)
            c = Conv<pads = [1, 1, 1, 1], group = 20>(b, w1, b1)  d = HardSwish(c)
            e = GlobalAveragePool(d)  f = Conv(e, w2)  g = HardSigmoid(f)  h = Add(d, g)
            i = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric",
                       nearest_mode = "floor">(h, , twice)
            j = Conv(i, w3)  k = Conv(i, w4)  l = Concat<axis = 1>(j, k)
            m = Conv<group = 2>(l, w5)  n = Tanh(m)  y = Conv(n, w6)
        }""",
        **{"low": np.float32(0), "high": np.float32(6), "twice": np.array([1, 1, 2, 2], np.float32)},
        **{"w0": normal(20, 3, 3, 3, scale=0.2), "w1": normal(20, 1, 3, 3, scale=0.3), "b1": normal(20)},
        **{"w2": normal(20, 20, 1, 1, scale=0.2), "w3": normal(16, 20, 1, 1, scale=0.2)},
        **{"w4": normal(48, 20, 1, 1, scale=0.2), "w5": normal(32, 32, 1, 1, scale=0.1)},
        w6=normal(10, 32, 1, 1),
    )


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("make", [convnet, uneven])
def test_a_saved_session_has_the_weights_of_its_source(opened, tmp_path, make, level):
    data = feeds(2, 3, 16, 16, count=4)
    plain, space = opened(make(), data), opened(optimized(make(), level, tmp_path), data)
    assert weight_sizes(space) == weight_sizes(plain)
    assert error(run(space.build(), data[0])[0], run(make(), data[0])[0]) < 0.08
    assert not any("nchwc" in node.domain for node in onnx.load(space.build()).graph.node)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ('FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3, transB = 1>(x, w, b)', (5, 16)),
        ("FusedMatMul<alpha = 0.5, transB = 1>(x, w)", (2, 5, 16)),
        ("FusedMatMul<transA = 1>(x, w)", (2, 16, 5)),
        ("FusedMatMul<transB = 1>(w, x)", (2, 5, 16)),
        ("FusedMatMul<transBatchA = 1, transA = 1>(x, stack)", (16, 2, 5)),
    ],
)
def test_a_fused_product_is_a_site(opened, body, shape):
    text = f"(float{list(shape)} x) => (float[{', '.join('?' * len(shape))}] y) {{ [fused] y = com.microsoft.{body} }}"
    space = opened(
        contrib(text, w=normal(16, 16), b=normal(16), stack=normal(2, 16, 8)), feeds(*shape), "dynamic"
    )
    assert [site.name for site in space.layout.sites] == ["fused"]
    assert 0 < space.error() < 0.04


def tokens(seed, lengths=(7, 4)):
    rng, mask = np.random.default_rng(seed), np.arange(max(lengths)) < np.array(lengths)[:, None]
    arrays = {"ids": rng.integers(0, 50, mask.shape), "kinds": rng.integers(0, 2, mask.shape), "mask": mask}
    return {name: array.astype(np.int32) for name, array in arrays.items()}


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("mask", ["lengths", "mask"])
def test_a_fused_encoder_gives_up_all_its_weights(opened, mask, opset):
    net = contrib(
        f"""(int32[N, T] ids, int32[N, T] kinds, int32[N, T] mask) => (float[N, T, 32] y) {{
            a, lengths = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, segments, g, b, mask)
            c = com.microsoft.Attention<num_heads = 4>(a, qkv, qkv_bias, {mask})
            d = MatMul(c, out)  e = com.microsoft.SkipLayerNormalization(d, a, g, b, b)
            f = MatMul(e, up)  h = com.microsoft.BiasGelu(f, up_bias)
            i = MatMul(h, down)  y = com.microsoft.FastGelu(i, b)
        }}""",
        opset,
        **{"words": normal(50, 32), "places": normal(12, 32), "segments": normal(2, 32)},
        **{"g": 1 + normal(32, scale=0.1), "b": normal(32, seed=1, scale=0.1), "up_bias": normal(64)},
        **{"qkv": normal(32, 96, scale=0.2), "qkv_bias": normal(96), "out": normal(32, 32, scale=0.2)},
        **{"up": normal(32, 64, scale=0.2), "down": normal(64, 32, scale=0.2)},
    )
    space = opened(net, [tokens(seed) for seed in range(16)], "dynamic")
    assert weight_sizes(space) == [64, 384, 1024, 1024, 1024, 1024, 1600, 2048, 2048]
    assert 0 < space.error(feed=tokens(99, (3, 12, 9))) < 0.06


def test_a_causal_attention_keeps_its_cache(opened):
    net = contrib(
        """(float[N, T, 32] x, float[2, N, 4, P, 8] past) => (float[N, T, 32] y, float[2, N, 4, Q, 8] present) {
            y, present = com.microsoft.Attention<num_heads = 4, unidirectional = 1, scale = 0.2>(x, w, b, , past)
        }""",
        w=normal(32, 96, scale=0.2),
        b=normal(96),
    )
    space = opened(net, [feed | {"past": normal(2, 2, 4, 3, 8)} for feed in feeds(2, 5, 32)], "weight-only")
    assert len(space.layout.sites) == 3
    for length, cached in ((1, 6), (4, 0)):
        assert 0 < space.error(feed={"x": normal(3, length, 32), "past": normal(2, 3, 4, cached, 8)}) < 0.02
