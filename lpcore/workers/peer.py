"""One worker, and what it has been sent. No file system is shared, and nothing that it holds is sent again."""

import hashlib
import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from attrs import define, field, frozen

from lpcore import Array, Arrays, Batch, Load, LpcoreError, Model, Runtime, files
from lpcore.cache.keys import content_of
from lpcore.data.binding import as_fed
from lpcore.data.spool import entries, key_of
from lpcore.workers.state import Loading

log = logging.getLogger("lpcore")

PIECE_BYTES = 2**22
KEPT_MODELS = 4  # beside the first, which is the original
SETTLING_SECONDS = 60.0  # more patience, for a worker to start, take a piece of a file or load a model


class Link(Protocol):
    def call(self, method: str, *arguments: Any) -> Any:
        """Calls the worker's `WorkerState`. Raises `Lost` if the worker is gone."""

    def close(self) -> None:
        """Ends the connection, and any call that another thread is in."""


def same(found: Array | None, known: Array) -> bool:
    return found is not None and np.array_equal(found, known, equal_nan=known.dtype.kind == "f")


@frozen
class Parcel:
    """A saved model, and the answer that it gives on this machine."""

    folder: str
    files: Mapping[str, tuple[Path, str]]
    """Where each lies here, and its digest, by its name on a worker."""
    loading: Loading
    batch: Batch
    answer: Arrays

    @classmethod
    def of(cls, load: Load, model: Model, runtime: Runtime, batch: Batch, answer: Arrays) -> "Parcel":
        paths = [Path(os.path.abspath(path)) for path in model.files]  # noqa: PTH100, as links must stay
        root = os.path.commonpath([path.parent for path in paths])
        digests = {
            path.relative_to(root).as_posix(): content_of([path])[0] for path in files.files_under(paths)
        }
        folder = hashlib.sha256(repr(digests).encode()).hexdigest()[:16]
        named = {f"{folder}/{name}": (Path(root, name), digest) for name, digest in digests.items()}
        main = f"{folder}/{paths[0].relative_to(root).as_posix()}"
        return cls(folder, named, Loading(load, main, runtime), batch, answer)


@define(eq=False)
class Peer:
    name: str
    link: Link
    cores: int
    is_gone: bool = field(default=False, init=False)
    is_vetted: bool = field(default=False, init=False)
    _deadline: float = field(default=math.inf, init=False)
    _models: dict[str, dict[str, str]] = field(factory=dict, init=False)
    """The name of each file by its digest, for each folder that the worker keeps."""
    _batches: set[bytes] = field(factory=set, init=False)

    def close(self) -> None:
        self.is_gone = True
        self.link.close()

    def drop(self, why: object) -> None:
        if not self.is_gone:
            self.is_gone = True
            log.warning("The worker %s is not used any more: %s.", self.name, str(why).rstrip("."))
            self.close()

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def call(self, patience: float, method: str, *arguments: Any) -> Any:
        self._deadline = time.monotonic() + patience
        try:
            return self.link.call(method, *arguments)
        finally:
            self._deadline = math.inf

    def admit(self, parcel: Parcel, patience: float) -> None:
        """Has the worker load the model, and holds it to the known answer, bit for bit."""
        patience += SETTLING_SECONDS
        if parcel.folder not in self._models:
            self._send(parcel, patience)
        if len(self._models) > 1 + KEPT_MODELS:
            del self._models[list(self._models)[1]]
        self.call(patience, "load", parcel.loading, list(self._models))
        (found,) = self.run([(key_of(parcel.batch), parcel.batch)], 1, patience)
        if not all(same(found.get(name), array) for name, array in parcel.answer.items()):
            raise LpcoreError("its CPU or its libraries give other outputs than this machine's")

    def _send(self, parcel: Parcel, patience: float) -> None:
        held = {digest: name for names in self._models.values() for digest, name in names.items()}
        for name, (path, digest) in parcel.files.items():
            if digest in held:  # as where candidates differ only in their settings
                self.call(patience, "copy", held[digest], name)
                continue
            with path.open("rb") as file:
                for offset in range(0, path.stat().st_size or 1, PIECE_BYTES):
                    self.call(patience, "write", name, offset, file.read(PIECE_BYTES))
        self._models[parcel.folder] = {digest: name for name, (_, digest) in parcel.files.items()}

    def run(self, batches: Sequence[tuple[bytes, Batch]], lanes: int, patience: float) -> list[Arrays]:
        sent = [(key, None if key in self._batches else entries(as_fed(batch))) for key, batch in batches]
        outputs: list[Arrays] = self.call(patience, "run", sent, lanes)
        self._batches.update(key for key, _ in batches)
        return outputs
