"""Reads record batches into a `Table`, with each cell as a clean CSV file would spell it."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lpcore import InputError
from lpcore_tasks.files import empty
from lpcore_tasks.options import DelimitedOptions
from lpcore_tasks.tables.arrow import features, record_batches, source_name
from lpcore_tasks.tables.cells import Store
from lpcore_tasks.tables.table import ARRAY, BYTES, TEXT_NAMES, Table, key

LONGEST_LIST = 4096  # numbers in a cell, above which they do not become columns


def typed_table(source: Any, options: DelimitedOptions, *, spread: bool = True) -> Table:
    """Reads a columnar source.

    With `spread`, a list of numbers becomes as many columns. A table of text is read without.
    """
    path, store = source_name(source), Store[tuple[str, int]]()
    noted: dict[str, dict[str, Any]] = {}
    for batch in record_batches(source):
        noted, first, seen, columns = features(batch.schema), len(store.lines) + 1, Counter[str](), {}
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            for title, cells in _spelled(name.strip(), column, options.mark, spread=spread):
                if not spread and key(title) in TEXT_NAMES and BYTES in cells:
                    place = f"{path}, row {first + cells.index(BYTES)}, column {title!r}"
                    raise InputError(f"{place}: the bytes are not UTF-8 text. Save the column as strings.")
                seen[title] += 1
                columns[title, seen[title]] = cells
        store.add(range(first, first + batch.num_rows), columns)
    if not store.columns():
        raise empty(path)
    names = [name for name, _ in store.columns()]
    classes = {
        column: list(map(str, noted[name]["names"]))
        for column, name in enumerate(names)
        if noted.get(name, {}).get("_type") == "ClassLabel" and noted[name].get("names")
    }
    stored = list(store.columns().values())
    return Table(path, names if any(names) else None, stored, store.lines, typed=True, classes=classes)


def is_list(kind: pa.DataType) -> bool:
    """Whether a type is any of Arrow's lists."""
    kind = getattr(kind, "storage_type", kind)
    return hasattr(kind, "value_type") and pa.types.is_nested(kind)


def is_number(kind: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def _spelled(name: str, column: pa.Array, mark: str, *, spread: bool) -> Iterator[tuple[str, list[str]]]:
    """The names and the cells of the columns that one becomes."""
    column = getattr(column, "storage", column)
    kind = column.type
    if (
        spread
        and is_list(kind)
        and is_number(kind.value_type)
        and (longest := _longest(column)) <= LONGEST_LIST
    ):
        items = iter(_texts(column.flatten(), mark))
        lengths = pc.list_value_length(column).to_pylist()
        rows = [[next(items) for _ in range(length or 0)] for length in lengths]
        for index in range(longest):
            yield f"{name}[{index}]", [row[index] if index < len(row) else "" for row in rows]
    else:
        yield name, _texts(column, mark)


def _longest(lists: pa.Array) -> int:
    return int(pc.max(pc.list_value_length(lists)).as_py() or 0)


def _texts(column: pa.Array, mark: str) -> list[str]:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    kind = column.type
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
        column = pc.if_else(pc.is_nan(column), None, column)
    if is_number(kind) or pa.types.is_temporal(kind):
        try:
            texts = column.cast(pa.string()).fill_null("")
        except pa.ArrowException:  # such as an interval, or a time zone that is not known here
            return [f"<{kind}>"] * len(column)
        spelled: list[str] = (texts if mark == "." else pc.replace_substring(texts, ".", mark)).to_pylist()
        return spelled
    if is_list(kind) and (is_list(kind.value_type) or is_number(kind.value_type)):
        return [ARRAY if length else "" for length in pc.list_value_length(column).to_pylist()]
    return list(map(_text, column.to_pylist()))


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bytes):  # as which older writers store text
        try:
            return cell.decode().strip()
        except UnicodeDecodeError:
            return BYTES
    if isinstance(cell, dict) and "bytes" in cell:
        return BYTES if cell["bytes"] else str(cell.get("path") or "")
    return "" if cell is None else json.dumps(cell, default=lambda _: "<object>", ensure_ascii=False)
