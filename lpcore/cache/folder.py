"""The cache's folder, and its bound. It only saves time, so trouble with it never ends a run."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from lpcore.config import units

FOLDER_VARIABLE, SIZE_VARIABLE = "LPCORE_CACHE", "LPCORE_CACHE_SIZE"
DEFAULT_SIZE = "5GB"
OUTPUTS, STATISTICS, IMAGES = "outputs", "statistics", "images"  # the reader of images bounds its own
ENGINES = "engines"
# No other file is ever removed.
ENTRY = re.compile(r"(partial-\w+-)?[0-9a-f]{32,64}(\.(sqlite|arrays|npz)|_\w+\.(engine|profile))")
SLACK = 0.1  # of the limit, which may be added before the cache is trimmed again


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder, limit
        self._added, self._trimming = 0, threading.Lock()

    @classmethod
    def of_user(cls) -> "Cache":
        folder = Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("lpcore"))
        size = os.environ.get(SIZE_VARIABLE) or DEFAULT_SIZE
        return cls(folder.absolute(), 0 if size.strip() == "0" else units.byte_count(size, SIZE_VARIABLE))

    def place(self, kind: str) -> Path | None:
        """The folder for a kind of entry, which only the user can read. None if nothing can be kept there."""
        with contextlib.suppress(OSError):
            if self.limit:
                (folder := self.folder / kind).mkdir(0o700, parents=True, exist_ok=True)
                return folder if os.access(folder, os.W_OK) else None
        return None

    def entries(self, kind: str) -> Iterator[tuple[Path, os.stat_result]]:
        with contextlib.suppress(OSError):
            for path in (self.folder / kind).iterdir():
                with contextlib.suppress(OSError):  # another run may be trimming too
                    if ENTRY.fullmatch(path.name):
                        yield path, path.lstat()

    def grew(self, size: int) -> None:
        with self._trimming:
            self._added += size
            if self._added > SLACK * self.limit:
                self._added = 0
                self.trim()

    def trim(self) -> None:
        """Removes the entries that were used longest ago, down to the limit."""
        entries, total = [entry for kind in (OUTPUTS, STATISTICS, ENGINES) for entry in self.entries(kind)], 0
        for path, status in sorted(entries, key=lambda entry: -entry[1].st_mtime_ns):
            if self.limit and (total := total + status.st_size) > self.limit:
                with contextlib.suppress(OSError):
                    path.unlink()

    def clear(self) -> None:
        for path, _ in [
            entry for kind in (OUTPUTS, STATISTICS, ENGINES, IMAGES) for entry in self.entries(kind)
        ]:
            path.unlink(missing_ok=True)
