"""Reads images and labels from TFRecord files, without TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c

from lpcore import InputError

HEADER = struct.Struct("<8sI")  # the length, and its checksum
CHECKSUM = struct.Struct("<I")
IMAGE, LABEL = "image/encoded", "image/class/label"


class Record(NamedTuple):
    path: Path
    offset: int
    length: int

    def __str__(self) -> str:
        return f"{self.path}, at byte {self.offset},"


def _checksum(content: bytes) -> int:
    crc: int = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def records_in(path: Path) -> Iterator[Record]:
    """The records of a file, of which it reads only the headers."""
    size, offset = path.stat().st_size, 0
    with path.open("rb", buffering=0) as file:
        while offset < size:
            file.seek(offset)
            length, checksum = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))
            if _checksum(length) != checksum:
                raise InputError(
                    f"{path} holds no TFRecord at byte {offset}. Unpack it if it is compressed, or replace it."
                )
            record = Record(path, offset + HEADER.size, int.from_bytes(length, "little"))
            offset = record.offset + record.length + CHECKSUM.size
            if offset > size:
                raise InputError(f"{path} is cut short. Copy or write it again.")
            yield record


def _varint(content: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(content[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number does not end")


def _fields(message: bytes, wanted: int) -> Iterator[Any]:
    """The values of one field of a protocol buffer: numbers, or the bytes of anything else."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        value: int | bytes
        if tag & 7 == 0:
            value, at = _varint(message, at)
        else:
            length, at = _varint(message, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
            value, at = message[at : at + length], at + length
        if tag >> 3 == wanted:
            yield value


def _first(message: bytes, *path: int) -> Any:
    for field in path:
        message = next(_fields(message, field), b"")
    return message


def image_and_label(record: Record) -> tuple[bytes, int | None]:
    """The encoded image and the label of a `tf.train.Example`."""
    with record.path.open("rb") as file:
        file.seek(record.offset)
        content, checksum = file.read(record.length), file.read(CHECKSUM.size)
    if CHECKSUM.pack(_checksum(content)) != checksum:
        raise InputError(f"{record} is damaged: its checksum is wrong. Copy or write the file again.")
    try:
        features = {_first(pair, 1).decode(): _first(pair, 2) for pair in _fields(_first(content, 1), 1)}
        image, label = _first(features.get(IMAGE, b""), 1, 1), _first(features.get(LABEL, b""), 3, 1)
        if isinstance(label, bytes):  # a packed list
            label = _varint(label, 0)[0] if label else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{record} holds no tf.train.Example. Read it with --data FILE.py:FUNCTION."
        ) from error
    if not image:
        raise InputError(
            f"{record} has no {IMAGE}, only: {', '.join(features) or '(nothing)'}. "
            "Read such records with --data FILE.py:FUNCTION."
        )
    return image, None if label is None or label >> 63 else label  # -1 marks an image without a label
