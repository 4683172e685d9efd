"""Tells a spool's samples apart by their inputs, in a few bytes for each."""

import array
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import xxhash

from lpcore.contracts import Array, Batch
from lpcore.data.binding import take
from lpcore.data.raw import content
from lpcore.data.spool import Rows, Spool


class SampleIndex:
    """The digest and the unit of each sample, by its number in the whole spool.

    A unit is the least that a metric can score: a question's windows, or else a pair where a batch has such. It goes
    by the number of its first sample.
    """

    def __init__(self, spool: Spool) -> None:
        digests, units = array.array("Q"), array.array("q")
        for batch in spool:
            first: dict[object, int] = {}
            units.extend(first.setdefault(group, len(digests) + n) for n, group in enumerate(_groups(batch)))
            digests.extend(_digests(batch))
        self.digests: Array = np.asarray(digests)
        self.units: Array = np.asarray(units)
        self._starts = np.concatenate([[0], spool.sizes.cumsum()])

    def parts(self, number: int) -> list[list[int]]:
        """The samples of each unit of a batch."""
        found: dict[int, list[int]] = {}
        for sample in range(self._starts[number], self._starts[number + 1]):
            found.setdefault(self.units[sample], []).append(sample)
        return list(found.values())

    def row(self, sample: int) -> tuple[int, int]:
        """The batch that holds a sample, and its place there."""
        number = int(self._starts.searchsorted(sample, "right")) - 1
        return number, int(sample - self._starts[number])

    def rows(self, samples: Iterable[int]) -> Rows:
        found: dict[int, list[int]] = {}
        for number, row in map(self.row, samples):
            found.setdefault(number, []).append(row)
        return found

    def sharing(self, digests: Collection[int] | Array) -> set[int]:
        """The samples of every unit that holds one of these digests."""
        order, wanted = self._order, np.array(list(digests), np.uint64)
        ends = (self.digests.searchsorted(wanted, side, order) for side in ("left", "right"))
        units = {unit for start, end in zip(*ends, strict=True) for unit in self.units[order[start:end]]}
        numbers = {self.row(unit)[0] for unit in units}
        return {sample for n in numbers for part in self.parts(n) if part[0] in units for sample in part}

    @cached_property
    def _order(self) -> Array:
        return self.digests.argsort()


def _groups(batch: Batch) -> list[object]:
    if "question" in batch.extras:
        return list(batch.extras["question"].tolist())
    return [row // (2 - batch.size % 2) for row in range(batch.size)]


def _digests(batch: Batch) -> list[int]:
    """A digest of each sample's inputs, however the sample is padded or labelled."""
    size = batch.size
    if size == 1 or any(each.ndim and len(each) != size for each in batch.inputs.values()):
        return [_digest(batch)] * size  # as where its samples cannot be told apart
    return [_digest(take(batch, slice(row, row + 1))) for row in range(size)]


def _digest(batch: Batch) -> int:
    digest = xxhash.xxh3_64()
    for each in batch.inputs.values():
        real = each[batch.mask] if batch.mask is not None and each.shape[:2] == batch.mask.shape else each
        digest.update(repr(real.tolist()).encode() if real.dtype.kind == "U" else content(real))
    return digest.intdigest()
