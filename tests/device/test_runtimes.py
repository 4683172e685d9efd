"""Each runtime on a device: old, on Arm, among others, and under `bench` and `runtime`."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import lpcore
from tests.device.support import IMAGES, failures, outputs_on, tune
from tests.ort import transformers
from tests.ort.stated import Stated, hurry
from tests.ort.support import error, model, normal, run


def bench(*arguments):
    command = [sys.executable, "-m", "lpcore", "bench", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("approach", ["dynamic", "weight-only"])
def test_an_older_runtime_gets_only_operators_that_it_has(approach, python, tmp_path):
    onnx.save(transformers.encoder(), path := tmp_path / "encoder.onnx")
    data = [transformers.tokens(2, 9, seed) for seed in range(24)]
    settings = {"data": data, "approach": approach, "max_loss": "50%", "set": {"onnxruntime.fusion": "on"}}
    result = tune(path, python("old"), **settings, max_size="1MB")
    assert failures(result.folder) == []
    assert result.outcome.best.speedup
    assert "attention" in result.outcome.device.runtimes["onnxruntime"]["lacks"]
    saved = onnx.load(result.folder / (result.outcome.model or result.outcome.closest))
    assert not {node.op_type for node in saved.graph.node} & {"MultiHeadAttention", "MatMulNBits"}


def test_a_model_that_is_too_new_is_written_in_older_versions(python, tmp_path):
    text = """(float[N, 64] x) => (float[N, 64] y) {
        a = MatMul(x, w) b = Gelu(a) c = Cast<to = 1, saturate = 1>(b)
        d = MatMul(c, w) y = Gelu<approximate = "tanh">(d)
    }"""
    (source := model(text, opset=22, w=normal(64, 64, scale=0.2))).ir_version = 10
    onnx.save(source, path := tmp_path / "new.onnx")
    with pytest.raises(subprocess.CalledProcessError):
        outputs_on(python("old"), path, rows := normal(64, 64), tmp_path)
    result = tune(path, python("old"), data=rows)
    assert result.status == "met"
    assert "too new for the device's ONNX Runtime" in result.outcome.warnings[0]
    assert error(outputs_on(python("old"), result.path, rows, tmp_path), run(source, {"x": rows})[0]) < 0.05


def test_an_operator_that_the_older_opset_lacks_is_named(python, tmp_path):
    text = "(float[N, 64] x) => (float[N, 64] y) { a = MatMul(x, w) y = RMSNormalization(a, s) }"
    onnx.save(model(text, opset=23, w=normal(64, 64), s=normal(64)), path := tmp_path / "new.onnx")
    with pytest.raises(lpcore.InputError, match="the model's RMSNormalization needs 23"):
        tune(path, python("old"), data=normal(64, 64))


def test_an_arm64_result_keeps_its_accuracy_on_arms_kernels(net, python, tmp_path):
    def score(outputs):
        return np.linalg.norm(outputs - expected, axis=1)

    expected = run(net, {"x": IMAGES})[0]
    settings = {"metric": None, "max_loss": None, "max_loss_abs": 1, "lower_is_better": True, "data": None}
    result = tune(
        net,
        None,
        target="arm64",
        calib=normal(32, 3, 16, 16, seed=1),
        eval_fn=lambda session: 1 + score(session.run(None, {"x": IMAGES})[0]),
        **settings,
    )
    weights = (onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(result.path).graph.initializer)
    assert max(np.abs(array).max() for array in weights if array.dtype == np.int8) == 127
    on_arm = score(outputs_on(python("arm"), result.path, IMAGES, tmp_path)).mean()
    assert 0 < on_arm == pytest.approx(result.outcome.best.loss, rel=0.05)


def test_an_emulators_outputs_count_and_its_times_never_do(net, python):
    result = tune(net, python("arm"), objective="latency")
    outcome = result.outcome
    assert (outcome.status, outcome.device.architecture, outcome.device.emulated) == ("met", "aarch64", True)
    assert not outcome.device.runtimes["onnxruntime"]["saturates"]
    assert outcome.on_device.metric is None or outcome.on_device.loss <= 0.2
    times = outcome.best.speedup, outcome.best.latency_ms, outcome.baseline.latency_ms
    assert (outcome.speed_measured, times) == (False, (None, None, None))
    assert "not measured, since the device is emulated" in str(result)
    (row,) = (report := bench(net, "--device", python("arm")))["models"]
    assert (row["latency_ms"], row["peak_memory_bytes"], report["untimed"]) == (
        None,
        None,
        "the device is emulated",
    )
    for settings in ({"max_latency": "5ms"}, {"objective": "memory"}):
        with pytest.raises(lpcore.InputError, match="the device is emulated"):
            tune(net, python("arm"), overwrite=True, **settings)
    with pytest.raises(lpcore.InputError, match="the device is emulated"):
        lpcore.runtime(net, device=python("arm"))


def test_backends_compete_there_and_bench_compares_them(net, python, monkeypatch):
    hurry(monkeypatch)
    settings = {"keep_routes": True, "objective": "latency", "max_trials": 1, "plugins": [Stated()]}
    result = tune(net, python(), backend="auto", **settings)
    assert {route.backend for route in result.outcome.routes if route.speedup} == {"onnxruntime", "openvino"}
    assert failures(result.folder) + failures(result.folder / "routes/openvino") == []
    small = tune(net, python(), backend="openvino", out=net.parent / "small", max_size="1MB")
    np.savez(data := net.parent / "data.npz", x=IMAGES)
    report = bench(net, small.folder, "--device", python(), "--data", data, "--metric", "fidelity")
    assert report["device"] == result.outcome.device.name
    assert all(row["latency_ms"] > 0 and row["peak_memory_bytes"] > 2**24 for row in report["models"])
    assert 0.8 < report["models"][1]["metric"] < 1


def test_auto_skips_a_backend_that_the_device_lacks(net, python):
    chosen, skipped = tune(net, python("old"), backend="auto").outcome.routes
    assert (chosen.backend, skipped.backend, skipped.status) == ("onnxruntime", "openvino", "skipped")
    assert "lacks openvino" in skipped.reason


def test_litert_is_profiled_timed_and_checked_there(assets, python, tmp_path):
    source = assets / "data/models/resnet8_cifar10/pretrainedResnet.tflite"
    (path := tmp_path / source.name).write_bytes(source.read_bytes())
    with np.load(assets / "data/cifar10/test1500.npz") as photos:
        result = tune(path, python(), data=photos["images"][:128].astype(np.float32))
    outcome = result.outcome
    assert (outcome.status, outcome.on_device, failures(result.folder)) == ("met", lpcore.OnDevice(0.0), [])
    assert outcome.best.speedup
    assert outcome.coverage.time_share > 0
    assert "LiteRT" in outcome.device.software


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_runtime_settings_are_raced_there(backend, net, python, monkeypatch):
    hurry(monkeypatch)
    settings = {
        "objective": "throughput",
        "max_latency": "1s",
        "threads": 1,
        "max_trials": 1,
        "plugins": [Stated()],
    }
    options = {"runtime.request_batch": [4], "runtime.int8": "off"}
    result = lpcore.runtime(
        net, device=python(), backend=backend, out=net.parent / "out", set=options, **settings
    )
    assert (result.outcome.timer, failures(result.folder)) == ("device-served", [])
    assert result.outcome.best.requests_per_second > 0
