"""Costly arrays, kept on disk so that a space can be opened again."""

import contextlib
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from lpcore import Array, LpcoreError, files
from lpcore.cache.folder import STATISTICS, Cache
from lpcore.cache.keys import key_of
from lpcore.data import raw

REVISION = 3  # raised when what is stored changes, so that a resumed run computes it again


class Store:
    def __init__(self, folder: Path, lasting_key: str | None = None) -> None:
        """With a `lasting_key`, which must stand for all that the arrays depend on, later runs find them too."""
        self._folder, self._lasting_key, self._cache = folder, lasting_key, Cache.of_user()
        self._cached = self._cache.place(STATISTICS) if lasting_key else None
        self._whole: set[str] = set()

    def _name(self, key: object) -> str:
        return f"{key_of(REVISION, self._lasting_key, key)}.arrays"

    def _read(self, folder: Path, name: str) -> dict[str, Array] | None:
        try:
            return raw.unpacked(name.encode(), np.fromfile(folder / name, np.uint8))
        except OSError:
            return None

    def __contains__(self, key: object) -> bool:
        """Whether the arrays are stored. A damaged entry counts as missing."""
        if (name := self._name(key)) not in self._whole:
            if self._read(self._folder, name) is None and not self._fetch(name):
                return False
            self._whole.add(name)
        return True

    def _fetch(self, name: str) -> bool:
        """Takes an entry from the cache, so that no other run's trimming can take it away."""
        if not (self._cached and (self._cached / name).is_file()):
            return False
        with contextlib.suppress(OSError):
            os.utime(self._cached / name)
            files.link(self._cached / name, self._folder / name)
        return self._read(self._folder, name) is not None

    def __getitem__(self, key: object) -> dict[str, Array]:
        if (arrays := self._read(self._folder, self._name(key))) is None:
            raise LpcoreError(
                f"A file in {self._folder} was changed or removed during the run. Add --resume."
            )
        return arrays

    def __setitem__(self, key: object, arrays: dict[str, Any]) -> None:
        path = self._folder / (name := self._name(key))
        with files.replacing(path, durable=False) as partial, partial.open("wb") as file:
            file.writelines(raw.packed(name.encode(), {n: np.asarray(array) for n, array in arrays.items()}))
        self._whole.add(name)
        if self._cached and (size := path.stat().st_size) < self._cache.limit:
            staged = self._cached / f"partial-{uuid.uuid4().hex}-{name}"
            with contextlib.suppress(OSError):
                try:
                    files.link(path, staged)
                    staged.replace(self._cached / name)
                finally:
                    staged.unlink(missing_ok=True)
                self._cache.grew(size)
