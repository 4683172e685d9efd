"""Recognises the Python objects that hold one sample a row, without importing their libraries."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from lpcore import TensorSpec


def is_a(value: Any, module: str, *classes: str) -> bool:
    """`isinstance` for a library that may not be installed. Whoever made the value has imported it."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name) for name in classes))


def is_image(cell: Any) -> bool:
    """Whether a cell is a PIL image, or an image as Hugging Face stores one."""
    return is_a(cell, "PIL.Image", "Image") or (isinstance(cell, Mapping) and set(cell) == {"bytes", "path"})


def is_series(value: Any) -> bool:
    """Whether a value is one column of some library's table."""
    return (
        is_a(value, "pandas", "Series", "Index")
        or is_a(value, "polars", "Series")
        or is_a(value, "pyarrow", "Array", "ChunkedArray")
        or (type(value).__name__ == "Column" and type(value).__module__.startswith("datasets."))
    )


def is_frame(value: Any) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame", "LazyFrame")


def is_samples_and_labels(source: Any) -> bool:
    """Whether a source is `(texts, labels)` or `(images, labels)`."""
    if not isinstance(source, tuple) or len(source) != 2 or not all(map(_is_list, source)):
        return False
    samples, labels = source
    return not isinstance(samples, tuple) and _is_raw(_first(samples)) and _depth(_first(labels)) == 0


def is_samples(source: Any, inputs: Sequence[TensorSpec]) -> bool:
    """Whether an object is a table or a list of samples, rather than arrays or batches for a model."""
    if (
        is_frame(source)
        or is_a(source, "pyarrow", "Table", "RecordBatch")
        or is_a(source, "datasets", "Dataset", "DatasetDict", "IterableDatasetDict")
    ):
        return True
    if is_a(source, "datasets", "IterableDataset"):
        return _is_record(_first(source), inputs)
    takes_strings = any(spec.dtype == "str" for spec in inputs)
    if isinstance(source, Mapping):
        is_arrays = takes_strings or any(spec.name in source for spec in inputs)
        columns = source.values()
        return not is_arrays and all(map(_is_list, columns)) and any(map(_is_raw, map(_first, columns)))
    if not _is_list(source):
        return False
    first = _first(source)
    if isinstance(first, Mapping) and not is_image(first):
        return _is_record(first, inputs)
    if takes_strings:  # its arrays and its lists of strings are batches
        is_row = isinstance(first, tuple) and isinstance(_first(first), str)
        return not is_a(source, "numpy", "ndarray") and (isinstance(first, str) or is_row)
    if is_a(source, "numpy", "ndarray") and source.shape[1:] > (3,):  # no text, pair, or pair with a label
        return False
    return _is_raw(first) or (_is_list(first) and any(map(_is_raw, first[:3])) and _depth(first) == 1)


def _is_list(value: Any) -> bool:
    return (
        isinstance(value, list | tuple)
        or is_series(value)
        or (is_a(value, "numpy", "ndarray") and value.ndim > 0)
    )


def _first(values: Any) -> Any:
    first: Any = next(iter(values), None)
    return first.as_py() if is_a(first, "pyarrow", "Scalar") else first


def _is_raw(cell: Any) -> bool:
    """Whether a cell is a text, a path or an image."""
    return isinstance(cell, str | os.PathLike) or is_image(cell)


def _depth(value: Any) -> int:
    """How many axes a value has. A dict of arrays has too many for a cell."""
    if isinstance(value, Mapping):
        return 0 if is_image(value) else 2 * any(map(_depth, value.values()))
    if isinstance(value, list | tuple):
        return 1 + max(map(_depth, value[:3]), default=0)
    return len(getattr(value, "shape", ()))


def _is_record(item: Any, inputs: Sequence[TensorSpec]) -> bool:
    """Whether a dict is one sample. In a batch, some value has as many axes as the model's inputs have."""
    if not isinstance(item, Mapping) or not item:
        return False
    depth = max(map(_depth, item.values()))
    return depth == 0 or (depth == 1 and any(len(spec.shape or ()) > 1 for spec in inputs))
