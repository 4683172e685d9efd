"""The target `integer-only`: no float inside, and the very bits of the NumPy reference."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator

import lpcore
from lpcore.numerics import ROUNDINGS, Grid, requantize
from lpcore.quantization import QuantizationOptions, QuantizationSpace
from lpcore_ort import Options
from lpcore_ort.backend import OrtBackend
from lpcore_ort.integer_only.arithmetic import Arithmetic
from lpcore_ort.model import OrtModel
from lpcore_ort.writer.context import Context
from tests.ort.support import RUNTIME, Opened, convnet, error, feeds, mlp, model, normal, run

INT32 = np.iinfo(np.int32)
TARGET = {"target": "integer-only"}


def float_operators(path):
    """Those that read or write a float. It also checks that every operator is a standard one."""
    onnx.checker.check_model(str(path), full_check=True)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*graph.input, *graph.value_info, *graph.output)}
    assert {node.domain for node in graph.node} == {""}
    floats = {
        name for name, kind in types.items() if kind in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    }
    return [node.op_type for node in graph.node if floats.intersection([*node.input, *node.output])]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("least_exponent", "zero_point"), [(-20, 0), (-20, 131), (-35, 0), (-35, 255)])
def test_the_operators_give_the_bits_of_the_reference(rounding, least_exponent, zero_point):
    rng, channels = np.random.default_rng(3), 200
    mantissas = np.where(np.arange(channels) % 2, rng.uniform(1, 2, channels), 1)
    scales = (mantissas * 2.0 ** rng.integers(least_exponent, 12, channels)).astype(np.float32)
    ties = rng.integers(-600, 600, (60, channels)) / 2 / scales.astype(float)
    extremes = np.repeat([[INT32.min], [INT32.max], [0], [-1]], channels, axis=1)
    anywhere = rng.uniform(INT32.min, INT32.max, (20, channels))
    sums = np.vstack([ties, ties - 1, extremes, anywhere]).clip(INT32.min, INT32.max).astype(np.int64)

    context = Context(ir.from_proto(model("(int64[N, C] x) => (uint8[N, C] y) { y = Cast<to = 2>(x) }")), {})
    (node,), grid = context.nodes.values(), Grid(np.float32(1), np.float32(zero_point), 0, 255)
    context.set_input(node, 0, Arithmetic(context, node, rounding).requantized(node.inputs[0], scales, grid))
    expected = requantize(sums, scales, 1, output_zero_point=zero_point, dtype=np.uint8, rounding=rounding)
    np.testing.assert_array_equal(run(ir.to_proto(context.model), {"x": sums})[0], expected)


class Recording(OrtBackend):
    def write(self, plan, folder):
        self.plan = plan
        return super().write(plan, folder)


def planned(folder, source, data, rounding, **options):
    """A saved model, and the plan that it was written from."""
    batches, work = [lpcore.Batch(feed) for feed in data], Path(tempfile.mkdtemp(dir=folder))
    request = lpcore.SpaceRequest(
        **{"kind": "quantization", "approach": "auto", "overrides": (), "threads": 1, "seed": 0} | TARGET,
        options=QuantizationOptions(**options),
        work=work,
        calibration=batches,
        samples=batches[:2],
        resources=frozenset({"seconds"}),
        progress=lambda *_: None,
    )
    onnx.save(source, work / "source.onnx")
    backend = Recording(OrtModel(work / "source.onnx", RUNTIME), request, Options(rounding=rounding))
    space = QuantizationSpace(backend, request)
    return space.build(space.layout.mildest, Path(tempfile.mkdtemp(dir=folder))), backend.plan


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("options", [{}, {"granularity": "per_tensor", "weight_scheme": "asymmetric"}])
def test_a_network_equals_the_same_network_in_numpy(tmp_path, rounding, options):
    source = model(
        """(float[N, 4, 6, 6] x) => (float[N, 5] y) {
            [conv] a = Conv<pads = [1, 1, 1, 1]>(x, w0, b0)
            b = Flatten(a)
            [hidden] c = MatMul(b, w1)
            d = Add(c, b1)
            e = Relu(d)
            [head] y = Gemm<transB = 1>(e, w2, b2)
        }""",
        # Weights near the ends of their range, whose products would saturate 16 bits in pairs.
        w0=np.sign(normal(8, 4, 3, 3)) + normal(8, 4, 3, 3, seed=1, scale=0.02),
        w1=np.sign(normal(288, 32)) + normal(288, 32, seed=1, scale=0.02),
        w2=normal(5, 32),
        b0=normal(8),
        b1=normal(32),
        b2=normal(5),
    )
    data = feeds(16, 4, 6, 6, count=4)
    path, plan = planned(tmp_path, source, data, rounding, **options)

    def layer(name, centred):
        """The last axis holds the inputs. The result is centred too, or real where it has no grid."""
        (weight,), (before, *after) = plan.layers[name].weights, plan.layers[name].grids
        assert np.abs(weight.integers.astype(int)).max() > 120
        scale = before.scale * weight.scale.ravel()
        bias = np.rint(plan.layers[name].bias.astype(float) / scale).astype(int)
        sums = centred @ (weight.integers.astype(int) - weight.zero_point)[0].T + bias
        if not after:
            return sums.astype(np.float32) * scale
        target = {"output_zero_point": after[0].zero_point, "dtype": np.uint8, "rounding": rounding}
        return requantize(sums, scale, after[0].scale, **target).astype(int) - int(after[0].zero_point)

    grid = plan.layers["conv"].grids[0]
    x = np.pad((grid.quantize(data[0]["x"]) - grid.zero_point).astype(int), [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = sliding_window_view(x, (3, 3), (2, 3)).transpose(0, 2, 3, 1, 4, 5).reshape(16, 6, 6, -1)
    expected = layer("head", layer("hidden", layer("conv", patches).transpose(0, 3, 1, 2).reshape(16, -1)))
    np.testing.assert_array_equal(run(path, data[0])[0], expected)
    assert error(expected, run(source, data[0])[0]) < 0.05


def test_integers_last_from_the_input_to_the_output(tmp_path):
    opened = Opened(tmp_path, convnet(), feeds(2, 3, 16, 16), **TARGET)
    path = opened.build()
    assert float_operators(path) == ["QuantizeLinear", "DequantizeLinear"]
    assert opened.error(path) < 0.03
    # ONNX's own evaluator shares no kernel with the runtime.
    newer = onnx.version_converter.convert_version(onnx.load(path), 19)
    (expected,) = ReferenceEvaluator(newer).run(None, opened.data[0])
    np.testing.assert_array_equal(run(path, opened.data[0])[0], expected)
    assert set(opened.space.tensors(opened.recipe(), lpcore.Batch(opened.data[0]))) == set(
        opened.recipe().choices
    )


CONSTANTS = {
    "c": normal(4, 1, 1) + 3,
    "v": np.abs(normal(4)) + 0.5,
    "axes": np.array([2, -1]),
    "low": np.float32(-0.5),
    "high": np.float32(1),
    "one": np.array([1]),
    "rest": np.array([-1]),
    "zero": np.array([0]),
    "edges": np.array([0, 0, 1, 2, 0, 0, 2, 0]),
    "far": np.float32(9),
}


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (17, "b = Sub(c, a)  d = Div(b, c)  e = Mul(c, d)  y = Sub(e, x)"),
        (17, "b = Relu(a)  y = BatchNormalization(b, v, v, v, v)"),
        (17, "b = Add(a, a)  d = Clip(b, low, high)  e = Tanh(d)  y = HardSwish(e)"),
        (17, "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)"),
        (17, "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(a)"),
        (17, "b = Relu(a)  y = ReduceMean<axes = [2, 3]>(b)"),
        (18, "b = Relu(a)  d = ReduceMean(b, axes)  y = Softmax<axis = 1>(d)"),
        (
            13,
            "b = Transpose<perm = [0, 1, 3, 2]>(a)  d = MatMul(a, b)  e = Mul(d, high)  y = Concat<axis = 1>(d, e)",
        ),
        (13, "b = Sigmoid(a)  y = Softmax(b)"),
        (19, "y = AveragePool<kernel_shape = [2, 3], dilations = [2, 2]>(a)"),
        (19, "y = AveragePool<kernel_shape = [3, 3], dilations = [2, 1], pads = [2, 1, 1, 1]>(a)"),
        (13, "b = Pad(a, edges)  y = Tanh(b)"),
        (13, "b = Tanh(a)  y = Pad(b, edges, far)"),
        (13, 'b = Pad<mode = "reflect">(a, edges)  d = Pad<mode = "edge">(x, edges)  y = Add(b, d)'),
        (18, "n = Concat<axis = 0>(one, zero, one, one)  b = Pad(a, n, , axes)  y = Tanh(b)"),
        (
            17,
            "s = Shape(a)  n = Slice(s, zero, one)  t = Concat<axis = 0>(n, one, one, rest)  y = Reshape(a, t)",
        ),
    ],
)
def test_other_operators_stay_in_integers_at_any_size(tmp_path, opset, body):
    used = {name: value for name, value in CONSTANTS.items() if f"{name}," in body or f"{name})" in body}
    text = f"(float[N, 4, H, W] x) => (float[?, ?, ?, ?] y) {{ a = Conv(x, w) {body} }}"
    opened = Opened(
        tmp_path, model(text, opset, w=normal(4, 4, 1, 1, scale=0.4), **used), feeds(2, 4, 6, 6), **TARGET
    )
    path = opened.build()
    assert float_operators(path) == ["QuantizeLinear", "DequantizeLinear"]
    assert opened.error(path) < 0.06
    assert opened.error(path, {"x": normal(3, 4, 7, 6)}) < 0.08


def test_an_operator_without_an_integer_form_is_named(tmp_path):
    text = "(float[N, 8] x) => (float[N, 8] y) { a = MatMul(x, w)  [norm] y = LayerNormalization(a, g) }"
    with pytest.raises(lpcore.InputError, match=r"LayerNormalization \(norm\)"):
        Opened(tmp_path, model(text, w=normal(8, 8), g=normal(8)), feeds(2, 8), **TARGET)


@pytest.mark.parametrize(
    ("window", "words"),
    [("ceil_mode = 1", "ceil_mode"), ('dilations = [2, 2], auto_pad = "SAME_UPPER"', "auto_pad")],
)
def test_a_pool_is_refused_for_what_its_window_has(tmp_path, window, words):
    text = f"""(float[N, 4, 7, 7] x) => (float[N, 4, ?, ?] y) {{
        a = Conv(x, w)  [pool] y = AveragePool<kernel_shape = [2, 2], {window}>(a)
    }}"""
    with pytest.raises(lpcore.InputError, match=rf"AveragePool \(pool\): .*{words}"):
        Opened(tmp_path, model(text, 19, w=normal(4, 4, 1, 1)), feeds(2, 4, 7, 7), **TARGET)


def test_a_run_counts_cost_and_its_recipe_keeps_the_rounding(tmp_path):
    onnx.save(mlp(), source := tmp_path / "mlp.onnx")
    np.savez(data := tmp_path / "data.npz", x=normal(64, 64))
    result = lpcore.tune(source, data=data, rounding="double", out=tmp_path / "out", threads=1, **TARGET)
    assert result.status == "met"
    assert (result.details["speed_measured"], result.details["best"]["latency_ms"]) == (False, None)
    assert result.details["best"]["gain"]["value"] == pytest.approx(2, rel=0.01)
    assert "not measured" in str(result)
    assert "Mod" in {
        node.op_type for node in onnx.load(result.path).graph.node
    }  # which `upward` does without
    recipe = json.loads((result.folder / "recipe.json").read_text())
    assert recipe["settings"]["set"]["onnxruntime"]["rounding"] == "double"

    with pytest.raises(lpcore.InputError, match="Add --target integer-only"):
        lpcore.tune(source, data=data, rounding="double", out=tmp_path / "refused")
