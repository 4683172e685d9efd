"""Batches kept on disk: written once, then read in any order by any process."""

import hashlib
import itertools
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen
from numpy.lib import format as npy

from lpcore.contracts import Array, Batch
from lpcore.files import READING_ARRAYS, replacing

INDEX = "index.json"
FEWEST_BATCHES = 8  # for a fair sample: in sorted data, one batch holds one class


def _entries(batch: Batch) -> Iterator[tuple[str, Array]]:
    yield from ((f"inputs/{name}", array) for name, array in batch.inputs.items())
    yield from ((f"extras/{name}", array) for name, array in batch.extras.items())
    yield from ((n, a) for n, a in (("labels/", batch.labels), ("mask/", batch.mask)) if a is not None)


def write_spool(path: Path, batches: Iterable[Batch]) -> None:
    sizes: list[int] = []
    names: list[list[str]] = []
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for number, batch in enumerate(batches):
            entries = dict(_entries(batch))
            for position, array in enumerate(entries.values()):
                with archive.open(f"{number}.{position}.npy", "w", force_zip64=True) as file:
                    npy.write_array(file, np.asanyarray(array), allow_pickle=False)
            sizes.append(batch.size)
            names.append(names[-1] if names and names[-1] == list(entries) else list(entries))
        archive.writestr(INDEX, json.dumps({"sizes": sizes, "names": names}))


class OnDemand(Sequence[Batch]):
    """Batches that are read only when they are asked for."""

    def __init__(self, places: Sequence[Any], read: Callable[[Any], Batch]) -> None:
        self._places, self._reader = places, read

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        found = self._places[index]
        return list(map(self._reader, found)) if isinstance(index, slice) else self._reader(found)


class Spool(OnDemand):
    def __init__(self, path: Path, only: Mapping[int, Sequence[int]] | None = None) -> None:
        """With `only`, it shows just those batches, and of each just those samples."""
        self._archive = zipfile.ZipFile(path)
        index = json.loads(self._archive.read(INDEX))
        self._names: list[list[str]] = index["names"]
        self._starts = [0, *itertools.accumulate(index["sizes"])]
        self._shown = list((dict(enumerate(map(range, index["sizes"]))) if only is None else only).items())
        self.sizes = [len(rows) for _, rows in self._shown]
        super().__init__(range(len(self.sizes)), self._read)

    def places(self, number: int) -> list[int]:
        """Where a batch's samples stand among all that were written."""
        stored, rows = self._shown[number]
        return [self._starts[stored] + row for row in rows]

    def _read(self, number: int) -> Batch:
        number, rows = self._shown[number]
        size = self._starts[number + 1] - self._starts[number]
        groups: dict[str, dict[str, Array]] = {"inputs": {}, "labels": {}, "mask": {}, "extras": {}}
        for position, entry in enumerate(self._names[number]):
            group, _, name = entry.partition("/")
            with READING_ARRAYS, self._archive.open(f"{number}.{position}.npy") as file:
                array = npy.read_array(file, allow_pickle=False)
            is_cut = len(rows) < size and array.shape[:1] == (size,)
            groups[group][name] = array[list(rows)] if is_cut else array
        return Batch(groups["inputs"], groups["labels"].get(""), groups["mask"].get(""), groups["extras"])

    def shuffled(self, seed: int, samples: int | None = None, least: int = 1) -> list[int]:
        """Batch numbers in a seeded order; only enough of them to hold `samples`, if that is given."""
        order = np.random.default_rng(seed).permutation(len(self))
        if samples is not None:
            enough = int(np.searchsorted(np.cumsum(np.take(self.sizes, order)), samples)) + 1
            order = order[: max(least, enough)]
        return [int(number) for number in order]

    def close(self) -> None:
        self._archive.close()


@frozen
class Fingerprint:
    samples: int
    content: str
    """The same in any order of the samples, so that a shuffling loader counts as the same data."""
    order: str


class Fingerprinter:
    def __init__(self) -> None:
        self._samples = self._content = 0
        self._order = hashlib.sha256()

    def add(self, batch: Batch) -> Batch:
        arrays = [
            np.asarray(array) for name, array in _entries(batch) if name != "extras/run_size"
        ]  # no data
        for sample in range(batch.size):
            parts = [a[sample] if a.ndim and len(a) == batch.size else a for a in arrays]
            digest = hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()
            self._content = (self._content + int.from_bytes(digest[:8])) % 2**64
            self._order.update(digest)
        self._samples += batch.size
        return batch

    def result(self) -> Fingerprint:
        return Fingerprint(self._samples, f"{self._content:016x}", self._order.hexdigest()[:16])
