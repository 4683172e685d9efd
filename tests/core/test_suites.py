"""The built-in parts keep their contracts, and the suites notice parts that do not."""

import random
from pathlib import Path

import numpy as np
import pytest

from lpcore import Batch, ReadRequest, TensorSpec
from lpcore.readers.numpy_files import NumpyReader
from lpcore.readers.options import ArrayOptions
from lpcore.registry import Registry
from lpcore.testing import AdaptorSuite, MetricSuite, ObjectiveSuite, ReaderSuite, StrategySuite, Toy
from lpcore.testing import toy as toy_plugin


class TestMetrics(MetricSuite):
    @pytest.fixture(params=["top1", "topk", "agreement", "fidelity"])
    def metric(self, request):
        return Registry().find("metric", request.param).create()


class TestObjectives(ObjectiveSuite):
    @pytest.fixture(params=["latency", "throughput", "size", "memory"])
    def objective(self, request):
        return Registry().find("objective", request.param).create()


class TestNumpyReader(ReaderSuite):
    @pytest.fixture
    def reader(self):
        return NumpyReader(ArrayOptions())

    @pytest.fixture
    def source(self, tmp_path):
        np.savez(tmp_path / "data.npz", **Toy().data(5, labels=True))
        return tmp_path / "data.npz"

    @pytest.fixture
    def read_request(self):
        return ReadRequest([TensorSpec("x", "float32", (None, 16))], [], 2, Path("model"))


class TestToyAdaptor(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return toy_plugin.lpcore_adaptors()[0]

    @pytest.fixture(params=["file", "memory"])
    def source(self, request, tmp_path):
        return Toy().save(tmp_path) if request.param == "file" else Toy(kind="runtime")

    @pytest.fixture
    def batches(self):
        return [Batch(Toy().data(4))]


class TestAnUnfitStrategyIsCaught:
    search = StrategySuite.search

    @pytest.fixture
    def strategy(self):
        class Unseeded:
            def search(self, study):
                sites = random.sample(study.layout.sites, 5)
                study.evaluate([study.layout.mildest.with_choices({site.name: "int8"}) for site in sites])

        return Unseeded()

    def test_by_its_unseeded_choices(self, search):
        with pytest.raises(AssertionError):
            StrategySuite().test_repeats_its_trials_given_the_same_seed(search, Toy(sites=100))

    def test_by_its_poor_result(self, search):
        with pytest.raises(AssertionError):
            StrategySuite().test_needs_few_trials_where_the_likeliest_recipe_passes(search)
