"""Files for GPUs and for other runtimes, as far as a CPU can show them."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, numpy_helper

import lpcore
from lpcore_ort import Options, driver
from lpcore_ort.adaptor import OrtAdaptor
from lpcore_ort.gpu.model import gpu_config
from lpcore_ort.gpu.providers import providers_for
from lpcore_ort.runtime.options import RuntimeOptions
from lpcore_ort.runtime.settings import Settings
from tests.ort.support import convnet, error, feeds, mlp, model, normal, run
from tests.ort.transformers import Style, encoder, tokens

IMAGES = feeds(2, 3, 16, 16)
TOKENS = [tokens(3, 9, seed) for seed in range(8)]
HALF, INT8 = TensorProto.FLOAT16, TensorProto.INT8


def typed(path):
    """The graph, and the type of each value. Inference is strict, as a strongly typed runtime is."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), check_type=True, strict_mode=True).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*graph.input, *graph.value_info, *graph.output)}
    return graph, types | {tensor.name: tensor.data_type for tensor in graph.initializer}


def in_half(path):
    graph, types = typed(path)
    return {node.name for node in graph.node if types.get(node.output[0]) == HALF}


def stand_in(path, feed, target="cuda"):
    return next(iter(OrtAdaptor(Options()).load(path, lpcore.Runtime(1, target)).run(feed).values()))


def interface(source):
    graph = (source if isinstance(source, onnx.ModelProto) else onnx.load(source)).graph
    return [(value.name, value.type) for value in (*graph.input, *graph.output)]


@pytest.mark.parametrize("target", lpcore.GPU_TARGETS)
@pytest.mark.parametrize(
    ("source", "data"),
    [
        (convnet(), IMAGES),
        (encoder(), TOKENS),
        (encoder(Style(dynamo=True, sdpa=True, causal=True)), TOKENS),
        (encoder(Style(masking="where", fill=-np.inf, tanh=True)), TOKENS),
    ],
    ids=["convolutions", "bert", "sdpa", "where"],
)
def test_float16_keeps_the_interface_and_the_answers(opened, source, data, target):
    made = opened(source, data, "auto", target=target)
    path = made.space.build(made.layout.complete(made.layout.presets[-1]), made.folder())
    assert interface(path) == interface(source)
    graph = onnx.load(path).graph
    matrices = [tensor for tensor in graph.initializer if len(tensor.dims) > 1 and min(tensor.dims[:2]) > 1]
    assert {tensor.data_type for tensor in matrices} - {TensorProto.BOOL} == {HALF}
    assert 1e-5 < error(stand_in(path, data[0], target), run(source, data[0])[0]) < 1e-2
    if target != "cuda":
        assert {node.domain for node in graph.node} == {""}
        softmaxes = {node.name for node in graph.node if node.op_type == "Softmax"}
        assert softmaxes <= in_half(path)


def test_a_mask_that_calibration_never_saw_gives_no_nan(opened):
    source = encoder(Style(causal=True))
    full = [feed | {"attention_mask": np.ones_like(feed["attention_mask"])} for feed in TOKENS]
    path = opened(source, full, "auto", target="webgpu").build()
    padded = full[0] | {"attention_mask": np.tile(np.arange(9) > 2, (3, 1)).astype(np.int64)}
    assert np.isfinite(stand_in(path, padded)).all()


def test_what_overflows_vanishes_or_decodes_stays_in_float32(opened):
    source = model(
        """(float[N, 64] x) => (float[N, 64] y) {
            [first] a = MatMul(x, w)  [tame] b = Relu(a)  [huge] c = Mul(b, large)  [second] d = MatMul(c, small)
            [third] e = MatMul(d, w)  [square] f = Pow(e, two)  [epsilon] g = Add(e, tiny)  h = Add(f, g)
            [last] i = MatMul(h, w)  [decode] y = Sigmoid(i)
        }""",
        w=normal(64, 64, scale=0.1),
        large=normal(1, 64, scale=1e5),
        small=normal(64, 64, scale=1e-6),
        two=np.float32(2),
        tiny=np.float32(1e-12),
    )
    made = opened(source, data := feeds(4, 64), "auto", target="webgpu")
    named = {"first", "tame", "huge", "second", "third", "square", "epsilon", "last", "decode"}
    assert in_half(path := made.build()) & named == {"first", "tame", "third", "last"}
    assert made.space.coverage(made.recipe()).unconverted == {"second": "its values do not fit in float16"}
    assert error(stand_in(path, data[0]), run(source, data[0])[0]) < 1e-2


def test_the_stand_in_shows_an_overflow_that_the_cpu_provider_hides(opened):
    path = opened(mlp(), feeds(4, 64), "auto", target="cuda").build()
    feed = {"x": np.sign(normal(64, 128, scale=0.1)[None, :, 0]) * 2e4}
    assert not np.isfinite(stand_in(path, feed)).all()


def test_the_search_gives_a_fragile_layer_back_to_float32(tmp_path):
    # The middle layer's output is a small difference of large values.
    offset = np.full(64, 3000, np.float32)
    text = """(float[N, 64] x) => (float[N, 64] y) {
        [first] a = MatMul(x, u)  b = Tanh(a)  [fragile] c = Gemm(b, v, offset)  d = Mod<fmod = 1>(c, eight)
        [last] y = MatMul(d, w)
    }"""
    weights = {name: normal(64, 64, seed=seed, scale=0.2) for seed, name in enumerate("uvw")}
    onnx.save(
        model(text, offset=offset + 4, eight=np.float32(1000), **weights), path := tmp_path / "net.onnx"
    )
    result = lpcore.tune(path, data=normal(256, 64), metric="fidelity", max_loss="0.1%", target="cuda")
    assert (result.status, result.outcome.speed_measured, result.outcome.unchecked) == (
        "met",
        False,
        ("on the GPU",),
    )
    assert in_half(result.path) & {"first", "fragile", "last"} == {"first", "last"}
    assert "CUDAExecutionProvider" in result.outcome.loading


@pytest.mark.parametrize(
    ("source", "data"), [(convnet(), IMAGES), (encoder(), TOKENS), (mlp(), feeds(8, 64))]
)
@pytest.mark.parametrize("knobs", [{}, {"granularity": "per_tensor", "weight_scheme": "asymmetric"}])
def test_the_rules_of_tensorrt(opened, source, data, knobs):
    path = opened(source, data, "static", target="tensorrt").build(**knobs)
    graph, types = typed(path)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    maker = {name: node for node in graph.node for name in node.output}
    assert interface(path) == interface(source)
    assert {(entry.domain, entry.version >= 19) for entry in onnx.load(path).opset_import} == {("", True)}
    assert not {node.op_type for node in graph.node} & {
        "MatMulInteger",
        "DynamicQuantizeLinear",
        "QLinearConv",
    }
    assert TensorProto.UINT8 not in types.values()

    def is_rounded(name):
        return name in maker and maker[name].op_type == "DequantizeLinear"

    for node in (node for node in graph.node if node.op_type.endswith("uantizeLinear")):
        scale, zero_point = (constants[name] for name in node.input[1:])
        assert (zero_point.dtype, zero_point.any(), scale.dtype) == (np.int8, False, np.float16)
        assert (np.isfinite(scale) & (scale > 0)).all()
        assert node.input[0] in constants or scale.shape == ()
        readers = {reader.op_type for reader in graph.node if node.output[0] in reader.input}
        is_quantizer = node.op_type == "QuantizeLinear"
        assert readers <= ({"DequantizeLinear"} if is_quantizer else {"Conv", "Gemm", "MatMul", "Add"})
    layers = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    weighted = [node for node in layers if node.input[1] in constants or is_rounded(node.input[1])]
    assert weighted
    for node in weighted:
        decoder = maker[node.input[1]]
        assert (is_rounded(node.input[0]), types[decoder.input[0]]) == (True, INT8)
        assert all(types[bias] == HALF and bias in constants for bias in node.input[2:])
        if not knobs:  # a scale for each output
            is_transposed = node.op_type == "Conv" or any(a.name == "transB" and a.i for a in node.attribute)
            assert decoder.attribute[0].i == (0 if is_transposed else 1)
    for total in (node for node in graph.node if node.name == "residual"):
        assert (maker[total.input[0]].op_type, is_rounded(total.input[1])) == ("Conv", True)
    assert error(stand_in(path, data[0], "tensorrt"), run(source, data[0])[0]) < 0.1


def test_of_two_convolutions_the_shortcut_is_the_skip(opened):
    text = """(float[N, 8, 6, 6] x) => (float[N, 8, 6, 6] y) {
        [shortcut] s = Conv(x, u)  a = Conv(x, v)  b = Relu(a)  [main] c = Conv(b, w)  [sum] d = Add(s, c)  y = Relu(d)
    }"""
    weights = {name: normal(8, 8, 1, 1, seed=seed) for seed, name in enumerate("uvw")}
    made = opened(model(text, **weights), feeds(2, 8, 6, 6), target="tensorrt")
    for choices, expected in (({}, "DequantizeLinear"), ({"main": "half"}, "Conv")):
        graph = onnx.load(made.build(choices)).graph
        maker = {node.output[0]: node.op_type for node in graph.node}
        assert [maker[name] for node in graph.node if node.name == "sum" for name in node.input] == [
            expected,
            "Conv",
        ]


def test_the_runtime_hands_tensorrt_the_file_as_it_is(opened, tmp_path):
    def integer_biases(config):
        (options := driver.options_of(config)).optimized_model_filepath = str(tmp_path / "seen.onnx")
        ort.InferenceSession(path, options)
        return list(typed(tmp_path / "seen.onnx")[1].values()).count(TensorProto.INT32)

    path, config = (
        opened(convnet(), IMAGES, target="tensorrt").build(),
        gpu_config(lpcore.Runtime(1, "tensorrt"), ()),
    )
    assert integer_biases(config) == 0
    pasted = {}
    exec(
        lpcore.Registry().find("adaptor", "onnxruntime").gpu_snippet("", "tensorrt").split("session =")[0],
        pasted,
    )
    assert pasted["options"].graph_optimization_level.name == config["optimization"]


def test_a_float16_model_gains_only_by_int8(opened):
    text = "(float16[N, 64] x) => (float16[N, 64] y) { [one] a = MatMul(x, u)  b = Relu(a)  [two] y = MatMul(b, v) }"
    source = model(text, u=normal(64, 64).astype(np.float16), v=normal(64, 64, seed=1).astype(np.float16))
    data = feeds(4, 64, dtype=np.float16)
    with pytest.raises(lpcore.InputError, match="computes in float16 already"):
        opened(source, data, "auto", target="cuda")
    made = opened(source, data, "auto", target="tensorrt")
    before, after = (made.space.costs(recipe, timed=False) for recipe in (made.layout.mildest, made.recipe()))
    assert before["one"].macs == 2 * after["one"].macs
    assert in_half(path := made.build({"two": "float"})) >= {"one", "two"}
    assert interface(path) == interface(source)


def test_a_gpus_memory_is_not_measured(tmp_path):
    with pytest.raises(lpcore.InputError, match="does not measure a GPU's memory"):
        lpcore.tune(mlp(), data=normal(64, 64), target="cuda", objective="memory", out=tmp_path / "out")


def test_an_approach_that_a_gpu_lacks_is_refused(opened):
    with pytest.raises(lpcore.InputError, match="No layer has a dynamic form for --target tensorrt"):
        opened(mlp(), feeds(8, 64), "dynamic", target="tensorrt")


def test_engines_are_cached_by_content_and_get_no_precision_flag(tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path, content in zip(paths, (b"one", b"one", b"two"), strict=True):
        path.write_bytes(content)
    first, same, other = (providers_for("tensorrt", [path])[0][1] for path in paths)
    assert first == same != other
    stored = {"intra_threads": 1, "inter_threads": 1, "execution": "sequential", "optimization": "all"}
    settings = Settings(provider="tensorrt-fp16", spinning=True, environment={}, workers=1, batch=1, **stored)
    assert "fp16" not in settings.snippet("model.onnx") + str(settings.config(lpcore.Runtime(1), paths[:1]))


def test_a_bound_call_computes_the_models_outputs():
    session, feed = ort.InferenceSession(mlp().SerializeToString()), {"x": normal(64, 4).T}
    call = driver.ready(session, ["y"], feed, "cpu")
    for _ in range(2):
        np.testing.assert_array_equal(call()[0].copy_outputs_to_cpu()[0], session.run(None, feed)[0])


def test_the_float16_providers_get_a_float16_file(tmp_path):
    onnx.save(convnet(), path := tmp_path / "net.onnx")
    gpu = {"providers": [driver.TENSORRT, driver.CUDA, driver.CPU], "openmp": False}
    facts = lpcore.DeviceFacts(
        processor="", system="", architecture="", cores=1, python="", runtimes={"onnxruntime": gpu}
    )
    batches, adaptor = [lpcore.Batch(feed) for feed in IMAGES], OrtAdaptor(Options())
    request = lpcore.SpaceRequest(
        kind="runtime", options=RuntimeOptions(), work=tmp_path, calibration=batches, samples=batches[:2],
        resources=frozenset({"seconds"}), approach="auto", target="host", overrides=(), threads=1, seed=0,
        progress=lambda *_: None, device=facts,
    )  # fmt: skip
    space = adaptor.open_space(adaptor.load(path, request.runtime), request)
    assert space.layout.builds_engines
    for provider, int8, types in (
        ("cuda", "off", set()),
        ("cuda-fp16", "off", {HALF}),
        ("tensorrt-fp16", "off", {HALF}),
        ("tensorrt", "on", {HALF, INT8}),
    ):
        recipe = space.layout.complete(lpcore.Recipe({"provider": provider, "int8": int8}))
        built = onnx.load(space._variant(recipe) / "model.onnx")
        assert {tensor.data_type for tensor in built.graph.initializer} & {HALF, INT8} == types
        assert (space._settings(recipe).optimization == "disable") == (int8 == "on")


def lstm():
    return model(
        """(float[5, N, 16] x) => (float[5, 1, N, 16] y) { y = LSTM<hidden_size = 16>(x, w, r) }""",
        w=normal(1, 64, 16, scale=0.3),
        r=normal(1, 64, 16, seed=1, scale=0.3),
    )


@pytest.mark.parametrize(
    ("source", "data", "approach"),
    [
        (convnet(), IMAGES, "static"),
        (encoder(), TOKENS, "static"),
        (encoder(), TOKENS, "weight-only"),
        (lstm(), feeds(5, 2, 16), "dynamic"),
    ],
)
def test_standard_operators_only(opened, source, data, approach):
    def domains(made):
        paths = (made.space.build(made.layout.complete(each), made.folder()) for each in made.layout.presets)
        return Counter(node.domain for path in paths for node in onnx.load(path).graph.node)

    assert domains(opened(source, data, approach))["com.microsoft"]
    made = opened(source, data, approach, backend=Options(standard_ops=True))
    assert list(domains(made)) == [""]
    onnx.checker.check_model(path := made.build(), full_check=True)
    assert made.error(path) < 0.1


def test_fused_operators_of_the_source_are_spelt_out_or_named(opened):
    def fused(call):
        source = model(
            f"(float[N, 4, 8] x) => (float[N, 4, 8] y) {{ a = MatMul(x, w)  y = com.microsoft.{call} }}",
            w=normal(8, 8),
        )
        source.opset_import.add(domain="com.microsoft", version=1)
        return opened(source, feeds(2, 4, 8), backend=Options(standard_ops=True))

    for call in ("Gelu(a)", "FastGelu(a)"):
        path = (made := fused(call)).build({"MatMul_0": "float"})
        assert {node.domain for node in onnx.load(path).graph.node} == {""}
        assert made.error(path) < 1e-5
    with pytest.raises(lpcore.InputError, match="not standard: MultiHeadAttention"):
        fused("MultiHeadAttention<num_heads = 2>(a, a, a)")
