"""Loading: the contract, the kinds of file, and what is sent."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import openvino as ov
import pytest

import lpcore
import lpcore_openvino
from lpcore.testing import AdaptorSuite
from tests.openvino.support import HAS_BFLOAT16, RUNTIME, as_ir, saved
from tests.ort import transformers
from tests.ort.support import convnet, error, feeds, mlp, model, normal, run

DESCRIPTOR = lpcore_openvino.lpcore_adaptors()[0]
WATCHED = """
import sys
reached = []

def refuse(event, _):
    if event.startswith(("socket.connect", "socket.getaddrinfo", "urllib.")):
        reached.append(event)
        raise PermissionError(event)

sys.addaudithook(refuse)
import lpcore
model = lpcore.Registry().find("adaptor", "openvino").create().load(sys.argv[1], lpcore.Runtime(1))
model.native
from openvino_telemetry import Telemetry
assert Telemetry.opted_out_by_env()
assert not reached, reached
"""


def load(source):
    return DESCRIPTOR.create().load(source, RUNTIME)


class TestOnnx(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return DESCRIPTOR

    @pytest.fixture
    def source(self, tmp_path):
        return saved(tmp_path, convnet())

    @pytest.fixture
    def batches(self):
        return [lpcore.Batch(feed) for feed in feeds(2, 3, 16, 16, count=4)]


class TestIr(TestOnnx):
    @pytest.fixture
    def source(self, tmp_path):
        return as_ir(tmp_path, convnet(), compress=True)


class TestInMemory(TestOnnx):
    @pytest.fixture
    def source(self):
        return ov.Core().read_model(mlp().SerializeToString())

    @pytest.fixture
    def batches(self):
        return [lpcore.Batch(feed) for feed in feeds(8, 64, count=4)]


class TestTransformer(TestOnnx):
    @pytest.fixture
    def source(self):
        return transformers.encoder()

    @pytest.fixture
    def batches(self):
        return [lpcore.Batch(transformers.tokens(2, 6 + seed, seed)) for seed in range(4)]


def test_an_original_is_scored_in_float32_whatever_the_cpu(tmp_path):
    loaded, feed = load(saved(tmp_path, mlp())), {"x": normal(8, 64)}
    expected = run(mlp(), feed)[0]
    assert error(loaded.exact().run(feed)["y"], expected) < 1e-5
    assert (error(loaded.run(feed)["y"], expected) > 1e-4) == HAS_BFLOAT16


def test_outputs_keep_their_names_through_identities_and_a_save(tmp_path):
    net = model(
        "(float[N, 4] x) => (float[N, 4] z, float[N, 4] y) { a = Relu(x) z = Identity(a) y = Neg(a) }"
    )
    loaded = load(saved(tmp_path, net))
    path = loaded.save(tmp_path / "saved")
    assert [spec.name for spec in loaded.outputs] == [spec.name for spec in load(path).outputs] == ["z", "y"]
    assert ov.compile_model(path, "CPU")(-np.ones((1, 4), np.float32))["z"].max() == 0


def test_external_data_counts_among_the_files(tmp_path):
    onnx.save(mlp(), tmp_path / "net.onnx", save_as_external_data=True, location="weights.data")
    assert [path.name for path in load(tmp_path / "net.onnx").files] == ["net.onnx", "weights.data"]


def test_another_xml_file_is_no_model(tmp_path):
    (path := tmp_path / "boxes.xml").write_text("<annotation><object/></annotation>")
    assert not DESCRIPTOR.accepts(path)


def test_a_missing_bin_file_is_named(tmp_path):
    (path := as_ir(tmp_path, mlp())).with_suffix(".bin").unlink()
    with pytest.raises(lpcore.InputError, match=r"The \.bin file"):
        load(path)


def test_a_missing_operator_is_named(tmp_path):
    net = model("(float[N, 4, 4] x) => (float[N] y) { y = custom.Unheard(x) }")
    net.opset_import.add(domain="custom", version=1)
    with pytest.raises(lpcore.InputError, match=r"lacks the operators.*Unheard"):
        load(saved(tmp_path, net))


def test_threads_can_run_one_model_together(tmp_path):
    shared = DESCRIPTOR.create().load(saved(tmp_path, mlp()), lpcore.Runtime(2)).exact().single_threaded()
    data = feeds(2, 64, count=200)
    with ThreadPoolExecutor(2) as pool:
        found = [outputs["y"] for outputs in pool.map(shared.run, data)]
    assert error(np.concatenate(found), run(mlp(), {"x": np.concatenate([f["x"] for f in data])})[0]) < 1e-5


def test_telemetry_is_off_before_the_import(tmp_path):
    """Without the variable, and without the marks of a CI run by which the library would hold back itself."""
    kept = {name: value for name, value in os.environ.items() if name in ("PATH", "SYSTEMROOT")}
    command = [sys.executable, "-c", WATCHED, saved(tmp_path, mlp())]
    done = subprocess.run(command, env=kept | {"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "intel").exists()  # where it would keep an id for this user
