"""Streams Parquet and Arrow files, and folders of them, within limits."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lpcore import InputError
from lpcore_tasks.files import check_expansion
from lpcore_tasks.labels import preview
from lpcore_tasks.sniffing import shards

USUAL_BATCH_BYTES, MOST_BATCH_BYTES = 2**24, 2**28
TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_SPLIT = re.compile(r"(?<![a-z])(train|validation|valid|val|dev|test|unsupervised)(_[a-z]+)?(?![a-z])")


def file_batches(path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    """The batches of a file or of a folder's shards. A folder called `name=value` gives a column."""
    files = _one_split(path) if path.is_dir() else [path]
    names = None
    for file in files:
        partition = [part.split("=", 1) for part in file.relative_to(path).parent.parts if "=" in part]
        for batch in _checked(file, rows):
            if set(batch.schema.names) != set(names := names or batch.schema.names):
                raise InputError(
                    f"{file} has the columns {preview(batch.schema.names)}, but the files before it have "
                    f"{preview(names)}. Give a folder that holds one table."
                )
            yield _with_constants(batch, {name: unquote(value) for name, value in partition})


def _with_constants(batch: pa.RecordBatch, constants: dict[str, str]) -> pa.RecordBatch:
    for name, value in constants.items():
        if name not in batch.schema.names:
            cell = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            batch = batch.append_column(name, pa.repeat(cell, batch.num_rows))
    return batch


def _one_split(folder: Path) -> list[Path]:
    files = shards(folder)
    found = (_SPLIT.search(file.relative_to(folder).as_posix().lower()) for file in files)
    if len(splits := sorted({match[0] for match in found if match})) > 1:
        raise InputError(
            f"{folder} holds the splits {preview(splits)}. Give the file of one, or a folder with only its files."
        )
    return files


def _checked(path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    expanded = 0
    try:
        with path.open("rb") as file:
            start = file.read(24)
            file.seek(0)
            if start.startswith(b"version https://git-lfs"):
                raise InputError(f"{path} is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.")
            is_arrow = start.startswith((b"ARROW1", b"\xff\xff\xff\xff"))
            for batch in _arrow(file, start) if is_arrow else _parquet(file, path, rows):
                batch.validate(full=True)
                expanded += sum(map(_decoded_bytes, batch.columns))
                check_expansion(path, expanded)
                yield batch
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged, or is no Parquet or Arrow file ({str(error).strip()}). Save or download it again."
        ) from error


def _decoded_bytes(column: pa.Array) -> int:
    """A column's size once decoded, and at least a byte for each row. A category counts in each row that has it."""
    size = column.get_total_buffer_size()
    if pa.types.is_dictionary(column.type) and column.type.value_type in TEXT_TYPES:
        size = pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    return max(int(size), len(column))


def _arrow(file: BinaryIO, start: bytes) -> Iterator[pa.RecordBatch]:
    if start.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(file)


def _parquet(file: BinaryIO, path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    reader = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
    groups = map(reader.metadata.row_group, range(reader.num_row_groups))
    parts = [group.column(column) for group in groups for column in range(group.num_columns)]
    check_expansion(path, sum(max(part.total_uncompressed_size, part.num_values) for part in parts))
    # Every row may repeat the longest entry of a dictionary.
    longest = max(
        (_dictionary_bytes(part) for part in parts if part.physical_type == "BYTE_ARRAY"), default=0
    )
    usual = sum(part.total_uncompressed_size for part in parts) // max(1, reader.metadata.num_rows)
    fitting = min(MOST_BATCH_BYTES // (longest + 1), USUAL_BATCH_BYTES // (abs(usual) + 1))
    yield from reader.iter_batches(max(1, min(rows, fitting)), use_threads=False)


def _dictionary_bytes(part: pq.ColumnChunkMetaData) -> int:
    """About how large the dictionary of a column's part is once it is decompressed."""
    stored = part.data_page_offset - part.dictionary_page_offset if part.has_dictionary_page else 0
    return max(0, int(stored * part.total_uncompressed_size / max(1, part.total_compressed_size)))
