"""Means and second moments of a layer's input rows, in memory that does not grow with their number."""

import math

import numpy as np
from attrs import define, field

from lpcore import Array

# Correlations are kept within blocks of at most this many inputs. That bounds time and memory for wide layers,
# and keeps the estimate sound when rows are few.
MAX_BLOCK = 1200
BUFFERED_ROWS = 512  # products of fewer rows at a time are bound by memory, not arithmetic
STRIP = 192


def to_blocks(array: Array, blocks: int | None = None) -> Array:
    """[groups, rows, inputs] as [groups · blocks, rows, block], with zeros filling the last block."""
    groups, rows, inputs = array.shape
    blocks = blocks or math.ceil(inputs / MAX_BLOCK)
    if blocks == 1:
        return array
    size = math.ceil(inputs / blocks)
    if blocks * size > inputs:
        array = np.pad(array, [(0, 0), (0, 0), (0, blocks * size - inputs)])
    return array.reshape(groups, rows, blocks, size).swapaxes(1, 2).reshape(groups * blocks, rows, size)


def from_blocks(array: Array, groups: int, inputs: int) -> Array:
    rows, size = array.shape[1:]
    return array.reshape(groups, -1, rows, size).swapaxes(1, 2).reshape(groups, rows, -1)[..., :inputs]


@define(eq=False)
class Moments:
    count: int = 0
    sums: Array = field(factory=lambda: np.zeros(()))
    """[groups, inputs]"""
    products: Array = field(factory=lambda: np.zeros((), np.float32))
    """[groups · blocks, block, block]: the sum of each row's outer product with itself."""
    _pending: list[Array] = field(factory=list, init=False)

    def add(self, rows: Array) -> None:
        """Adds `rows`, as [groups, rows, inputs]. Call `flush` after the last."""
        self._pending.append(rows)
        if sum(pending.shape[1] for pending in self._pending) >= BUFFERED_ROWS:
            self._add_pending()

    def flush(self) -> None:
        self._add_pending()
        for start in range(STRIP, self.products.shape[-1] if self.products.ndim else 0, STRIP):
            strip = slice(start, start + STRIP)
            self.products[:, strip, :start] = self.products[:, :start, strip].swapaxes(1, 2)

    def _add_pending(self) -> None:
        """Sums the buffered rows. The products are symmetric, so each strip is summed only from the diagonal on."""
        if not self._pending:
            return
        rows, self._pending = np.concatenate(self._pending, axis=1), []
        blocks = np.ascontiguousarray(to_blocks(rows), np.float32)
        if not self.products.ndim:
            self.products = np.zeros((len(blocks), *blocks.shape[2:] * 2), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, blocks.shape[2], STRIP):
                strip = slice(start, start + STRIP)
                self.products[:, strip, start:] += blocks[..., strip].swapaxes(1, 2) @ blocks[..., start:]
            self.sums = self.sums + rows.sum(axis=1, dtype=np.float64)
        self.count += rows.shape[1]

    @property
    def usable(self) -> bool:
        return self.count > 1 and bool(np.isfinite(self.products.diagonal(0, 1, 2)).all())

    @property
    def mean(self) -> Array:
        return (self.sums / self.count).astype(np.float32)

    @property
    def energies(self) -> Array:
        """Each input's mean square, as [groups, inputs]."""
        return from_blocks(self.products.diagonal(0, 1, 2)[:, None], *self.sums.shape)[:, 0] / self.count

    def matrix(self, *, centred: bool) -> Array:
        """Second moments; about the mean if `centred`, for a layer whose bias takes up the mean error."""
        second: Array = self.products / np.float32(self.count)
        if centred:
            mean = to_blocks(self.mean[:, None])
            second -= mean.swapaxes(1, 2) * mean
        return second

    def divided(self, scales: Array) -> "Moments":
        """The moments of the same rows with each input divided by its scale, given as [groups, inputs]."""
        inverse = to_blocks(1 / scales[:, None].astype(np.float32))
        return Moments(self.count, self.sums / scales, self.products * inverse * inverse.swapaxes(1, 2))
