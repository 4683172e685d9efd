"""What a resumed run knows its data by."""

import hashlib

from attrs import frozen

from lpcore.contracts import Batch
from lpcore.data.raw import content
from lpcore.data.spool import entries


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
        arrays = [array for name, array in entries(batch).items() if name != "extras/run_size"]  # no data
        for sample in range(size := batch.size):
            digest = hashlib.sha256()
            for array in arrays:
                part = array[sample] if array.ndim and len(array) == size else array
                digest.update(content(part) if part.ndim else part.tobytes())
            self._content = (self._content + int.from_bytes(digest.digest()[:8])) % 2**64
            self._order.update(digest.digest())
        self._samples += size
        return batch

    def result(self) -> Fingerprint:
        return Fingerprint(self._samples, f"{self._content:016x}", self._order.hexdigest()[:16])
