"""Whole runs with OpenVINO, alone and against ONNX Runtime."""

import subprocess
import sys

import numpy as np
import pytest

import lpcore
from lpcore_openvino import driver
from tests.core.support import lines, plugin
from tests.openvino.support import HAS_BFLOAT16, as_ir, infer_apart, products, recipe_of, saved
from tests.ort.stated import hurry
from tests.ort.support import error, mlp, model, normal, run

NET, DATA = mlp(width=1024), {"x": normal(256, 64)}
FEED = {"x": normal(4, 64, seed=5)}


class Stated:
    """An objective that no timing decides: the size, with that of an IR file multiplied by a factor."""

    unit, higher_is_better, resource = "bytes", False, "seconds"

    def __init__(self, factor):
        self._factor = factor

    def measure(self, candidate):
        return lpcore.Estimate.exact(
            candidate.size_bytes * (self._factor if candidate.path.suffix == ".xml" else 1)
        )


def favouring(factor):
    return {
        "objective": "stated",
        "plugins": [plugin(objectives=[lpcore.Descriptor("stated", "", lambda: Stated(factor))])],
    }


@pytest.fixture
def tune(tmp_path, monkeypatch):
    def tune(net=NET, command=lpcore.tune, **settings):
        defaults = {
            "data": DATA,
            "batch_size": 16,
            "metric": "fidelity",
            "threads": 1,
            "out": tmp_path / "out",
        }
        return command(saved(tmp_path, net) if hasattr(net, "graph") else net, **defaults | settings)

    hurry(monkeypatch)
    return tune


def test_a_named_backend_is_measured_against_the_models_own(tune, tmp_path):
    result = tune(backend="openvino", objective="size")
    outcome = result.outcome
    assert (outcome.status, outcome.backend, outcome.baseline_backend) == ("met", "openvino", "onnxruntime")
    assert outcome.files == ("model.bin", "model.xml")
    assert outcome.baseline.size_bytes == (tmp_path / "net.onnx").stat().st_size
    assert error(result.model.run(FEED)["y"], run(NET, FEED)[0]) < 0.15
    subprocess.run(
        [sys.executable, "-c", outcome.loading + "compiled.inputs[0]"], cwd=result.folder, check=True
    )
    again = lpcore.apply(result.folder, tmp_path / "net.onnx", data=DATA, out=tmp_path / "again")
    assert recipe_of(again.folder)["model_digest"] == recipe_of(result.folder)["model_digest"]


def test_an_ir_file_needs_no_flag(tune, tmp_path):
    result = tune(as_ir(tmp_path, NET), **favouring(1))
    assert (result.status, result.outcome.backend, result.outcome.routes) == ("met", "openvino", ())
    assert result.outcome.coverage.integer_operators == products(result.path)["int8"] == 2
    assert error(infer_apart(result.path, FEED), run(NET, FEED)[0]) < 0.05


@pytest.mark.parametrize(("factor", "winner"), [(0.1, "openvino"), (10, "onnxruntime")])
def test_auto_keeps_the_better_runtime(tune, factor, winner):
    result = tune(backend="auto", **favouring(factor))
    assert [route.status for route in result.outcome.routes] == ["chosen", "dropped"]
    assert result.details["backend"] == recipe_of(result.folder)["settings"]["backend"] == winner
    assert result.outcome.loading.strip().splitlines()[-1] in str(result)


def test_finalists_meet_in_one_timing_in_processes_of_their_own(tune):
    result = tune(backend="onnxruntime,openvino", objective="size", keep_routes=True)
    (meeting,) = [
        entry for entry in lines(result.folder / "journal.jsonl") if entry.get("question") == "meet"
    ]
    assert {route.speedup.value for route in result.outcome.routes} == {
        r["timing"]["speedup"]["value"] for r in meeting["answer"]
    }
    assert (result.folder / result.outcome.routes[1].model).is_file()


def test_a_runtime_that_lacks_an_operator_is_skipped(tune):
    text = """(float[N, 64] x) => (float[N, 512] y) {
        a = MatMul(x, w)  y = ai.onnx.ml.Imputer<imputed_value_floats = [0.0]>(a) }"""
    net = model(text, w=normal(64, 512))
    net.opset_import.add(domain="ai.onnx.ml", version=1)
    result = tune(net, backend="auto", objective="size")
    assert (result.status, result.outcome.backend) == ("met", "onnxruntime")
    assert "Imputer" in result.outcome.routes[1].reason


def test_a_runtime_that_would_drop_an_optional_input_is_skipped(tune):
    text = "(float[N, 64] x, float gain) => (float[N, 512] y) { a = MatMul(x, w)  y = Mul(a, gain) }"
    result = tune(model(text, w=normal(64, 512), gain=np.float32(2)), backend="auto", objective="size")
    assert (result.status, result.outcome.backend) == ("met", "onnxruntime")
    assert "optional input gain" in result.outcome.routes[1].reason


def test_an_eval_fn_for_one_runtime_rules_out_the_other(tune):
    def closeness(session):
        return 1 - error(session.run(None, FEED)[0], run(NET, FEED)[0]) ** 2

    result = tune(backend="auto", objective="size", eval_fn=closeness, data=None, metric=None, calib=DATA)
    assert [(route.backend, route.status) for route in result.outcome.routes] == [
        ("onnxruntime", "chosen"),
        ("openvino", "skipped"),
    ]
    assert "eval_fn" in result.outcome.routes[1].reason


def test_the_untouched_model_can_win_on_the_other_runtime(tune):
    result = tune(backend="openvino", max_loss=1e-9, **favouring(0.1))
    assert result.status == "met"
    assert set(recipe_of(result.folder)["stages"][0]["choices"].values()) == {"float"}


def test_what_could_not_be_run_is_stated(tune):
    portable = tune(backend="openvino", **favouring(0.1))
    assert any("Arm" in where for where in portable.outcome.unchecked) != driver.is_arm()
    assert "The loss is unchecked on" in str(portable)
    assert not tune(backend="openvino", target="host", overwrite=True, **favouring(0.1)).outcome.unchecked


@pytest.mark.skipif(not HAS_BFLOAT16, reason="needs a CPU with bfloat16")
def test_a_layer_that_bfloat16_ruins_stays_in_float32(tune):
    """Its inputs differ only in digits that bfloat16 lacks."""
    weights = normal(64, 256)
    text = "(float[N, 64] x) => (float[N, 256] y) { [fragile] a = MatMul(x, u) b = Relu(a) y = MatMul(b, v) }"
    net, data = model(text, u=weights - weights.mean(0), v=normal(256, 256)), {"x": 1000 + normal(256, 64)}
    result = tune(net, data=data, backend="openvino", **favouring(0.1))
    assert recipe_of(result.folder)["stages"][0]["choices"] == {"fragile": "float", "y": "static"}
    assert error(infer_apart(result.path, data), run(net, data)[0]) < 0.1


def test_the_summary_names_a_backend_that_this_cpu_favours(tune, monkeypatch):
    for flags, expected in (({"avx2"}, None), ({"amx_bf16"}, "openvino")):
        monkeypatch.setattr("lpcore.process.machine.instructions", lambda flags=flags: flags)
        result = tune(max_trials=1, overwrite=True)
        assert (result.outcome.backend, result.outcome.faster_backend) == ("onnxruntime", expected)
        assert ("--backend auto" in str(result)) == bool(expected)


@pytest.mark.slow
def test_streams_are_searched_for_throughput_and_travel_with_the_model(tune):
    wishes = {"runtime.request_workers": 2, "runtime.intra_threads": 1, "runtime.request_batch": 1}
    result = tune(
        command=lpcore.runtime,
        backend="openvino",
        objective="throughput",
        threads=2,
        set=wishes,
        max_trials=1,
    )
    path = result.folder / (result.outcome.model or result.outcome.closest)
    loaded = lpcore.Registry().find("adaptor", "openvino").create().load(path, lpcore.Runtime(2))
    assert loaded.deployment.workers == loaded.native.get_property("NUM_STREAMS") == 2
    check = "assert compiled.get_property('NUM_STREAMS') == 2"
    subprocess.run(
        [sys.executable, "-c", path.with_suffix(".runtime.py").read_text() + check],
        cwd=path.parent,
        check=True,
    )


@pytest.mark.slow
def test_runtime_settings_without_data_keep_float32(tune):
    result = tune(command=lpcore.runtime, backend="auto", data=None, metric=None, **favouring(0.1))
    assert (result.outcome.backend, result.details["runtime"]["settings"]["precision"]) == ("openvino", "f32")
    assert np.allclose(result.model.run(FEED)["y"], run(NET, FEED)[0], atol=1e-4)


@pytest.mark.slow
def test_runtime_settings_follow_the_backend_that_won_the_quantization(tune):
    result = tune(command=lpcore.runtime, backend="auto", quantize=True, **favouring(0.1))
    assert (result.status, result.outcome.backend) == ("met", "openvino")
    assert len(result.outcome.stages[0].routes) == 2
    assert "onnxruntime  " in str(result)
    assert products(result.path) == {"int8": 2}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_runtime_that_crashes_is_skipped(tmp_path):
    """In a real run, whose labs are processes. The one that has imported OpenVINO dies as it scores."""
    (tmp_path / "crash.py").write_text(
        "import os, signal, sys\n"
        "def crash(outputs):\n"
        "    if 'openvino' in sys.modules:\n"
        "        os.kill(os.getpid(), signal.SIGSEGV)\n"
        "    return outputs\n"
    )
    np.savez(tmp_path / "data.npz", **DATA)
    given = {
        "data": tmp_path / "data.npz",
        "postprocess": f"{tmp_path / 'crash.py'}:crash",
        "metric": "fidelity",
    }
    result = lpcore.tune(
        saved(tmp_path, NET),
        backend="auto",
        objective="size",
        keep_routes=True,
        threads=1,
        out=tmp_path / "out",
        **given,
    )
    assert (result.status, result.outcome.backend) == ("met", "onnxruntime")
    assert "SIGSEGV" in result.outcome.routes[1].reason
