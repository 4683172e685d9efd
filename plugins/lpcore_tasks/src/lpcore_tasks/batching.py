"""Groups samples into batches."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import TypeVar

import numpy as np

from lpcore import Array

T = TypeVar("T")


def chunks(items: Iterable[T], size: int, key: Callable[[T], Hashable] = lambda _: None) -> Iterator[list[T]]:
    """Runs of up to `size` items that agree on `key`."""
    for _, run in groupby(items, key):
        while chunk := list(islice(run, size)):
            yield chunk


def padded(arrays: Sequence[Array], fill: object, length: int = 1, *, left: bool = False) -> Array:
    """Arrays stacked, each filled up along its first axis to the longest or to `length`."""
    shape = (len(arrays), max(length, *map(len, arrays)), *arrays[0].shape[1:])
    stack = np.full(shape, fill, np.result_type(*{array.dtype for array in arrays}))
    for row, array in zip(stack, arrays, strict=True):
        start = len(row) - len(array) if left else 0
        row[start : start + len(array)] = array
    return stack
