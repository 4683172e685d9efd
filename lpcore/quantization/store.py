"""Costly arrays, kept on disk so that a space can be opened again."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from lpcore import Array
from lpcore.files import READING_ARRAYS, replacing

REVISION = 2  # raised when what is stored changes, so that a resumed run computes it again


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, key: object) -> Path:
        return self._folder / f"{hashlib.sha256(repr((REVISION, key)).encode()).hexdigest()[:24]}.npz"

    def __contains__(self, key: object) -> bool:
        return self._path(key).exists()

    def __getitem__(self, key: object) -> dict[str, Array]:
        with READING_ARRAYS, np.load(self._path(key)) as stored:
            return {name: stored[f"arr_{i}"] for i, name in enumerate(stored["names"].tolist())}

    def __setitem__(self, key: object, arrays: dict[str, Any]) -> None:
        with replacing(self._path(key)) as partial:
            # By position, since a tensor's name may not be fit for a file in an archive.
            np.savez(partial, *arrays.values(), names=np.array(list(arrays), str))
