"""A result holds wherever its interface lets it be used, and a model that cannot be measured is refused."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import lpcore
from lpcore import Batch, InputError
from lpcore.checks.batching import Mixer
from lpcore.checks.sizes import OtherSizes
from lpcore.metrics.fidelity import Fidelity
from lpcore.workers.lanes import in_lanes
from lpcore_ort import Options
from lpcore_ort.adaptor import OrtAdaptor
from tests.ort import transformers
from tests.ort.support import RUNTIME, Opened, error, feeds, mlp, model, normal, run


def load(source):
    return OrtAdaptor(Options()).load(source, RUNTIME)


def tune(net, folder, **settings):
    return lpcore.tune(net, out=folder / "out", **{"objective": "size", "threads": 1} | settings)


def pooled(count_include_pad=1):
    return model(
        f"""(float[N, 16, H, W] x) => (float[N, 32, P, Q] y) {{
            a = Conv<pads = [1, 1, 1, 1]>(x, u)  b = Relu(a)
            [pool] c = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1,
                count_include_pad = {count_include_pad}>(b)
            y = Conv<pads = [1, 1, 1, 1]>(c, v)
        }}""",
        20,
        u=normal(32, 16, 3, 3, scale=0.1),
        v=normal(32, 32, 3, 3, scale=0.1),
    )


@pytest.mark.parametrize("strategy", ["guided", "basic"])
def test_large_rows_do_not_spoil_the_others_in_their_batch(tmp_path, strategy):
    net, x = mlp(width=512), normal(1500, 64)
    second, first = np.sort(run(net, {"x": x})[0])[:, -2:].T
    x = x[first - second > 0.2]
    x[25::50] *= 200
    labels = run(net, {"x": x})[0].argmax(1)
    trials, settings = [], {"approach": "dynamic", "max_loss": "4%", "strategy": strategy}
    result = tune(net, tmp_path, data=(x, labels), on_trial=trials.append, **settings)
    assert "in mixed batches" in trials[0].objection
    assert (result.status, result.details["coverage"]["weight_share"]) == ("met", 1)
    assert np.mean(run(result.path, {"x": x})[0].argmax(1) == labels) >= 0.96


@pytest.mark.parametrize("opset", [13, 18])
def test_ranges_for_each_row_make_a_row_nearly_independent_of_its_batch(tmp_path, opset):
    net = model("(float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }", opset, w=normal(64, 64))
    opened, x = Opened(tmp_path, net, feeds(4, 64), "dynamic"), normal(8, 64)
    x[0], x[1] = 1000 * x[0], 0
    expected = run(net, {"x": x})[0][1:]
    shared, own = (run(opened.build(input_ranges=r), {"x": x})[0][1:] for r in ("per_tensor", "per_row"))
    assert error(own, expected) < 0.03 < 0.5 < error(shared, expected)


def test_samples_of_other_lengths_are_padded_into_one_batch_and_get_their_own_outputs():
    graph = """(int64[N, T] input_ids, int64[N, T] attention_mask) => (float[N, T, 8] rows, float[N, 1, 8] sum) {
        rows = Gather(table, input_ids)
        a = Cast<to = 1>(attention_mask)  b = Unsqueeze(a, one)  sum = MatMul(b, rows)
    }"""
    net = load(model(graph, table=normal(transformers.VOCABULARY, 8), one=[1]))
    samples = [transformers.tokens(1, length, seed=length) for length in (3, 9, 5)]
    batches = [Batch(inputs, mask=inputs["attention_mask"] > 0) for inputs in samples]
    runs = lambda model, data, order: in_lanes(model, map(data.__getitem__, order), 1)  # noqa: E731
    mixer = Mixer(
        lpcore.CheckRequest(
            original=net, samples=batches, data=batches, postprocess=dict, runs=runs, progress=print
        )
    )
    assert [len(group) for group in mixer.groups(batches)] == [3]
    for inputs, outputs in zip(
        samples, [own for _, own in mixer.runs(net, batches, range(len(batches)))], strict=True
    ):
        for name, alone in net.run(inputs).items():
            np.testing.assert_allclose(outputs[name], alone, atol=1e-4)


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_a_ceil_mode_pool_is_right_at_odd_sizes(tmp_path, count_include_pad):
    net = pooled(count_include_pad)
    result = tune(net, tmp_path, data=normal(16, 16, 16, 16), approach="static")
    feed = {"x": normal(2, 16, 15, 15)}
    assert error(run(result.path, feed)[0], run(net, feed)[0]) < 0.05


def test_a_kernel_that_is_wrong_at_another_size_is_found_and_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("lpcore_ort.writer.hide_integers", lambda context, node: None)
    trials, net, feed = [], pooled(), {"x": normal(2, 16, 15, 15)}
    data, metric = normal(16, 16, 16, 16), Fidelity()  # an object keeps the lab in this process
    result = tune(net, tmp_path, data=data, metric=metric, approach="static", on_trial=trials.append)
    assert "along axis" in trials[0].objection
    assert result.status == "met"
    assert error(run(result.path, feed)[0], run(net, feed)[0]) < 0.05


def test_a_model_that_answers_nan_to_silence_is_objected_to():
    plain, dividing = (
        load(model(f"(float[N, 8] x) => (float[N, 8] y) {{ {body} }}"))
        for body in ("y = Identity(x)", "a = Mul(x, x) y = Div(a, x)")
    )
    sizes = OtherSizes(plain, [Batch(feed) for feed in feeds(1, 8)], lambda *_: None)
    assert sizes.objection(plain, 0.001) is None
    assert "NaN or infinity on an input of zeros" in sizes.objection(dividing, 0.001)


@pytest.mark.parametrize("approach", ["dynamic", "static"])
def test_every_layer_can_be_converted_for_arm(tmp_path, approach):
    layers = " ".join(f"x{n + 1} = MatMul(x{n or ''}, w{n})" for n in range(3))
    weights = {f"w{n}": normal(64, 64, seed=n, scale=0.1) for n in range(3)}
    net = model(f"(float[N, 64] x) => (float[N, 64] x3) {{ {layers} }}", **weights)
    result = tune(net, tmp_path, data=normal(40, 64), target="arm64", approach=approach, max_loss="5%")
    assert (result.details["trials"], result.details["coverage"]["weight_share"]) == (1, 1)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a = MatMul(x, w) b = RandomNormalLike(a) y = Add(a, b)", "draws random numbers"),
        ("a = MatMul(x, w) y = Sqrt(a)", "answers NaN"),
    ],
)
def test_an_original_that_cannot_be_measured_is_refused(tmp_path, body, words):
    net = model(f"(float[N, 64] x) => (float[N, 64] y) {{ {body} }}", w=normal(64, 64))
    with pytest.raises(InputError, match=words):
        tune(net, tmp_path, data=normal(16, 64))
    assert not (tmp_path / "out").exists()


def test_a_nan_for_one_late_sample_is_refused(tmp_path):
    net = model("(float[N, 64] x) => (float[N, 64] y) { a = Sqrt(x) y = MatMul(a, w) }", w=normal(64, 64))
    x = np.abs(normal(300, 64))
    x[-1] *= -1
    with pytest.raises(InputError, match="answers NaN"):
        tune(net, tmp_path, data=x, calib=np.abs(normal(8, 64)))


def test_layers_that_no_metric_sees_stay_as_they_are(tmp_path):
    net = model(
        """(float[N, 64] x) => (float[N, 64] y, seq(float[N, 64]) z) {
            [seen] y = MatMul(x, u)  [unseen] a = MatMul(x, v)  z = SequenceConstruct(a)
        }""",
        u=normal(64, 64),
        v=normal(64, 64, seed=1),
    )
    onnx.save(net, tmp_path / "net.onnx")
    result, feed = tune(tmp_path / "net.onnx", tmp_path, data=normal(40, 64)), {"x": normal(2, 64)}
    assert "no metric sees" in result.details["coverage"]["unconverted"]["unseen"]
    (found,) = ort.InferenceSession(result.path).run(["z"], feed)[0]
    np.testing.assert_array_equal(found, run(net, feed)[1][0])


@pytest.mark.parametrize(("labels", "is_in_order"), [(None, True), (np.arange(80) % 4, False)])
def test_running_text_is_scored_apart_from_the_passage_that_calibrates(tmp_path, labels, is_in_order):
    tokens, scored = transformers.tokens(80, 12), set()
    places = {row.tobytes(): place for place, row in enumerate(tokens["input_ids"])}

    class Noting:
        higher_is_better, needs_labels, needs_reference = True, False, False

        def rows(self, observation):
            scored.update(places[row.tobytes()] for row in observation.batch.inputs["input_ids"])
            return np.ones(observation.batch.size)

        def value(self, rows):
            return rows.mean()

    data = tokens if labels is None else (tokens, labels)
    tune(transformers.encoder(layers=1), tmp_path, data=data, metric=Noting(), max_trials=1)
    assert len(scored) == 60
    assert (scored == set(range(20, 80))) == is_in_order
