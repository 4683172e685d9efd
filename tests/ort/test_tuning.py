"""Whole runs on ONNX models. They go by size or counted cost, so that no outcome depends on timing."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import lpcore
from tests.ort import transformers
from tests.ort.support import convnet, error, feeds, mlp, model, normal, run


def cli(*arguments, cwd):
    command = [sys.executable, "-m", "lpcore", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.fixture
def project(tmp_path):
    net, x = mlp(width=512), normal(200, 64)
    onnx.save(net, tmp_path / "net.onnx")
    np.savez(tmp_path / "data.npz", x=x, labels=run(net, {"x": x})[0].argmax(1))
    return tmp_path


def test_the_saved_model_gives_the_reported_accuracy_in_plain_onnx_runtime(project):
    np.save(project / "calib.npy", normal(100, 64))
    data = ("--data", "data.npz", "--calib", "calib.npy")
    done = cli("tune", "net.onnx", *data, "--objective", "size", "--json", cwd=project)
    assert done.returncode == 0, done.stderr
    result, data = json.loads(done.stdout), np.load(project / "data.npz")
    path = project / "lpcore-out" / result["model"]
    session = ort.InferenceSession(path)
    answers = [session.run(None, {"x": row[None]})[0].argmax() for row in data["x"]]
    assert result["best"]["metric"] == np.mean(answers == data["labels"]) >= 0.99
    assert result["best"]["size_bytes"] == path.stat().st_size < result["baseline"]["size_bytes"] / 3
    saved, original = onnx.load(path).graph, mlp().graph
    assert (saved.input, saved.output) == (original.input, original.output)


@pytest.mark.slow
def test_apply_rebuilds_the_same_bytes_and_takes_retrained_weights(tmp_path):
    onnx.save(convnet(), tmp_path / "net.onnx")
    onnx.save(convnet(seed=5), tmp_path / "retrained.onnx")
    np.save(tmp_path / "x.npy", normal(64, 3, 16, 16))
    settings = {"objective": "size", "approach": "static"}
    first = lpcore.tune(tmp_path / "net.onnx", data=tmp_path / "x.npy", out=tmp_path / "first", **settings)
    again = lpcore.apply(first.folder, tmp_path / "net.onnx", out=tmp_path / "again", threads=1)
    retrained = lpcore.apply(first.folder, tmp_path / "retrained.onnx", out=tmp_path / "retrained")
    assert again.path.read_bytes() == first.path.read_bytes()
    feed = {"x": normal(4, 3, 16, 16)}
    assert error(retrained.model.run(feed)["y"], run(convnet(seed=5), feed)[0]) < 0.05


def test_eval_fn_gets_an_inference_session_and_needs_no_data(tmp_path):
    feed, seen = {"x": normal(50, 64)}, []
    (expected,) = run(mlp(), feed)

    def eval_fn(session):
        seen.append(session)
        return 1 + np.abs(session.run(None, feed)[0] - expected).mean(axis=1)

    result = lpcore.tune(mlp(), eval_fn=eval_fn, lower_is_better=True, objective="size", out=tmp_path / "out")
    assert result.status == "met"
    assert all(isinstance(session, ort.InferenceSession) for session in seen)


def test_an_eval_fn_that_never_runs_its_model_is_refused(tmp_path):
    with pytest.raises(lpcore.InputError, match="never ran the model"):
        lpcore.tune(mlp(), eval_fn=lambda _: 0.9, calib=normal(8, 64), objective="size", out=tmp_path / "o")


@pytest.mark.parametrize(("approach", "depends"), [("dynamic", True), ("static", False)])
def test_the_result_says_how_far_outputs_depend_on_the_batch(tmp_path, approach, depends):
    result = lpcore.tune(
        mlp(), data=normal(32, 64), approach=approach, objective="size", out=tmp_path / "out"
    )
    assert (result.details["batch_dependence"] > 1e-3) == depends
    assert ("other samples in its batch" in str(result)) == depends


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["guided", "basic", "mse", "bayesian", "tpe", "random", "exhaustive"])
def test_every_strategy_tunes_a_transformer(tmp_path, strategy):
    data = [transformers.tokens(4, length, seed=length) for length in range(4, 12)]
    settings = {"objective": "size", "strategy": strategy, "max_trials": 30, "max_loss": "5%"}
    result = lpcore.tune(transformers.encoder(layers=1), data=data, out=tmp_path / "out", **settings)
    assert result.status == "met"


@pytest.mark.slow
def test_latency_and_memory_are_measured(project):
    for objective in ("latency", "memory"):
        settings = {"objective": objective, "max_trials": 1, "out": project / objective}
        best = lpcore.tune(project / "net.onnx", data=project / "data.npz", **settings).details["best"]
        assert best["objective"] == pytest.approx(best["latency_ms"]) or best["objective"] > 20e6
        assert best["speedup"]["low"] <= best["speedup"]["value"] <= best["speedup"]["high"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (mlp().SerializeToString()[:5000], "cut short"),
        (b"PK\x03\x04 some archive", "not an ONNX file"),
        (b"", "not an ONNX file"),
        (model("(float[1] x) => (float[1] y) { y = Relu(x) }", 99).SerializeToString(), "too new"),
    ],
    ids=["truncated", "foreign", "empty", "opset"],
)
def test_a_bad_model_ends_in_one_message(project, content, words):
    (project / "net.onnx").write_bytes(content)
    done = cli("tune", "net.onnx", "--data", "data.npz", cwd=project)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert words in done.stderr
    assert not (project / "lpcore-out").exists()


def test_missing_external_data_is_named(project):
    onnx.save(mlp(), project / "net.onnx", save_as_external_data=True, location="weights.bin")
    (project / "weights.bin").unlink()
    with pytest.raises(lpcore.InputError, match=r"external data.*weights\.bin"):
        lpcore.tune(project / "net.onnx", data=project / "data.npz", out=project / "out")


@pytest.mark.slow
def test_a_published_model_with_an_old_opset(assets, tmp_path):
    path, data = assets / "data/models/ultraface/version-RFB-320.onnx", normal(16, 3, 240, 320, scale=0.5)
    result = lpcore.tune(path, data=data, approach="static", objective="size", out=tmp_path / "out")
    assert result.status == "met"
    assert result.details["coverage"]["weight_share"] > 0.5


def test_a_published_model_that_is_quantized_already_is_refused(assets, tmp_path):
    with pytest.raises(lpcore.InputError, match="quantized already"):
        lpcore.tune(assets / "data/models/mnist_onnx/model.onnx", data=normal(8, 1, 28, 28), out=tmp_path)


@pytest.mark.slow
def test_a_model_over_two_gigabytes(tmp_path):
    rows, width, tables = 90_000, 1024, 6
    lookups = "".join(f"[table{n}] e{n} = Gather(t{n}, x) " for n in range(tables))
    terms = ", ".join(f"e{n}" for n in range(tables))
    net = model(
        f"(int64[N] x) => (float[N, 512] y) {{ {lookups} e = Sum({terms})  y = MatMul(e, w) }}",
        w=normal(width, 512),
    )
    with (tmp_path / "tables.bin").open("wb") as file:  # sparse, but for the rows that are looked up
        for n in range(tables):
            tensor = net.graph.initializer.add(name=f"t{n}", dims=[rows, width], data_type=1, data_location=1)
            for key, value in (
                ("location", "tables.bin"),
                ("offset", n * rows * width * 4),
                ("length", rows * width * 4),
            ):
                tensor.external_data.add(key=key, value=str(value))
            file.seek(n * rows * width * 4)
            file.write(normal(16, width, seed=n).tobytes())
        file.truncate(tables * rows * width * 4)
    (tmp_path / "big.onnx").write_bytes(net.SerializeToString())

    # The tables stay as they are, so that the result is over the limit too.
    sites = [{"op_type": "Gather", "option": "float"}]
    settings = {"objective": "size", "approach": "dynamic", "sites": sites, "max_trials": 1}
    result = lpcore.tune(tmp_path / "big.onnx", data=np.arange(16), out=tmp_path / "out", **settings)
    assert 2**31 < result.details["best"]["size_bytes"] < result.details["baseline"]["size_bytes"]
    feed = {"x": np.arange(16)}
    saved = result.folder / result.details["closest"]
    assert 0 < error(run(saved, feed)[0], run(tmp_path / "big.onnx", feed)[0]) < 0.03


def test_apply_passes_over_a_site_that_is_gone_only_if_it_was_left_in_float(tmp_path):
    onnx.save(mlp(), tmp_path / "net.onnx")
    settings = {"data": feeds(4, 64), "objective": "size", "metric": "fidelity"}
    first = lpcore.tune(tmp_path / "net.onnx", out=tmp_path / "first", **settings)
    text = (first.folder / "recipe.json").read_text()

    def applied(option):
        (first.folder / "recipe.json").write_text(text.replace('"hidden":', f'"gone": "{option}", "hidden":'))
        return lpcore.apply(first.folder, tmp_path / "net.onnx", out=tmp_path / option, **settings)

    assert applied("float").status == "met"
    with pytest.raises(lpcore.InputError, match=r"another model.*gone"):
        applied("static")
