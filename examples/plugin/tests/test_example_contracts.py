import numpy as np
import onnx
import pytest

import lpcore
import lpcore_example
from lpcore.testing import AdaptorSuite, MetricSuite, ObjectiveSuite, StrategySuite
from lpcore_example import ClimbOptions, DownloadOptions, MarginOptions
from lpcore_example.backend import write
from lpcore_example.parts import Climb, Download, Margin


class TestClimb(StrategySuite):
    @pytest.fixture
    def strategy(self):
        return Climb(ClimbOptions())


class TestMargin(MetricSuite):
    @pytest.fixture
    def metric(self):
        return Margin(MarginOptions(margin=0.1))


class TestDownload(ObjectiveSuite):
    @pytest.fixture
    def objective(self):
        return Download(DownloadOptions())


class TestPerceptron(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return lpcore_example.lpcore_adaptors()[0]

    @pytest.fixture
    def source(self, tmp_path):
        rng = np.random.default_rng(0)
        shapes = {"hidden": (256, 128), "head": (8, 256)}
        return write(
            {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}, tmp_path
        )

    @pytest.fixture
    def batches(self):
        return [lpcore.Batch({"x": np.random.default_rng(1).standard_normal((64, 128), np.float32)})]

    def test_a_tuned_file_is_a_third_of_the_size(self, source, batches, tmp_path):
        result = lpcore.tune(
            source, data=batches[0].inputs, objective="size", max_loss="5%", out=tmp_path / "out"
        )
        assert 3 * result.path.stat().st_size < source.stat().st_size


class TestReference(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return lpcore_example.lpcore_adaptors()[1]

    @pytest.fixture
    def source(self, tmp_path):
        text = """<ir_version: 8, opset_import: ["": 17]>
            net (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"""
        onnx.save(onnx.parser.parse_model(text), path := tmp_path / "net.onnx")
        return path

    @pytest.fixture
    def batches(self):
        return [lpcore.Batch({"x": np.eye(2, dtype=np.float32)})]
