"""Keeps a table's cells in a temporary file, so that only a block of rows is in memory at a time."""

import json
import tempfile
import threading
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

from lpcore import InputError

BLOCK_ROWS = 4096
BLOCK_CELLS = 2**17
BLOCK_CHARACTERS = 2**22
KEPT_IN_MEMORY = 2**23  # bytes, below which no file is made

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


def blocks(rows: Iterable[tuple[T, int, int]]) -> Iterator[list[T]]:
    """Groups rows, each given with its numbers of cells and of characters, into blocks of bounded size."""
    block, cells, characters = [], 0, 0
    for row, width, length in rows:
        block.append(row)
        cells += width
        characters += length
        if len(block) >= BLOCK_ROWS or cells >= BLOCK_CELLS or characters >= BLOCK_CHARACTERS:
            yield block
            block, cells, characters = [], 0, 0
    if block:
        yield block


class Store(Generic[K]):
    """Takes blocks of rows, and gives columns. A column is empty in the blocks that lack it."""

    def __init__(self) -> None:
        self.starts = [0]
        """The first row of each block, and then the number of rows."""
        self.lines = array("q")
        self._places: dict[K, dict[int, tuple[int, int]]] = {}
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(KEPT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, lines: Sequence[int], columns: Mapping[K, Sequence[str]]) -> None:
        for name, cells in columns.items():
            try:
                place = self._file.tell(), self._file.write(json.dumps(cells).encode())
            except OSError as error:
                raise InputError(
                    f"A copy of the table cannot be kept in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with room."
                ) from error
            self._places.setdefault(name, {})[len(self.starts) - 1] = place
        self.lines.extend(lines)
        self.starts.append(len(self.lines))

    def columns(self) -> dict[K, Sequence[str]]:
        return {name: Column(self, name) for name in self._places}

    def read(self, name: K, block: int) -> list[str]:
        if block not in self._places[name]:
            return [""] * (self.starts[block + 1] - self.starts[block])
        start, size = self._places[name][block]
        with self._lock:
            self._file.seek(start)
            cells: list[str] = json.loads(self._file.read(size))
        return cells


class Column(Sequence[str]):
    """One column of a `Store`. It is quick to go through in order, and slow to jump about in."""

    def __init__(self, store: Store[Any], name: Hashable) -> None:
        self._store, self._name = store, name
        self._latest: tuple[int, list[str]] = (-1, [])

    def __len__(self) -> int:
        return len(self._store.lines)

    def __iter__(self) -> Iterator[str]:
        numbers = range(len(self._store.starts) - 1)
        return chain.from_iterable(self._store.read(self._name, block) for block in numbers)

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return [self._cell(row) for row in rows] if isinstance(rows, range) else self._cell(rows)

    def _cell(self, row: int) -> str:
        block, latest = bisect_right(self._store.starts, row) - 1, self._latest
        if latest[0] != block:
            latest = self._latest = block, self._store.read(self._name, block)
        return latest[1][row - self._store.starts[block]]
