"""The contracts of metrics, objectives and readers."""

import copy
import math
import shutil
import typing
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve, frozen

from lpcore import (
    Array,
    Arrays,
    Batch,
    Diverges,
    Estimate,
    InputError,
    Metric,
    Model,
    Objective,
    Observation,
    Prepares,
    Reader,
    ReadRequest,
    Recipe,
    Resource,
    Runtime,
    files,
)
from lpcore.data.binding import bind
from lpcore.testing.toy import Toy, ToyAdaptor, ToyModel


def _part(observation: Observation, samples: slice) -> Observation:
    def cut(arrays: Arrays) -> Arrays:
        return {name: array[samples] if array.ndim else array for name, array in arrays.items()}

    batch = observation.batch
    labels, mask = (None if array is None else array[samples] for array in (batch.labels, batch.mask))
    part = Batch(cut(batch.inputs), labels, mask, cut(batch.extras))
    return Observation(part, cut(observation.outputs), cut(observation.reference))


def _arrays(batch: Batch) -> list[Array]:
    optional = [array for array in (batch.labels, batch.mask) if array is not None]
    return [*batch.inputs.values(), *optional, *batch.extras.values()]


class MetricSuite:
    """Checks a metric.

    Needs the fixture `metric`. Override `observation` unless it scores a classifier with eight classes.
    """

    @pytest.fixture
    def observation(self) -> Observation:
        """Eight samples or more, whose `outputs` are plainly worse than their `reference`."""
        rng = np.random.default_rng(0)
        reference, noise = rng.standard_normal((2, 64, 8), np.float32)
        batch = Batch({"x": reference}, reference.argmax(-1))
        return Observation(batch, {"scores": reference + 2 * noise}, {"scores": reference})

    @pytest.fixture
    def prepared(self, metric: Metric, observation: Observation) -> Metric:
        if isinstance(metric, Prepares):
            metric.prepare([evolve(observation, outputs=observation.reference)])
        return metric

    def test_gives_a_row_of_numbers_for_each_sample(self, prepared: Metric, observation: Observation) -> None:
        rows = prepared.rows(observation)
        assert rows.ndim in (1, 2)
        assert len(rows) == observation.batch.size
        assert rows.dtype.kind in "biuf"

    @pytest.mark.parametrize("size", [1, 3])
    def test_ignores_the_batch_size(self, prepared: Metric, observation: Observation, size: int) -> None:
        starts = range(0, observation.batch.size, size)
        rows = np.concatenate([prepared.rows(_part(observation, slice(s, s + size))) for s in starts])
        assert prepared.value(rows) == pytest.approx(prepared.value(prepared.rows(observation)), rel=1e-5)

    def test_ignores_the_order_of_rows(self, prepared: Metric, observation: Observation) -> None:
        rows = prepared.rows(observation)
        shuffled = np.random.default_rng(0).permutation(rows)
        assert prepared.value(shuffled) == pytest.approx(prepared.value(rows), rel=1e-5)

    def test_scores_a_subset_by_its_rows_alone(self, prepared: Metric, observation: Observation) -> None:
        rest = slice(observation.batch.size // 4, None)
        expected = prepared.value(prepared.rows(_part(observation, rest)))
        assert prepared.value(prepared.rows(observation)[rest]) == pytest.approx(expected, rel=1e-5)

    def test_knows_which_way_is_better(self, prepared: Metric, observation: Observation) -> None:
        original = evolve(observation, outputs=observation.reference)
        good, bad = (prepared.value(prepared.rows(seen)) for seen in (original, observation))
        assert math.isfinite(good - bad)
        assert good > bad if prepared.higher_is_better else good < bad
        if isinstance(prepared, Diverges):
            assert prepared.divergence(original) == pytest.approx(0, abs=1e-6)
            assert prepared.divergence(observation) > 0

    def test_needs_only_what_it_declares(self, prepared: Metric, observation: Observation) -> None:
        batch = observation.batch if prepared.needs_labels else evolve(observation.batch, labels=None)
        least = Observation(
            batch, observation.outputs, observation.reference if prepared.needs_reference else {}
        )
        np.testing.assert_array_equal(prepared.rows(least), prepared.rows(observation))

    def test_changes_nothing_that_it_is_given(self, prepared: Metric, observation: Observation) -> None:
        before = copy.deepcopy(observation)
        prepared.value(prepared.rows(observation))
        then, now = ([_arrays(o.batch), dict(o.outputs), dict(o.reference)] for o in (before, observation))
        np.testing.assert_equal(now, then)


@frozen
class _Candidate:
    model: Model
    path: Path
    size_bytes: int
    latency_ms: Estimate
    peak_memory_bytes: Estimate
    batch_size: float = 1.0

    @property
    def throughput(self) -> Estimate:
        return self.latency_ms.inverse(1000 * self.batch_size)


class ObjectiveSuite:
    """Checks an objective on toy models. Needs the fixture `objective`."""

    @pytest.fixture
    def estimates(self, objective: Objective, tmp_path: Path) -> list[Estimate]:
        """Of a model, and of one that takes less time, space and memory."""
        estimates = []
        for option, ms in (("float", 10.0), ("int8", 4.0)):
            (tmp_path / option).mkdir()
            path = ToyModel(Toy(sites=1), Recipe({"site0": option})).save(tmp_path / option)
            latency, memory = (Estimate(value, 0.9 * value, 1.1 * value) for value in (ms, ms * 1e7))
            model = ToyAdaptor().load(path, Runtime(threads=1))
            estimates.append(objective.measure(_Candidate(model, path, path.stat().st_size, latency, memory)))
        return estimates

    def test_describes_itself(self, objective: Objective) -> None:
        assert isinstance(objective.unit, str)
        assert objective.resource in typing.get_args(Resource)

    def test_measures_a_positive_value_inside_its_interval(self, estimates: Sequence[Estimate]) -> None:
        for estimate in estimates:
            assert 0 < estimate.low <= estimate.value <= estimate.high < math.inf

    def test_prefers_the_lighter_model(self, objective: Objective, estimates: Sequence[Estimate]) -> None:
        heavy, light = (estimate.value for estimate in estimates)
        assert light > heavy if objective.higher_is_better else light < heavy


class ReaderSuite:
    """Checks a reader. Needs the fixtures `reader`, `source` (a path with three samples or more) and `read_request`."""

    def test_gives_batches_that_fit_the_model(
        self, reader: Reader, source: Path, read_request: ReadRequest
    ) -> None:
        batches = list(reader.read(source, read_request).batches)
        assert batches
        for batch in batches:
            assert 1 <= bind(batch, read_request.inputs).size <= read_request.batch_size
            assert batch.labels is None or len(batch.labels) == batch.size
            assert not any(array.dtype.hasobject for array in _arrays(batch))

    def test_gives_the_same_twice_and_changes_nothing(
        self, reader: Reader, source: Path, read_request: ReadRequest
    ) -> None:
        before = files.digest([source])
        first, second = ([_arrays(b) for b in reader.read(source, read_request).batches] for _ in range(2))
        np.testing.assert_equal(first, second)
        assert files.digest([source]) == before

    def test_drops_no_sample_at_any_batch_size(
        self, reader: Reader, source: Path, read_request: ReadRequest
    ) -> None:
        requests = [evolve(read_request, batch_size=size) for size in (1, 2, 1000)]
        assert len({sum(b.size for b in reader.read(source, request).batches) for request in requests}) == 1

    def test_refuses_a_damaged_source(
        self,
        reader: Reader,
        source: Path,
        read_request: ReadRequest,
        tmp_path_factory: pytest.TempPathFactory,
    ) -> None:
        damaged = damaged_copy(source, tmp_path_factory.mktemp("damaged"), b"\x00\xff\xfe\x81 damaged" * 9)
        with pytest.raises(InputError):
            list(reader.read(damaged, read_request).batches)


def damaged_copy(source: Path, folder: Path, content: bytes) -> Path:
    """A file or folder with the names of `source`, and `content` in every file."""
    target = folder / source.name
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
    for file in files.files_under([target]):
        file.write_bytes(content)
    return target
