"""The original's side of a comparison on data: its rows, and the outputs that a label-free metric compares with."""

import array
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import cast

import numpy as np

from lpcore.cache.shelf import Shelf
from lpcore.contracts import (
    Array,
    Arrays,
    Batch,
    Condenses,
    Metric,
    Model,
    Observation,
    Outputs,
    Prepares,
    Runs,
)
from lpcore.data.binding import forward
from lpcore.data.spool import Spool
from lpcore.errors import InputError
from lpcore.files import replacing
from lpcore.measure.observing import Observer, check_numbers

LOOSE_PARTS = 1024  # a small array takes far more memory than its values


class Rows:
    """A metric's rows, as they come."""

    def __init__(self) -> None:
        self._joined: list[Array] = []
        self._loose: list[Array] = []
        self.count, self.lengths = 0, array.array("i")

    def add(self, rows: Array) -> None:
        rows, earlier = np.asarray(rows), self._loose or self._joined
        if rows.ndim == 0 or (earlier and rows.shape[1:] != earlier[0].shape[1:]):
            raise InputError("The metric must give a row for each sample, and all rows must have one width.")
        self._loose.append(rows)
        self.count += len(rows)
        self.lengths.append(len(rows))
        if len(self._loose) == LOOSE_PARTS:
            self._joined, self._loose = [*self._joined, np.concatenate(self._loose)], []

    def joined(self) -> Array:
        self._joined, self._loose = [np.concatenate([*self._joined, *self._loose])], []
        return self._joined[0]


class Baseline:
    """Scores the original only as far as it is asked to, and keeps those rows in `path`.

    Positions count batches in the order of the visit. Outputs for which `references` has no room are computed again.
    """

    def __init__(
        self,
        original: Callable[[], Model],
        data: Spool,
        order: Array,
        metric: Metric,
        observer: Observer,
        runs_all: Runs,
        path: Path,
        references: Shelf | None,
    ) -> None:
        """`runs_all` is quicker than the observer's `runs`, for a caller that takes all that it asks for."""
        self._original, self._data, self._order, self.metric = original, data, order, metric
        self._observer, self._path, self._references = observer, path, references
        self._runs_all = runs_all
        self._ends = data.sizes[order].cumsum()
        self._condenser = metric if isinstance(metric, Condenses) else None
        self._rows, self._counts = Rows(), {0: 0}
        if path.exists():
            with np.load(path) as stored:
                self._rows.add(stored["rows"])
                self._counts = dict(stored["counts"].tolist())

    def prepare(self, stop: int) -> None:
        """Lets the metric look at as many of the first batches as it likes."""
        if isinstance(self.metric, Prepares):
            with closing(self._own_answers(None, 0, stop)) as answers:
                needs = self.metric.needs_reference
                self.metric.prepare(Observation(batch, own, own if needs else {}) for batch, own in answers)

    def answers(self, model: Model, runs: Runs | None, start: int, stop: int, task: str) -> Outputs:
        """A model's outputs, post-processed."""
        order = cast(Sequence[int], self._order[start:stop])
        with closing((runs or self._observer.runs)(model, self._data, order)) as found:
            for position in range(start, stop):
                self._observer.progress(task, position, len(self._order))
                batch, outputs = next(found)
                yield batch, self._observer.postprocess(outputs)

    def _own_answers(
        self, runs: Runs | None, start: int, stop: int
    ) -> Generator[tuple[Batch, Arrays], None, None]:
        with closing(self.answers(self._original(), runs, start, stop, "Scoring the original")) as found:
            for batch, outputs in found:
                check_numbers(outputs, batch)
                yield batch, outputs

    def rows(self, stop: int) -> Array:
        """The original's rows for the batches before `stop`."""
        if stop not in self._counts:
            self._extend(max(self._counts), stop)
        return self._rows.joined()[: self._counts[stop]]

    def _extend(self, start: int, stop: int) -> None:
        rows = Rows()  # apart, since time may run out on the way
        with closing(self._own_answers(self._runs_all, start, stop)) as answers:
            for position, (batch, whole) in enumerate(answers, start):
                outputs = self.condensed(whole, batch)
                if self._references:
                    self._references.put(str(position).encode(), outputs)
                rows.add(self.metric.rows(Observation(batch, outputs, outputs if self._references else {})))
        if self._references:
            self._references.flush()
        self._rows.add(rows.joined())
        self._counts[stop] = self._rows.count
        with replacing(self._path) as partial:
            np.savez(partial, rows=self._rows.joined(), counts=np.array(list(self._counts.items())))

    def condensed(self, outputs: Arrays, batch: Batch) -> Arrays:
        return self._condenser.condensed(outputs, batch) if self._condenser else outputs

    def reference(self, position: int, batch: Batch) -> Arrays:
        if self._references is None:
            return {}
        kept = self._references.get(str(position).encode())
        return kept or self.condensed(self._observer.postprocess(forward(self._original(), batch)), batch)

    def batches(self, stop: int) -> Iterator[Batch]:
        return map(self._data.__getitem__, np.sort(self._order[:stop]))

    def samples(self, stop: int) -> int:
        return int(self._ends[stop - 1])

    def places(self, position: int) -> list[int]:
        """Where a batch's samples stand in the user's data."""
        return self._data.places(self._order[position])

    def place(self, sample: int) -> int:
        position = int(self._ends.searchsorted(sample, "right"))
        return self.places(position)[sample - int(self._ends[position])]
