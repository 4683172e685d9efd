"""Gives Parquet and Arrow files, data frames and lists of samples as pyarrow record batches."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lpcore import InputError
from lpcore_tasks.batching import chunks
from lpcore_tasks.labels import preview
from lpcore_tasks.tables.arrow_files import file_batches
from lpcore_tasks.tables.objects import is_a, is_image, is_samples_and_labels, is_series

ROWS = 1024
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def source_name(source: Any) -> Path | str:
    """What messages call a source."""
    return source if isinstance(source, Path) else f"The {type(source).__name__}"


def record_batches(source: Any, rows: int = ROWS) -> Iterator[pa.RecordBatch]:
    """The rows of a file, a folder of shards or an object, up to `rows` at a time, without pandas' index.

    Images come as Hugging Face's `{bytes, path}`, and paths as strings. Columns without a name are called "".
    """
    for part in _parts(source, rows):
        index = (part.schema.pandas_metadata or {}).get("index_columns", ())
        kept = [
            column
            for column, name in enumerate(part.schema.names)
            if name not in index and not re.fullmatch(r"__index_level_\d+__", name)
        ]
        for start in range(0, part.num_rows, rows):
            piece = part.slice(start, rows).select(kept)
            yield from piece.combine_chunks().to_batches() if isinstance(piece, pa.Table) else [piece]


def first_rows(source: Any, count: int) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The names of the columns, and the first rows of those that may hold images or name them."""
    source = source.head(count) if is_a(source, "polars", "LazyFrame") else source
    for batch in record_batches(source, count):
        sounds = {name for name, feature in features(batch.schema).items() if feature.get("_type") != "Image"}
        columns = [
            column.to_pylist()
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
            if not (pa.types.is_struct(column.type) and name in sounds)
            and not pa.types.is_temporal(column.type)
        ]
        return batch.schema.names, list(zip(*columns, strict=True))
    return [], []


def features(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """What Hugging Face's `datasets` has noted about each column, such as the names of its classes."""
    try:
        noted = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in noted.items() if isinstance(feature, dict)}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def _parts(source: Any, rows: int) -> Iterable[Any]:
    """Arrow tables or record batches of any length."""
    if isinstance(source, Path):
        return file_batches(source, rows)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return [source]
    if is_a(source, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise InputError(
            f"The {type(source).__name__} has the splits {preview(list(source))}. "
            f"Give one of them, as in data[{str(next(reversed(source), 'test'))!r}]."
        )
    if is_a(source, "datasets", "Dataset", "IterableDataset"):
        return _dataset_parts(source, rows)
    if is_a(source, "pandas", "DataFrame"):
        pieces = (source.iloc[start : start + rows] for start in range(0, len(source), rows))
        return (_batch(piece.columns, [column for _, column in piece.items()]) for piece in pieces)
    if is_a(source, "polars", "DataFrame", "LazyFrame"):
        return (
            _batch(piece.columns, piece.get_columns()) for piece in source.lazy().collect().iter_slices(rows)
        )
    if is_samples_and_labels(source):
        return _column_parts({"sample": source[0], "label": source[1]}, rows)
    if isinstance(source, Mapping):
        return _column_parts(source, rows)
    if is_series(source):
        return _column_parts({getattr(source, "name", None) or "": source}, rows)
    return _row_parts(source, rows)


def _dataset_parts(dataset: Any, rows: int) -> Iterator[Any]:
    form = getattr(dataset, "format", {})
    if form.get("type") == "custom":  # only the rows show what `with_transform` does
        parts = _row_parts(dataset, rows)
    else:
        chosen = form.get("columns") if not form.get("output_all_columns") else None
        shown = dataset.with_format("arrow").iter(rows)
        parts = (part.select(chosen) if chosen else part for part in shown)
    metadata = dataset.features.arrow_schema.metadata if dataset.features else None
    return (part.replace_schema_metadata(metadata) for part in parts)


def _column_parts(columns: Mapping[Any, Any], rows: int) -> Iterator[pa.RecordBatch]:
    if len({len(column) for column in columns.values()}) > 1:
        found = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"The columns must have the same number of samples, but {found}.")
    for pieces in zip(*(chunks(column, rows) for column in columns.values()), strict=True):
        yield _batch(columns, pieces)


def _row_parts(samples: Iterable[Any], rows: int) -> Iterator[pa.RecordBatch]:
    """Record batches of samples that are all dicts, all tuples of one length, or all single cells."""

    def form(sample: Any) -> str:
        if isinstance(sample, Mapping) and not is_image(sample):
            return "a dict"
        return f"a row of {len(sample)}" if isinstance(sample, list | tuple | np.ndarray) else "one value"

    usual = ""
    for chunk in chunks(enumerate(samples, 1), rows):
        for number, sample in chunk:
            if form(sample) != (usual := usual or form(sample)):
                raise InputError(
                    f"Sample {number} is {form(sample)}, but the first is {usual}. Give all alike."
                )
        piece = [sample for _, sample in chunk]
        if usual == "a dict":
            names = list(dict.fromkeys(name for sample in piece for name in sample))
            yield _batch(names, [[sample.get(name) for sample in piece] for name in names])
        else:
            columns = [piece] if usual == "one value" else list(zip(*piece, strict=True))
            yield _batch(getattr(piece[0], "_fields", [""] * len(columns)), columns)


def _batch(names: Iterable[Any], columns: Sequence[Any]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(_array, columns)), list(map(str, names)))


def _array(values: Any) -> pa.Array:
    """A column in its own type, or as text if its cells have several."""
    refusals = (pa.ArrowException, OverflowError, TypeError, ValueError)
    is_polars = is_a(values, "polars", "Series")
    try:
        if not is_polars or str(values.dtype) == "Object":
            found = pa.array(values.to_list() if is_polars else values, from_pandas=True)
        else:
            found = values.to_arrow()
        return found.combine_chunks() if isinstance(found, pa.ChunkedArray) else found
    except refusals:
        cells = list(map(_plain, values))
    try:
        return pa.array(cells, from_pandas=True)
    except refusals:
        return pa.array([None if _is_null(cell) else str(cell) for cell in cells], pa.large_string())


def _is_null(cell: Any) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))


def _plain(cell: Any) -> Any:
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, pa.Scalar):
        return cell.as_py()
    if is_a(cell, "PIL.Image", "Image"):
        file = io.BytesIO()
        form = "PNG" if cell.mode in PNG_MODES else "TIFF"
        cell.save(file, form, exif=cell.getexif(), compress_level=0)
        return {"bytes": file.getvalue(), "path": None}
    return cell.tolist() if hasattr(cell, "tolist") else cell
