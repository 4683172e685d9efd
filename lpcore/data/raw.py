"""Named arrays as plain bytes, which take no parsing to read and can run no code."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from typing import Any, TypeAlias

import numpy as np
import xxhash

from lpcore.contracts import Array, Arrays

ALIGNMENT = 16
SAME = 1e-5  # of an array's largest value
HUGE = 1e30  # beyond this lie masks' constants, not data
CHECKSUM_BYTES, LENGTH_BYTES = 8, 8

Form: TypeAlias = Sequence[tuple[str, str, Sequence[int]]]
"""Each array's name, type and shape."""


def form_of(arrays: Arrays) -> Form:
    if any(array.dtype.hasobject for array in arrays.values()):
        raise ValueError("arrays of Python objects cannot be stored")
    return tuple((name, array.dtype.str, array.shape) for name, array in arrays.items())


def bytes_in(form: Form) -> int:
    return sum(np.dtype(dtype).itemsize * math.prod(shape) for _, dtype, shape in form)


def read(file: BufferedIOBase, form: Form) -> dict[str, Array]:
    """Arrays whose `content` lies next in a file."""
    arrays = {name: np.ndarray(shape, dtype) for name, dtype, shape in form}
    for array in arrays.values():
        if file.readinto(content(array)) < array.nbytes:
            raise EOFError("stored arrays are cut off")
    return arrays


def content(array: Array) -> Any:
    """An array's bytes in row order. They are the array's own if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data if array.nbytes else bytearray()


def digest(arrays: Arrays) -> bytes:
    """A quick hash of names, types, shapes and values."""
    total = xxhash.xxh3_128(repr(form_of(arrays)).encode())
    for array in arrays.values():
        total.update(content(array))
    return total.digest()


def packed(key: bytes, arrays: Arrays) -> Iterator[Any]:
    """The pieces of a record, which ends in a checksum of itself and its key."""
    header, total = json.dumps(form_of(arrays)).encode(), xxhash.xxh3_64(key)
    for piece in itertools.chain(
        [len(header).to_bytes(LENGTH_BYTES) + header], map(content, arrays.values())
    ):
        for part in (piece, bytes(-len(piece) % ALIGNMENT)):
            total.update(part)
            yield part
    yield total.digest()


def unpacked(key: bytes, record: Any) -> dict[str, Array] | None:
    """The arrays, as views of the record. None if that is damaged, or another key's."""
    view, total = memoryview(record), xxhash.xxh3_64(key)
    total.update(view[:-CHECKSUM_BYTES])
    if total.digest() != view[-CHECKSUM_BYTES:]:
        return None
    end, arrays = LENGTH_BYTES + int.from_bytes(view[:LENGTH_BYTES]), {}
    for name, dtype, shape in json.loads(bytes(view[LENGTH_BYTES:end])):
        end += -end % ALIGNMENT
        arrays[name] = np.ndarray(shape, dtype, record, end)
        end += arrays[name].nbytes
    return arrays


def mask_limit(array: Array) -> float:
    """The magnitude from which a float array's values are a mask's constants. In float16, that is its largest."""
    return min(HUGE, float(np.finfo(array.dtype).max))


def are_ordinary(array: Array) -> Array:
    """True where a float array holds data, and not NaN, infinity or a mask's constant."""
    return np.asarray(np.abs(array) < mask_limit(array))


def agree(one: Arrays, other: Arrays) -> bool:
    """Whether two sets of outputs differ by no more than another order of sums makes them."""

    def is_near(first: Array, second: Array) -> bool:
        if first.dtype.kind != "f":
            return np.array_equal(first, second)
        reach = float(np.abs(first[are_ordinary(first)]).max(initial=0))
        return np.allclose(first, second, rtol=0, atol=SAME * reach, equal_nan=True)

    return form_of(one) == form_of(other) and all(is_near(one[name], other[name]) for name in one)
