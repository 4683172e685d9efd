"""OpenVINO declines the files that only ONNX Runtime reads, and says why."""

import onnx
import pytest

import lpcore
from tests.ort.support import RUNTIME, mlp
from tests.ort.test_forms import cached, zipped

openvino_model = pytest.importorskip("lpcore_openvino.model")


def test_a_zipmap_is_declined():
    with pytest.raises(lpcore.InputError, match="chances is not a tensor"):
        openvino_model.OpenVinoModel.read(zipped([0, 1], with_label=True), RUNTIME)


def test_linked_external_data_is_declined(tmp_path):
    with pytest.raises(lpcore.InputError, match=r"net\.onnx_data leads out of its folder"):
        openvino_model.OpenVinoModel.read(cached(tmp_path), RUNTIME)


def test_missing_external_data_is_named(tmp_path):
    onnx.save(mlp(), path := tmp_path / "net.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(lpcore.InputError, match=r"weights\.bin is missing"):
        openvino_model.OpenVinoModel.read(path, RUNTIME)
