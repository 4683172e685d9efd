"""Takes large weights out of a serialized model, and puts them back, without ever holding them all.

Protobuf parses and serializes only whole messages. Its wire format is a row of fields, each a tag and then a number or
a length with that many bytes, so the way to one field can be walked alone.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

GRAPH, INITIALIZER, RAW_DATA = 7, 5, 9  # the numbers of the fields, from the model down
NUMBER, EIGHT_BYTES, BYTES, FOUR_BYTES = 0, 1, 2, 5

Replace = Callable[[int, int], Any]
"""Given where a field's content starts and ends, returns something with a length to take its place, or None."""


def _number(content: Any, at: int) -> tuple[int, int]:
    """The number that starts there, and where it ends."""
    value = 0
    for shift in range(0, 70, 7):
        value |= (content[at] & 127) << shift
        at += 1
        if content[at - 1] < 128:
            return value, at
    raise ValueError("a number does not end")


def _encoded(number: int) -> bytes:
    groups = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def _fields(content: Any, at: int, end: int, wanted: int) -> Iterator[tuple[int, int, int]]:
    """For each field of bytes with that number: where its length starts, and where its bytes start and end."""
    while at < end:
        tag, head = _number(content, at)
        if (kind := tag & 7) in (EIGHT_BYTES, FOUR_BYTES):
            at = head + (8 if kind == EIGHT_BYTES else 4)
        elif kind in (NUMBER, BYTES):
            length, start = _number(content, head)
            at = start + (length if kind == BYTES else 0)
        else:
            raise ValueError("a field is of no known kind")
        if at > end:
            raise ValueError("a field is cut off")
        if (kind, tag >> 3) == (BYTES, wanted):
            yield head, start, at


def spliced(content: Any, replace: Replace) -> list[Any]:
    """The pieces of the same model with other raw data in its initializers. Raises `ValueError` if it is no model."""

    def pieces(at: int, end: int, path: Sequence[int]) -> list[Any]:
        found: list[Any] = []
        for head, start, stop in _fields(content, at, end, path[0]):
            inner = pieces(start, stop, path[1:]) if path[1:] else [replace(start, stop)]
            if inner[0] is not None:
                found += [content[at:head], _encoded(sum(map(len, inner))), *inner]
                at = stop
        return [*found, content[at:end]]

    try:
        return pieces(0, len(content), (GRAPH, INITIALIZER, RAW_DATA))
    except IndexError as error:
        raise ValueError("the file is cut off") from error
