"""Batches kept on disk: written once, then read in any order by any process.

The file holds each batch's arrays as they lie in memory, then a number for each batch that names its form,
then the forms as JSON, and last the length of that JSON. So a batch costs only a few bytes of memory.
"""

import array
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from lpcore.contracts import Array, Batch
from lpcore.data.binding import as_fed
from lpcore.data.raw import Form, bytes_in, content, digest, form_of, read
from lpcore.files import replacing

FEWEST_BATCHES = 8  # for a fair sample: in sorted data, one batch holds one class
LENGTH_BYTES = 8

Rows: TypeAlias = Mapping[int, Sequence[int]]
"""Samples of a spool: their places in each batch, by the batch's number."""


def entries(batch: Batch) -> dict[str, Array]:
    """All of a batch's arrays, each under a name of its own."""
    found = {f"inputs/{name}": each for name, each in batch.inputs.items()}
    found |= {f"extras/{name}": each for name, each in batch.extras.items()}
    found |= {name: a for name, a in (("labels/", batch.labels), ("mask/", batch.mask)) if a is not None}
    return {name: np.asarray(each) for name, each in found.items()}


def from_entries(arrays: Mapping[str, Array]) -> Batch:
    groups: dict[str, dict[str, Array]] = {"inputs": {}, "labels": {}, "mask": {}, "extras": {}}
    for entry, each in arrays.items():
        group, _, name = entry.partition("/")
        groups[group][name] = each
    return Batch(groups["inputs"], groups["labels"].get(""), groups["mask"].get(""), groups["extras"])


def write_spool(path: Path, batches: Iterable[Batch]) -> None:
    forms: dict[tuple[int, Form], int] = {}
    numbers = array.array("i")
    with replacing(path) as partial, partial.open("wb") as file:
        for batch in batches:
            arrays = entries(batch)
            numbers.append(forms.setdefault((batch.size, form_of(arrays)), len(forms)))
            file.writelines(map(content, arrays.values()))
        index = json.dumps({"batches": len(numbers), "forms": list(forms)}).encode()
        file.writelines([np.asarray(numbers, "<i4").data, index, len(index).to_bytes(LENGTH_BYTES)])


class OnDemand(Sequence[Batch]):
    """Batches that are read only when they are asked for."""

    def __init__(self, places: Sequence[Any] | Array, read: Callable[[Any], Batch]) -> None:
        self._places, self._reader = places, read

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Batch]:
        return map(self._reader, self._places)

    def __getitem__(self, index: Any) -> Any:
        found = self._places[index]
        return list(map(self._reader, found)) if isinstance(index, slice) else self._reader(found)


class Spool(OnDemand):
    def __init__(self, path: Path, *, only: Rows | None = None, without: Rows | None = None) -> None:
        """With `only`, it shows just those samples, in that order. With `without`, all the others."""
        self._file, self._reading = path.open("rb"), threading.Lock()
        self._read_index()
        self._cut = dict(only or {})
        for number, rows in (without or {}).items():
            self._cut[number] = sorted(set(range(self._whole[number])) - set(rows))
        sizes = self._whole.copy()
        sizes[list(self._cut)] = [len(rows) for rows in self._cut.values()]
        self._shown = np.flatnonzero(sizes) if only is None else np.array(list(only), np.intp)
        self.sizes: Array = sizes[self._shown]
        self.samples = int(self.sizes.sum())
        super().__init__(self._shown, self._read)

    def _read_index(self) -> None:
        end = self._file.seek(-LENGTH_BYTES, os.SEEK_END)
        start = self._file.seek(end - int.from_bytes(self._file.read()))
        index = json.loads(self._file.read(end - start))
        self.stored_bytes = self._file.seek(start - 4 * index["batches"])
        self._numbers = np.frombuffer(self._file.read(4 * index["batches"]), "<i4")
        self._forms: list[Form] = [form for _, form in index["forms"]]
        self._whole = np.array([size for size, _ in index["forms"]], np.int32)[self._numbers]
        lengths = np.array(list(map(bytes_in, self._forms)), np.int64)[self._numbers]
        self._offsets, self._starts = lengths.cumsum() - lengths, self._whole.cumsum() - self._whole

    def _read(self, number: int) -> Batch:
        with self._reading:
            self._file.seek(self._offsets[number])
            arrays = read(self._file, self._forms[self._numbers[number]])
        if (rows := self._cut.get(number)) is not None and len(rows) < (size := self._whole[number]):
            arrays = {name: a[list(rows)] if a.shape[:1] == (size,) else a for name, a in arrays.items()}
        return from_entries(arrays)

    def places(self, number: int) -> list[int]:
        """Where a batch's samples stand among all that were written."""
        stored = self._shown[number]
        return [int(self._starts[stored]) + row for row in self._cut.get(stored, range(self._whole[stored]))]

    def shuffled(self, seed: int, samples: int | None = None, least: int = 1) -> Array:
        """Batch numbers in a seeded order; only enough of them to hold `samples`, if that is given."""
        order = np.random.default_rng(seed).permutation(len(self))
        if samples is not None:
            enough = int(np.searchsorted(self.sizes[order].cumsum(), samples)) + 1
            order = order[: max(least, enough)]
        return order

    def close(self) -> None:
        self._file.close()


def key_of(batch: Batch) -> bytes:
    """A hash that is the same for batches on which any model gives the same outputs."""
    return digest(entries(as_fed(batch)))
