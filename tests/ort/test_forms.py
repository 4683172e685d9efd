"""Ordinary files in unusual forms are quantized, and keep their interface."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper, numpy_helper

import lpcore
from lpcore.quantization import Expected
from lpcore_ort import storage
from lpcore_ort.cleanup import clean
from lpcore_ort.model import OrtModel
from tests.ort.support import RUNTIME, error, feeds, kernels, mlp, model, normal, run

APPROACHES = ["static", "dynamic", "weight-only"]


def sites(space):
    return [site.name for site in space.layout.sites]


def matrices(path, size):
    return [t for t in onnx.load(path).graph.initializer if np.prod(t.dims) == size]


def tune(source, folder, data):
    return lpcore.tune(source, data=data, objective="size", threads=1, out=folder / "out")


def zipped(classes, *, with_label):
    """As scikit-learn's exporter ends a classifier."""
    net = model(
        """(float[N, 256] x) => (int64[N] label) {
            [layer] s = MatMul(x, w)  p = Softmax(s)  label = ArgMax<axis = 1, keepdims = 0>(p)
        }""",
        w=normal(256, len(classes), scale=0.2),
    )
    is_text = isinstance(classes[0], str)
    labels = {"classlabels_strings" if is_text else "classlabels_int64s": classes}
    net.graph.node.append(helper.make_node("ZipMap", ["p"], ["chances"], domain="ai.onnx.ml", **labels))
    net.opset_import.add(domain="ai.onnx.ml", version=1)
    key, chance = TensorProto.STRING if is_text else TensorProto.INT64, helper.make_tensor_type_proto(1, None)
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(key, chance))
    if not with_label:
        del net.graph.output[:]
    net.graph.output.append(helper.make_value_info("chances", maps))
    return net


@pytest.mark.parametrize("with_label", [True, False])
@pytest.mark.parametrize("classes", [[7, 3, 5, 1], ["b", "c", "a", "d"]])
def test_a_zipmap_is_measured_and_kept(opened, classes, with_label):
    net, data = zipped(classes, with_label=with_label), feeds(4, 256)
    expected = [[row[key] for key in sorted(classes)] for row in run(net, data[0])[-1]]
    np.testing.assert_allclose(OrtModel(net, RUNTIME).run(data[0])["chances"], expected, rtol=1e-5)
    path = opened(net, data, "weight-only").build()
    saved = onnx.load(path)
    assert (saved.graph.output, list(saved.metadata_props)) == (net.graph.output, [])
    assert 0 < error(OrtModel(path, RUNTIME).run(data[0])["chances"], np.array(expected)) < 0.03


@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_float64_model_keeps_its_interface_and_the_precision_that_it_needs(opened, approach, offset):
    net = model(
        """(double[N, 64] x) => (double[N, 64] y) {
            a = Sub(x, mean)  [first] b = MatMul(a, u)  c = Relu(b)  [second] y = Gemm(c, v, bias)
        }""",
        mean=offset + normal(64).astype(float),
        u=normal(64, 64).astype(float),
        v=normal(64, 64, seed=1).astype(float),
        bias=normal(64, seed=2).astype(float),
    )
    space = opened(net, [{"x": feed["x"] + offset} for feed in feeds(4, 64, dtype=float)], approach)
    path = space.build()
    saved = onnx.load(path).graph
    assert (saved.input, saved.output, sites(space)) == (
        net.graph.input,
        net.graph.output,
        ["first", "second"],
    )
    assert 0 < space.error(path) < 0.04
    assert path.stat().st_size < net.ByteSize() / 5


@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize(
    ("body", "weight", "shape", "rank"),
    [
        ("MatMul(w, x)", (24, 16), (16, 5), 2),
        ("MatMul(w, x)", (24, 16), (3, 16, 5), 3),
        ("MatMul(w, x)", (24, 16), (16,), 1),
        ("MatMul(w, x)", (3, 24, 16), (16, 5), 3),
        ("Gemm<beta = 0.5>(w, x, column)", (24, 16), (16, 5), 2),
        ("Gemm<transA = 1, alpha = 2.0>(w, x, row)", (16, 24), (16, 5), 2),
        ("Gemm<transB = 1>(w, x)", (24, 16), (5, 16), 2),
    ],
)
def test_a_weight_on_the_left_is_a_site(opened, approach, body, weight, shape, rank):
    text = f"(float{list(shape)} x) => (float[{', '.join('?' * rank)}] y) {{ [product] y = {body} }}"
    net = model(text, w=normal(*weight), column=normal(24, 1), row=normal(5))
    space = opened(net, feeds(*shape, count=32), approach)
    assert sites(space) == ["product"]
    assert 0 < space.error() < 0.04


def language_model(*, is_copied=False):
    table = normal(200, 32)
    return model(
        f"""(int64[N, T] ids) => (float[N, T, 200] y) {{
            [table] a = Gather(words, ids)  b = Tanh(a)  {"" if is_copied else "turned = Transpose(words)"}
            [head] c = MatMul(b, turned)  y = Add(c, bias)
        }}""",
        words=table,
        bias=normal(200),
        **{"turned": table.T} if is_copied else {},
    )


IDS = [{"ids": np.random.default_rng(seed).integers(0, 200, (2, 9))} for seed in range(16)]


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("option", ["float", "float16", "weight-only"])
def test_a_head_that_is_tied_to_its_table_is_stored_once(opened, option, is_copied):
    space = opened(language_model(is_copied=is_copied), IDS, "weight-only")
    path = space.build({"table": option, "head": option})
    assert len(matrices(path, 200 * 32)) == 1
    assert space.error(path, {"ids": np.arange(15).reshape(3, 5)}) < 0.02


@pytest.mark.parametrize("option", ["float", "float16", "weight-only"])
def test_a_decoder_that_is_tied_to_its_encoder_is_stored_once(opened, option):
    net = model(
        """(float[N, 64] x) => (float[N, 64] y) {
            [encoder] a = MatMul(x, w)  b = Relu(a)  t = Transpose(w)  [decoder] c = MatMul(b, t)  y = Add(c, bias)
        }""",
        w=normal(64, 48),
        bias=normal(64),
    )
    space = opened(net, feeds(8, 64), "weight-only")
    path = space.build({"encoder": option, "decoder": option})
    assert len(matrices(path, 64 * 48)) == 1
    assert space.error(path) < 0.02


def with_defaults(*listed):
    net = model(
        """(float[N, 64] x) => (float[N, 16] y) {
            [layer] a = MatMul(x, w)  b = Add(a, bias)  c = Div(b, heat)  y = Mul(c, gain)
        }""",
        w=normal(64, 16),
        bias=normal(16),
        heat=np.float32(2),
        gain=normal(16, seed=1),
    )
    held = {tensor.name: tensor for tensor in net.graph.initializer}
    net.graph.input.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, held[n].dims) for n in listed)
    return net


@pytest.mark.parametrize(
    ("listed", "kept"),
    [(["heat"], ["heat"]), (["bias"], ["bias"]), (["w", "bias", "heat", "gain"], ["heat", "gain"])],
    ids=["scalar", "bias", "old exporter"],
)
def test_cleaning_keeps_optional_inputs_and_freezes_listed_weights(tmp_path, listed, kept):
    onnx.save(net := with_defaults(*listed), tmp_path / "net.onnx")
    assert OrtModel(net, RUNTIME).optional_inputs == kept
    (feed,) = feeds(4, 64, count=1)
    clean(
        tmp_path / "net.onnx",
        Expected(OrtModel(tmp_path / "net.onnx", RUNTIME), [lpcore.Batch(feed)]),
        [lpcore.Batch(feed)],
        RUNTIME,
        path := tmp_path / "clean.onnx",
    )
    assert [value.name for value in ort.InferenceSession(path).get_overridable_initializers()] == kept
    feed |= {
        t.name: np.asarray(numpy_helper.to_array(t) * 3) for t in net.graph.initializer if t.name in kept
    }
    assert error(run(path, feed)[0], run(net, feed)[0]) < 1e-5


@pytest.mark.parametrize("target", ["portable", "integer-only"])
@pytest.mark.parametrize("listed", [["bias", "gain"], ["w", "bias", "gain"]])
def test_an_optional_input_can_be_fed_to_the_result(opened, listed, target):
    net = with_defaults(*listed)
    space = opened(net, feeds(4, 64), target=target)
    path, feed = space.build(), space.data[0] | {"gain": normal(16, seed=1) / 2}
    assert onnx.load(path).graph.input[-1] == net.graph.input[-1]
    assert "layer" in sites(space)
    assert 0 < space.error(path) < 0.06
    assert space.error(path, feed) < 0.1


@pytest.mark.parametrize("approach", ["static", "dynamic"])
def test_a_table_shares_the_integers_of_its_head(opened, approach):
    space = opened(language_model(), IDS, approach)
    assert space.recipe().choices == {"table": "weight-only", "head": approach}
    path = space.build()
    assert len(matrices(path, 200 * 32)) == 1
    assert kernels(path).keys() & {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
    assert space.error(path) < 0.04


def sparse_mlp():
    net = mlp()
    dense = numpy_helper.to_array(net.graph.initializer.pop(0)) * (normal(64, 128, seed=5) > 1.5)
    parts = numpy_helper.from_array(dense[dense != 0], "w0"), numpy_helper.from_array(np.flatnonzero(dense))
    net.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, dense.shape))
    return net


@pytest.mark.parametrize("by_coordinates", [False, True])
def test_a_sparse_weight_is_a_site_and_stays_sparse_in_float(opened, by_coordinates):
    net = sparse_mlp()
    if by_coordinates:
        indices = net.graph.sparse_initializer[0].indices
        pairs = np.stack(np.unravel_index(numpy_helper.to_array(indices), (64, 128)), 1)
        indices.CopyFrom(numpy_helper.from_array(pairs))
    before = net.SerializeToString()
    space = opened(net, feeds(4, 64), "dynamic")
    assert sites(space) == ["hidden", "head"]
    assert 0 < space.error() < 0.04
    path = space.build({"hidden": "float"})
    assert space.error(path) < 0.04
    assert path.stat().st_size < net.ByteSize()
    assert net.SerializeToString() == before


def cached(folder, *, blobs="blobs"):
    """A model in the layout of the Hugging Face cache, with its data under `blobs`."""
    snapshot = folder / "snapshots" / "main"
    for each in (snapshot, folder / "blobs", folder / blobs):
        each.mkdir(parents=True, exist_ok=True)
    onnx.save(mlp(), snapshot / "net.onnx", save_as_external_data=True, location="net.onnx_data")
    for name, blob in (("net.onnx", "blobs/1a"), ("net.onnx_data", f"{blobs}/2b")):
        (snapshot / name).rename(folder / blob)
        (snapshot / name).symlink_to(Path("..", "..", blob))
    return snapshot / "net.onnx"


def test_external_data_behind_the_hub_cache_s_links_is_read(tmp_path):
    result = tune(source := cached(tmp_path), tmp_path, normal(64, 64))
    assert result.status == "met"
    assert error(run(result.path, feed := {"x": normal(4, 64)})[0], run(mlp(), feed)[0]) < 0.1
    assert storage.files_of(source) == [source, source.with_name("net.onnx_data")]


def test_a_link_that_leads_elsewhere_is_not_followed(tmp_path):
    source = cached(tmp_path, blobs="elsewhere")
    with pytest.raises(lpcore.InputError, match="leads out of the model's folder"):
        OrtModel(source, RUNTIME)
    with pytest.raises(ValueError, match="outside"):
        storage.write(storage.read(source), tmp_path)


def test_external_data_that_is_cut_short_is_named(tmp_path):
    os.truncate(cached(tmp_path).with_name("net.onnx_data"), 100)
    with pytest.raises(lpcore.InputError, match=r"net\.onnx_data is cut short: it has 100 bytes"):
        OrtModel(tmp_path / "snapshots/main/net.onnx", RUNTIME)


@pytest.mark.parametrize(
    ("body", "opset", "ir_version", "words"),
    [
        ("Add(x, x)", 6, 3, "too old: it has opset 6"),
        ("Add(x, x)", 99, 8, "too new: it has opset 99"),
        ("Add(x, x)", 17, 99, "too new: it has IR version 99"),
        ("Opset(x)", 17, 8, "No Op registered for Opset"),
        ("external.Thing(x)", 17, 8, "No opset import for domain 'external'"),
    ],
)
def test_a_refusal_gives_the_real_cause(body, opset, ir_version, words):
    net = model(f"(float[1] x) => (float[1] y) {{ y = {body} }}", opset)
    net.ir_version = ir_version
    with pytest.raises(lpcore.InputError, match=words) as refusal:
        OrtModel(net, RUNTIME)
    assert ("too new" in str(refusal.value)) == ("too new" in words)
    assert "external data" not in str(refusal.value)
