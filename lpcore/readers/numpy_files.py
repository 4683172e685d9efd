"""Streams .npz and .npy files, so that they may be larger than memory."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from attrs import frozen
from numpy.lib import format as npy

from lpcore import Array, Batch, Dataset, InputError, ReadRequest
from lpcore.readers.objects import UNNAMED, Sliceable, batches_of, slices
from lpcore.readers.options import ArrayOptions
from lpcore.readers.roles import Roles

MAX_EXPANSION = 500  # times the archive's size...
ALWAYS_ALLOWED = 4 * 2**30  # ...once it expands past this many bytes


class _Stream:
    """An array in a file, whose slices are read in order."""

    def __init__(self, file: IO[bytes], name: str, size: int) -> None:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        self.shape, fortran_order, self._dtype = read_header(file)
        self._file = file
        if self._dtype.hasobject:
            raise InputError(
                f"The array {name!r} holds Python objects, which could run code when read. Save it as "
                "numbers of one shape, or give batches of varying shapes through FILE.py:FUNCTION."
            )
        # Samples of no bytes count as one each, or a tiny file could hold any number of them.
        least = max(math.prod(self.shape) * self._dtype.itemsize, *self.shape[:1], 0)
        if least > size or min(self.shape, default=0) < 0:
            raise ValueError(f"the array {name!r} does not hold the {list(self.shape)} values that it states")
        # A column-major array has no contiguous samples to stream.
        self._whole = self._read(self.shape[::-1]).T if fortran_order or not self.shape else None

    def _read(self, shape: tuple[int, ...]) -> Array:
        content = self._file.read(math.prod(shape) * self._dtype.itemsize)
        return np.frombuffer(content, self._dtype).reshape(shape)

    def __getitem__(self, part: slice | tuple[()]) -> Array:
        if self._whole is not None:
            return np.asarray(self._whole[part])
        assert isinstance(part, slice)
        return self._read((len(range(self.shape[0])[part]), *self.shape[1:]))


def _members(path: Path, stack: ExitStack) -> Mapping[str, Sliceable]:
    file = stack.enter_context(path.open("rb"))
    if not file.peek(2).startswith(b"PK"):
        return {UNNAMED: _Stream(file, path.name, path.stat().st_size)}
    archive = stack.enter_context(zipfile.ZipFile(file))
    expanded = sum(member.file_size for member in archive.infolist())
    if expanded > max(ALWAYS_ALLOWED, MAX_EXPANSION * path.stat().st_size):
        raise InputError(
            f"It expands to more than {MAX_EXPANSION} times its size. If that is meant, save it uncompressed."
        )
    members = {m.filename.removesuffix(".npy"): m for m in archive.infolist() if m.filename.endswith(".npy")}
    return {
        name: _Stream(stack.enter_context(archive.open(member)), name, member.file_size)
        for name, member in members.items()
        if not name.startswith("__MACOSX")
    }


@frozen
class NumpyReader:
    options: ArrayOptions

    def read(self, path: Any, request: ReadRequest) -> Dataset:
        """Reads a file, or what the user gave from Python."""
        roles = Roles(request, self.options.label_column)
        return Dataset(self._batches(path, roles) if isinstance(path, Path) else batches_of(path, roles))

    def _batches(self, path: Path, roles: Roles) -> Iterator[Batch]:
        try:
            with ExitStack() as stack:
                yield from slices(_members(path, stack), roles)
        except (InputError, MemoryError):
            raise
        except OSError as error:
            raise InputError(f"It cannot be read, or is damaged ({error}).") from error
        except Exception as error:  # NumPy's parser, zipfile and the decompressors have a dozen kinds
            raise InputError(f"It is damaged, or is not a NumPy file ({error}). Save it again.") from error
