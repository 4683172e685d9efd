"""Weights that stay on disk, and take memory and a descriptor only while they are in use."""

import math
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from lpcore import Array

SMALLEST_MAPPED = 2**20  # a mapping holds a descriptor, and smaller arrays, such as biases, are often kept


def is_plain(dtype: ir.DataType) -> bool:
    """Whether NumPy lays it out as ONNX does."""
    return dtype != ir.DataType.STRING and dtype.bitwidth % 8 == 0


def array_in(path: str | Path, offset: int, dtype: ir.DataType, shape: ir.Shape) -> Array:
    """A read-only array from a part of a file."""
    kind, count = np.dtype(dtype.numpy()).newbyteorder("<"), math.prod(shape.numpy())
    size, skipped = count * kind.itemsize, offset % mmap.ALLOCATIONGRANULARITY
    with Path(path).open("rb") as file:
        if offset + size > os.fstat(file.fileno()).st_size:
            raise ValueError(f"{path} is too short for its weights")
        if size < SMALLEST_MAPPED or offset % kind.itemsize:  # NumPy is slow on values that are not aligned
            file.seek(offset)
            return np.frombuffer(file.read(size), kind).reshape(shape.numpy())
        mapped = mmap.mmap(file.fileno(), skipped + size, access=mmap.ACCESS_READ, offset=offset - skipped)
    return np.frombuffer(mapped, kind, count, skipped).reshape(shape.numpy())


class ExternalTensor(ir.ExternalTensor):
    """An external tensor that maps only its own part of the file.

    onnx_ir's own maps the whole file for each tensor, and keeps it open.
    """

    @classmethod
    def like(cls, tensor: ir.ExternalTensor, location: Any, folder: Any) -> "ExternalTensor":
        place = location, tensor.offset, tensor.length
        notes: Any = {"doc_string": tensor.doc_string, "metadata_props": tensor.metadata_props}
        return cls(*place, tensor.dtype, shape=tensor.shape, name=tensor.name, base_dir=folder, **notes)

    def numpy(self) -> Array:
        if not (self.size and is_plain(self.dtype)):
            array = super().numpy().copy()
            self.release()
            return array
        self._check_validity()
        self._check_path_containment()
        return array_in(self.path, self.offset or 0, self.dtype, self.shape)

    def __array__(self, dtype: Any = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def tobytes(self) -> bytes:
        return self.numpy().tobytes() if is_plain(self.dtype) else bytes(ir.tensor(self.numpy()).tobytes())


def lazy(compute: Callable[[], Array], dtype: ir.DataType, like: ir.TensorProtocol) -> ir.TensorProtocol:
    """A tensor that is computed each time that it is used."""
    notes: Any = {"doc_string": like.doc_string, "metadata_props": like.metadata_props}
    shape = ir.Shape(like.shape.numpy())
    return ir.LazyTensor(
        lambda: ir.Tensor(np.asarray(compute(), order="C"), dtype), dtype, shape, name=like.name, **notes
    )
