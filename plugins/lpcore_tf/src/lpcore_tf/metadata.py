"""What travels with a .tflite file: its metadata, and the files that are zipped onto its end."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import evolve
from flatbuffers.table import Table

from lpcore import Array, InputError
from lpcore_tf.flatbuffer import Program, Tensor

# These speak of the old file's operators, tensor numbers or layout.
STALE = (
    b"min_runtime_version",
    b"CONVERSION_METADATA",
    b"OfflineMemoryAllocation",
    b"model_control_dependencies",
    b"debug_metadata",
    b"buffer_location",
)
DESCRIPTION = b"TFLITE_METADATA"
# Places of fields in its schema, which no package of LiteRT holds.
GRAPHS, INPUTS, OUTPUTS, STATS, MAXIMA, MINIMA = 3, 2, 3, 5, 0, 1

Files = Sequence[tuple[zipfile.ZipInfo, bytes]]


def zipped_files(content: bytes) -> Files:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        return []
    try:
        return [(entry, archive.read(entry)) for entry in archive.infolist()]
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"The files that are zipped onto the model cannot be read: {error}.") from error


def with_files(content: bytes, files: Files) -> bytes:
    """The model with an archive at its end, whose offsets count from the model's start, as MediaPipe's do."""
    stream = io.BytesIO()
    stream.write(content)
    if files:
        with zipfile.ZipFile(stream, "w") as archive:
            for entry, data in files:
                archive.writestr(zipfile.ZipInfo(entry.filename, entry.date_time), data, entry.compress_type)
    return stream.getvalue()


def without_stale(program: Program) -> Program:
    return evolve(program, metadata={k: data for k, data in program.metadata.items() if k not in STALE})


def _offset(table: Any, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _tables(table: Any, field: int) -> Iterator[Any]:
    if offset := _offset(table, field):
        for place in range(table.VectorLen(offset)):
            yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * place))


def _bounds(described: Any) -> Iterator[Array]:
    """Writable views of a tensor's stated maxima and minima."""
    if offset := _offset(described, STATS):
        stats = Table(described.Bytes, described.Indirect(described.Pos + offset))
        for vector in filter(None, (_offset(stats, MAXIMA), _offset(stats, MINIMA))):
            yield np.frombuffer(stats.Bytes, "<f4", stats.VectorLen(vector), stats.Vector(vector))


def with_integer_bounds(program: Program, before: Program) -> Program:
    """The program, with the bounds that it states for each newly quantized input and output in its integers.

    A stated normalization stays true, since readers quantize its result by the tensor's own scale.
    """
    if (data := program.metadata.get(DESCRIPTION)) is None:
        return program
    content = bytearray(data.tobytes())
    root = Table(content, int.from_bytes(content[:4], "little"))
    for described, new, old in zip(_tables(root, GRAPHS), program.graphs, before.graphs, strict=False):
        for field, tensors, olds in ((INPUTS, new.inputs, old.inputs), (OUTPUTS, new.outputs, old.outputs)):
            for entry, tensor, was in zip(_tables(described, field), tensors, olds, strict=False):
                for bounds in _bounds(entry) if tensor.dtype != was.dtype else ():
                    bounds[:] = _integers(bounds, tensor)
    return evolve(program, metadata={**program.metadata, DESCRIPTION: np.frombuffer(content, np.uint8)})


def _integers(values: Array, tensor: Tensor) -> Array:
    grid, limits = tensor.quantization, np.iinfo(tensor.dtype)
    return np.asarray(np.clip(np.rint(values / grid.scale[0]) + grid.zeroPoint[0], limits.min, limits.max))
