"""Triggers on which other quantizers give a wrong number, or a file that does not load."""

import json
import shutil
import tracemalloc

import numpy as np
import onnx
import pytest

import lpcore
from lpcore_ort import storage
from tests.ort.support import convnet, error, feeds, kernels, mlp, model, normal, run

APPROACHES = ["static", "dynamic", "weight-only"]


@pytest.mark.parametrize("target", ["portable", "host"])
@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
def test_products_of_ones_do_not_saturate(opened, approach, target, scheme):
    net = model("(float[4, 64] x) => (float[4, 16] y) { y = MatMul(x, w) }", w=np.ones((64, 16), np.float32))
    feed = {"x": np.ones((4, 64), np.float32)}
    path = opened(net, [feed], approach, target=target).build(weight_scheme=scheme)
    np.testing.assert_allclose(run(path, feed)[0], 64, rtol=0.01)


@pytest.mark.parametrize(("target", "limit"), [("portable", 64), ("arm64", 127)])
def test_weights_use_the_eighth_bit_only_where_the_target_allows(opened, target, limit):
    stored = onnx.load(opened(convnet(), feeds(2, 3, 16, 16), target=target).build()).graph.initializer
    weights = [onnx.numpy_helper.to_array(t).astype(int) for t in stored if t.data_type == t.INT8]
    assert max(np.abs(weight).max() for weight in weights) == limit


@pytest.mark.parametrize("fill", [-3.4e38, -np.inf])
@pytest.mark.parametrize("approach", ["static", "dynamic"])
def test_masks_stay_in_float(opened, fill, approach):
    net = model(
        """(float[N, 32] x, float[N, 16] mask) => (float[N, 16] y) {
            a = MatMul(x, w)  b = Add(a, mask)  y = Softmax(b)
        }""",
        w=normal(32, 16, scale=0.2),
    )
    mask = np.where(np.arange(16) < 10, 0, fill).astype(np.float32) * np.ones((8, 1), np.float32)
    space = opened(net, [feed | {"mask": mask} for feed in feeds(8, 32)], approach)
    path = space.build()
    assert space.error(path) < 0.04
    assert all(np.isfinite(onnx.numpy_helper.to_array(t)).all() for t in onnx.load(path).graph.initializer)


def test_a_layer_that_reads_a_mask_gets_no_static_range(opened):
    net = model(
        """(float[N, 16] x, float[N, 16] mask) => (float[N, 16] y, float[N, 16] z) {
            [plain] y = MatMul(x, w)  [masked] z = MatMul(mask, tiny)
        }""",
        w=normal(16, 16),
        tiny=normal(16, 16, scale=1e-9),
    )
    space = opened(net, [feed | {"mask": np.full((2, 16), -3e38, np.float32)} for feed in feeds(2, 16)])
    assert [site.name for site in space.layout.sites] == ["plain"]
    assert "mask" in space.space.coverage(space.recipe()).unconverted["masked"]


def test_scores_survive_beside_boxes(opened):
    net = model(
        """(float[N, 8, 6, 6] x) => (float[N, 8, 6, 6] y) {
            a = Conv(x, w)  s = Sigmoid(a)  boxes = Mul(s, size)  y = Concat<axis = 1>(boxes, s)
        }""",
        w=normal(4, 8, 1, 1, scale=0.3),
        size=np.float32(640),
    )
    data = feeds(2, 8, 6, 6)
    assert error(run(opened(net, data).build(), data[0])[0][:, 4:], run(net, data[0])[0][:, 4:]) < 0.02


def test_the_search_finds_a_concat_that_ruins_a_small_branch(tmp_path):
    large, mixing = normal(8, 8, 1, 1, scale=300), np.eye(16, dtype=np.float32).reshape(16, 16, 1, 1)
    net = model(
        """(float[N, 8, 6, 6] x) => (float[N, 16, 6, 6] y) {
            a = Conv(x, large)  b = Conv(x, small)  [join] c = Concat<axis = 1>(a, b)  y = Conv(c, mixing)
        }""",
        large=large,
        small=normal(8, 8, 1, 1, scale=0.3),
        mixing=mixing,
    )
    data = normal(64, 8, 6, 6)
    # Counted cost stands in for timing, under a target that this machine may not be.
    result = lpcore.tune(net, data=data, target="arm64", out=tmp_path / "out")
    if result.details["speed_measured"]:
        pytest.skip("this machine is the target, so the outcome depends on timing")
    assert result.status == "met"
    assert json.loads((result.folder / "recipe.json").read_text())["stages"][0]["choices"]["join"] == "float"
    feed = {"x": data[:4]}
    assert error(result.model.run(feed)["y"][:, 8:], run(net, feed)[0][:, 8:]) < 0.1


def test_an_output_before_a_relu_keeps_its_negative_values(opened):
    net = model(
        "(float[N, 4, 6, 6] x) => (float[N, 8, 6, 6] a, float[N, 8, 6, 6] y) { a = Conv(x, w)  y = Relu(a) }",
        w=normal(8, 4, 1, 1),
    )
    space = opened(net, feeds(2, 4, 6, 6))
    assert space.error() < 0.04
    assert run(space.build(), space.data[0])[0].min() < -1


@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize(
    ("attributes", "bias"),
    [
        ("<beta = 0.5>", (16,)),
        ("", (1, 16)),
        ("<alpha = 0.25, beta = 2.0>", ()),
        ("<transA = 1, transB = 1>", (16,)),
        ("<beta = 0.5>", (16, 16)),
        ("", (16, 1)),
    ],
)
def test_every_form_of_gemm_matches_float(opened, approach, attributes, bias):
    text = f"(float[16, 16] x) => (float[16, 16] y) {{ [gemm] y = Gemm{attributes}(x, w, b) }}"
    space = opened(model(text, w=normal(16, 16), b=normal(*bias, scale=5)), feeds(16, 16), approach)
    assert [site.name for site in space.layout.sites] == ["gemm"]
    assert 0 < space.error() < 0.03


@pytest.mark.parametrize("granularity", ["per_channel", "per_tensor"])
@pytest.mark.parametrize("approach", ["static", "weight-only"])
def test_a_tiny_filter_keeps_its_bias_and_a_zero_filter_gives_no_nan(opened, approach, granularity):
    weight, bias = normal(4, 3, 3, 3, scale=0.3), np.array([5, 0, 1, 1], np.float32)
    weight[0] *= 1e-9
    weight[1] = 0
    net = model("(float[N, 3, 8, 8] x) => (float[N, 4, 6, 6] y) { y = Conv(x, w, b) }", w=weight, b=bias)
    data = feeds(2, 3, 8, 8)
    (output,) = run(opened(net, data, approach).build(granularity=granularity), data[0])
    np.testing.assert_allclose(output[:, 0], 5, atol=0.05)
    np.testing.assert_allclose(output[:, 1], 0, atol=0.05)


@pytest.mark.parametrize("granularity", ["per_channel", "per_tensor"])
@pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize(
    ("text", "weight", "axis", "shape"),
    [
        ("(float[3, N, 16] x) => (float[3, N, 8] y) { y = MatMul(x, w) }", (3, 16, 8), 2, (3, 5, 16)),
        ("(float[N, 6, 4, 4] x) => (float[N, 8, 5, 5] y) { y = ConvTranspose(x, w) }", (6, 8, 2, 2), 1, None),
        (
            "(float[N, 6, 4, 4] x) => (float[N, 16, 5, 5] y) { y = ConvTranspose<group = 2>(x, w) }",
            (6, 8, 2, 2),
            1,
            None,
        ),
    ],
    ids=["MatMul", "ConvTranspose", "grouped"],
)
def test_scales_follow_the_output_axis(opened, text, weight, axis, shape, approach, scheme, granularity):
    spread = np.geomspace(1, 1000 if granularity == "per_channel" else 1, 8, dtype=np.float32)
    net = model(text, w=normal(*weight) * spread.reshape(-1, *[1] * (len(weight) - axis - 1)))
    data = feeds(*shape or (2, 6, 4, 4))
    path = opened(net, data, approach).build(granularity=granularity, weight_scheme=scheme)
    found, expected = (np.take(run(source, data[0])[0], 0, axis) for source in (path, net))
    assert 0 < error(found, expected) < 0.04  # in the smallest channel


@pytest.mark.parametrize("opset", [9, 11])
def test_an_old_opset_is_raised(opened, opset):
    net = model(
        "(float[N, 4, 6, 6] x) => (float[N, 8, 6, 6] y) { a = Conv(x, w)  y = Softmax<axis = 1>(a) }",
        opset,
        w=normal(8, 4, 1, 1, scale=0.2),
    )
    space = opened(net, feeds(2, 4, 6, 6))
    path = space.build()
    assert {entry.domain: entry.version for entry in onnx.load(path).opset_import}[""] >= 13
    assert kernels(path)["MatMulInteger"] == 1
    assert space.error(path) < 0.03  # Softmax means something else from opset 13 on


def test_shared_biases_and_awkward_names_do_not_clash(opened):
    net = model(
        """(float[N, 4, 6, 6] x) => (float[N, 4, 6, 6] lp1) {
            b0 = Conv(x, w, b)  lp0 = Relu(b0)  scale0 = Conv(lp0, weight1, b)  lp1 = Add(scale0, b0)
        }""",
        w=normal(4, 4, 1, 1),
        weight1=normal(4, 4, 1, 1, seed=1),
        b=normal(4, scale=3),
    )
    assert opened(net, feeds(2, 4, 6, 6)).error() < 0.03


@pytest.mark.parametrize("names", [("", "", ""), ("same", "same", "same"), ("", "Gemm_0", "")])
def test_sites_have_stable_names_of_their_own(opened, names):
    net = model(
        "(float[N, 8] x) => (float[N, 8] y) { a = Gemm(x, u)  b = Gemm(a, v)  y = Gemm(b, w) }",
        **{name: normal(8, 8, seed=seed) for seed, name in enumerate("uvw")},
    )
    for node, name in zip(net.graph.node, names, strict=True):
        node.name = name
    sites = [site.name for site in opened(net, feeds(4, 8)).layout.sites]
    assert len(set(sites)) == 3
    excluded = opened(net, feeds(4, 8), sites=[lpcore.Override(name=sites[1], options=("float",))])
    assert [site.name for site in excluded.layout.sites] == [sites[0], sites[2]]
    assert kernels(excluded.build())["Gemm"] == 1


@pytest.mark.parametrize("selector", [{"name": "haed"}, {"pattern": "block*"}, {"op_type": "Conv"}])
def test_an_override_that_matches_nothing_is_an_error(opened, selector):
    with pytest.raises(lpcore.InputError, match="matches no site"):
        opened(mlp(), feeds(4, 64), sites=[lpcore.Override(**selector, options=("float",))])


@pytest.mark.parametrize("approach", APPROACHES)
def test_weights_in_branches_are_quantized_with_no_invented_range(opened, approach):
    net = model(
        """(float[N, 32] x, bool flag) => (float[N, 32] y) {
            y = If(flag) <
                then_branch = yes () => (float[N, 32] a) { [seen] a = MatMul(x, u) },
                else_branch = no () => (float[N, 32] b) { [unseen] b = MatMul(x, v) }
            >
        }""",
        u=normal(32, 32),
    )
    net.graph.node[0].attribute[1].g.initializer.append(
        onnx.numpy_helper.from_array(normal(32, 32, seed=1), "v")
    )
    space = opened(net, [feed | {"flag": np.array(True)} for feed in feeds(4, 32)], approach)
    assert set(space.recipe().choices) == {"seen", "unseen"}
    assert "static" not in space.recipe().choices.values()
    for flag in (True, False):
        assert 0 < space.error(feed={"x": 100 * normal(4, 32), "flag": np.array(flag)}) < 0.03


def test_uneven_and_empty_batches_are_streamed(opened):
    data = [{"x": normal(rows, 64, seed=seed)} for seed, rows in enumerate([4, 4, 3, 0])]
    assert opened(mlp(), data).error() < 0.04


@pytest.mark.parametrize("approach", APPROACHES)
def test_a_float16_model_keeps_its_interface(opened, approach):
    net = model(
        """(float16[N, 64] x) => (float16[N, 64] y) {
            [first] a = MatMul(x, u)  b = Relu(a)  c = Cast<to = 1>(b)  d = Cast<to = 10>(c)  y = MatMul(d, v)
        }""",
        u=normal(64, 64, scale=0.1).astype(np.float16),
        v=normal(64, 64, seed=1).astype(np.float16),
    )
    space = opened(net, feeds(4, 64, dtype=np.float16), approach)
    path = space.build({"first": "float"})
    saved = onnx.load(path).graph
    assert (saved.input, saved.output) == (net.graph.input, net.graph.output)
    assert 0 < space.error(path) < 0.03
    assert path.stat().st_size < net.ByteSize()


def test_a_model_in_memory_is_left_untouched(tmp_path):
    net = mlp()
    before = net.SerializeToString()
    result = lpcore.tune(net, data=normal(32, 64), objective="size", out=tmp_path / "out")
    assert result.status == "met"
    assert net.SerializeToString() == before


def test_external_data_does_not_double_and_the_folder_can_move(opened, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_FILE", 1000)
    (source := tmp_path / "source").mkdir()
    onnx.save(mlp(), source / "net.onnx", save_as_external_data=True, location="weights.bin")
    before = {path: path.read_bytes() for path in source.iterdir()}
    space = opened(source / "net.onnx", feeds(4, 64))
    first, second = space.build(), space.build()
    assert (first.parent / "model.onnx.data").read_bytes() == (second.parent / "model.onnx.data").read_bytes()
    assert {path: path.read_bytes() for path in source.iterdir()} == before
    shutil.rmtree(source)
    moved = first.parent.rename(tmp_path / "moved") / first.name
    assert error(run(moved, space.data[0])[0], run(mlp(), space.data[0])[0]) < 0.04


def test_calibration_memory_does_not_grow_with_the_data(opened):
    def peak(batches):
        data = feeds(8, 3, 16, 16, count=10) * (batches // 10)
        tracemalloc.start()
        opened(convnet(), data, threads=1)  # with more, the peak depends on how their work overlaps
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # imports and caches
    one_layer = 190 * 8 * 16 * 16 * 16 * 4  # bytes that keeping the stem's outputs alone would add
    assert peak(200) - peak(10) < one_layer / 20
