"""Messages between this machine and a device: JSON, with bytes and arrays after it. Neither side reads a pickle."""

from __future__ import annotations

import io
import json
import struct
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

LENGTH = struct.Struct("<Q")
ATTACHED = "\0"  # the key of an object that stands for bytes or an array
CHUNK = 2**16


def pack(value: Any) -> bytes:
    attached: list[bytes] = []

    def stand_in(item: Any) -> Any:
        if isinstance(item, Mapping):
            return dict(item)
        is_array = isinstance(item, (np.ndarray, np.generic))
        if is_array:
            np.save(file := io.BytesIO(), item, allow_pickle=False)
            item = file.getvalue()
        if not isinstance(item, bytes):
            raise TypeError(f"a {type(item).__name__} cannot be sent")
        attached.append(item)
        return {ATTACHED: [len(item), is_array]}

    text = json.dumps(value, default=stand_in).encode()
    return b"".join([LENGTH.pack(len(text)), text, *attached])


def unpack(message: bytes) -> Any:
    file = io.BytesIO(message)
    text = file.read(LENGTH.unpack(file.read(LENGTH.size))[0])

    def restored(item: dict[str, Any]) -> Any:
        if ATTACHED not in item:
            return item
        size, is_array = item[ATTACHED]
        content = file.read(size)
        return np.load(io.BytesIO(content), allow_pickle=False) if is_array else content

    return json.loads(text, object_hook=restored)


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(LENGTH.pack(len(message)))
    pipe.write(message)
    pipe.flush()


def receive(pipe: IO[bytes], heard: Callable[[], None] = lambda: None) -> bytes:
    """The next message. `heard` is called as its parts arrive. Raises `EOFError` if the other side is gone."""

    def read(size: int) -> bytes:
        parts = []
        while size:
            parts.append(pipe.read(min(size, CHUNK)))
            if not parts[-1]:
                raise EOFError
            size -= len(parts[-1])
            heard()
        return b"".join(parts)

    return read(LENGTH.unpack(read(LENGTH.size))[0])
