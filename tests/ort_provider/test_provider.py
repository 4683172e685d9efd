"""A real second provider. It comes with `lpcore-ort[openvino]`, or in a build of ONNX Runtime that has it."""

import importlib.util
import json
import os
import subprocess
import sys

import onnx
import onnxruntime as ort
import pytest

import lpcore
from lpcore.serving import read_settings
from lpcore_ort.adaptor import OrtAdaptor
from lpcore_ort.runtime import openvino
from lpcore_ort.runtime.settings import Settings
from tests.core.support import lines
from tests.ort.stated import Stated, hurry, run_snippet
from tests.ort.support import convnet, error, normal, run

OPENVINO = "OpenVINOExecutionProvider"
IS_INTEL = any(device.device.vendor_id == 0x8086 for device in ort.get_ep_devices())
FEED = {"x": normal(2, 3, 16, 16)}
STORED = {
    **{"format_version": 1, "provider": "openvino", "intra_threads": 1, "inter_threads": 1},
    **{"execution": "sequential", "optimization": "all", "spinning": True},
    **{"environment": {}, "workers": 1, "batch": 1},
}
BESIDE_OPENVINO = """
import sys
import numpy as np
import lpcore
from lpcore_ort.runtime import openvino as provider

def package():
    import openvino
    compiled = openvino.Core().compile_model("net.onnx", "CPU", {"INFERENCE_NUM_THREADS": 1})
    assert np.isfinite(compiled(np.ones((1, 3, 16, 16), np.float32))[0]).all()

def plugin():
    try:
        provider.cpu_device()
    except lpcore.InputError as error:
        assert str(error) == provider.NO_DEVICE
    else:
        from pathlib import Path
        from lpcore_ort.model import OrtModel
        OrtModel(Path("net.onnx"), lpcore.Runtime(1)).run({"x": np.ones((1, 3, 16, 16), np.float32)})

for step in sys.argv[1:]:
    globals()[step]()
"""

RUNS = openvino.is_built_in() or (IS_INTEL and openvino.is_installed())
runs = pytest.mark.skipif(not RUNS, reason="needs the plugin on an Intel CPU, or a build with the provider")
plugin = pytest.mark.skipif(not openvino.is_installed(), reason="needs onnxruntime-ep-openvino")
elsewhere = pytest.mark.skipif(
    RUNS or not openvino.is_installed(), reason="needs the plugin on a CPU that it refuses"
)


@pytest.fixture
def stored(tmp_path):
    """A model with settings beside it that name the provider."""
    onnx.save(convnet(), tmp_path / "net.onnx")
    (tmp_path / "net.runtime.json").write_text(json.dumps(STORED))
    return tmp_path / "net.onnx"


def python(code, folder, *arguments, optout="1"):
    """In a fresh process. `optout` is OPENVINO_TELEMETRY_OPTOUT, or None to leave that unset."""
    environment = os.environ | {"OPENVINO_TELEMETRY_OPTOUT": optout}
    environment = {name: value for name, value in environment.items() if value is not None}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def search(tmp_path, monkeypatch):
    def search(net, **settings):
        onnx.save(net, tmp_path / "net.onnx")
        stated = Stated(provider=("openvino", 0.5))
        return lpcore.runtime(tmp_path / "net.onnx", out=tmp_path / "out", **stated.settings(), **settings)

    hurry(monkeypatch)
    return search


@runs
def test_openvino_is_found_takes_the_graph_and_is_kept(search):
    result = search(convnet())
    described = result.details["runtime"]
    assert (result.status, described["changed"]) == ("met", {"provider": "openvino"})
    assert described["provider_share"] > 0.5
    assert "OpenMP variables" in described["skipped"]  # it uses TBB
    assert result.details["best"]["latency_ms"] > 0
    assert lpcore.load(result.folder).native.get_providers()[0] == OPENVINO
    found, _, provider, _ = run_snippet(result, FEED)
    assert provider == OPENVINO
    assert error(found, run(convnet(), FEED)[0]) < 1e-4


@runs
def test_a_provider_that_takes_none_of_the_graph_cannot_win(search):
    text = """<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]>
        net (float[N, 8] x) => (float[N, 8] y) { y = ai.onnx.ml.Normalizer<norm = "L2">(x) }"""
    result = search(onnx.parser.parse_model(text))
    assert (result.status, result.details["runtime"]["settings"]["provider"]) == ("no_gain", "cpu")
    failures = [entry["failure"] for entry in lines(result.folder / "journal.jsonl") if "failure" in entry]
    assert failures
    assert all("openvino took none of the graph" in failure["message"] for failure in failures)


@runs
def test_stored_settings_open_the_provider_in_float32(stored):
    loaded = OrtAdaptor(None).load(stored, lpcore.Runtime(1))
    assert loaded.native.get_providers()[0] == OPENVINO
    assert error(loaded.run(FEED)["y"], run(convnet(), FEED)[0]) < 1e-4


@elsewhere
def test_another_cpu_is_searched_without_the_provider_and_the_result_says_why(search):
    described = search(convnet()).details["runtime"]
    assert described["settings"]["provider"] == "cpu"
    assert "Intel CPU" in described["skipped"]["openvino"]


@elsewhere
def test_asking_for_the_provider_on_another_cpu_is_refused(search, stored):
    with pytest.raises(lpcore.InputError, match="needs an Intel CPU"):
        search(convnet(), providers=["openvino"])
    with pytest.raises(lpcore.InputError, match="needs an Intel CPU"):
        OrtAdaptor(None).load(stored, lpcore.Runtime(1))


@plugin
def test_the_snippet_needs_no_lpcore_and_never_falls_back_to_the_cpu(stored):
    snippet = read_settings(Settings, stored.with_suffix(".runtime.json")).snippet(stored.name)
    assert "lpcore" not in snippet
    assert snippet.index("OPENVINO_TELEMETRY_OPTOUT") < snippet.index("import onnxruntime_ep_openvino")
    ran = python(2 * snippet + "print(session.get_providers()[0])", stored.parent)
    assert OPENVINO in ran.stdout if IS_INTEL else f"RuntimeError: {openvino.NO_DEVICE}" in ran.stderr


@pytest.mark.parametrize(("given", "expected"), [(None, "1"), ("yes", "yes")])
@plugin
def test_telemetry_is_off_unless_the_user_has_set_it(stored, given, expected):
    code = BESIDE_OPENVINO + "import os; print(os.environ['OPENVINO_TELEMETRY_OPTOUT'])"
    assert python(code, stored.parent, "plugin", optout=given).stdout.strip() == expected


@pytest.mark.parametrize("threads", [1, 2])
def test_openvino_reads_the_options_as_float32_and_a_thread_count(stored, threads, monkeypatch):
    monkeypatch.setenv(*openvino.TELEMETRY_OFF)
    package = pytest.importorskip("openvino")
    core = package.Core()
    core.set_property("CPU", json.loads(openvino.provider_options(threads)["load_config"])["CPU"])
    assert core.get_property("CPU", "INFERENCE_NUM_THREADS") == threads
    found = core.compile_model(stored, "CPU")(FEED)[0]
    assert error(found, run(convnet(), FEED)[0]) < 1e-4


@pytest.mark.parametrize("steps", ["package plugin package", "plugin package plugin"])
@plugin
def test_the_plugin_and_the_openvino_package_share_a_process(stored, steps):
    if importlib.util.find_spec("openvino") is None:
        pytest.skip("needs the openvino package")
    ran = python(BESIDE_OPENVINO, stored.parent, *steps.split())
    assert ran.returncode == 0, ran.stderr
