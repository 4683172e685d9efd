"""Many small sets of arrays in one file of bounded size, which several processes may share."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from lpcore.contracts import Arrays
from lpcore.data import raw

LARGEST_RECORD = 2**28
BUFFERED_BYTES = 2**20
ROW_BYTES = 64  # beside its record
WAIT_SECONDS = 1.0  # for another process to finish writing


class Shelf:
    """Keeps arrays by key. What does not fit, is damaged or cannot be written is just not found later."""

    def __init__(self, path: Path, limit: int, grew: Callable[[int], None] = lambda _: None) -> None:
        self._path, self._limit, self._grew = path, limit, grew
        self._pending: dict[bytes, bytes] = {}
        self._pending_bytes = self._size = 0
        self.is_new = not path.exists()
        self._database: sqlite3.Connection | None = None
        self._connect()
        if self._database is None and not path.exists():  # it was damaged
            self._connect()

    def _connect(self) -> None:
        with self._forgiving():
            self._database = sqlite3.connect(self._path, WAIT_SECONDS, check_same_thread=False)
            self._database.executescript("""
                PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA trusted_schema = OFF;
                CREATE TABLE IF NOT EXISTS records (key BLOB PRIMARY KEY, record BLOB)
            """)
            os.utime(self._path)
            self._size = self._path.stat().st_size

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        """Goes on without the file after an error, and removes it unless it was only busy."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if self._database:
                self._database.close()
            self._database = None
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                with contextlib.suppress(OSError):
                    self._path.unlink()

    @property
    def is_full(self) -> bool:
        return self._database is None or self._size >= self._limit

    def get(self, key: bytes) -> Arrays | None:
        record = self._pending.get(key)
        if record is None and self._database:
            with self._forgiving():
                found = self._database.execute("SELECT record FROM records WHERE key = ?", (key,)).fetchone()
                record = found and found[0]
        return raw.unpacked(key, bytearray(record)) if isinstance(record, bytes) else None

    def put(self, key: bytes, arrays: Arrays) -> None:
        size = sum(array.nbytes for array in arrays.values())
        if self.is_full or any(array.dtype.hasobject for array in arrays.values()):
            return
        if size > min(LARGEST_RECORD, self._limit - self._size):
            return
        record = self._pending[key] = b"".join(raw.packed(key, arrays))
        self._size += len(record) + ROW_BYTES
        self._pending_bytes += len(record) + ROW_BYTES
        if self._pending_bytes > BUFFERED_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._database and self._pending:
            with self._forgiving(), self._database:
                self._database.executemany("REPLACE INTO records VALUES (?, ?)", self._pending.items())
            self._grew(self._pending_bytes)
        self._pending, self._pending_bytes = {}, 0

    def clear(self) -> None:
        self._pending, self._pending_bytes, self._size = {}, 0, 0
        if self._database:
            with self._forgiving(), self._database:
                self._database.execute("DELETE FROM records")

    def close(self) -> None:
        self.flush()
        if self._database:
            self._database.close()
        self._database = None
