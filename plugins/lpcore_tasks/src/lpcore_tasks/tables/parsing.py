"""Reads any kind of table, from a file or from Python, into a `Table`."""

from collections.abc import Collection
from importlib import import_module
from typing import Any

from lpcore import InputError
from lpcore_tasks.options import DelimitedOptions
from lpcore_tasks.sniffing import JSON_SUFFIXES, SHEET_SUFFIXES, is_columnar
from lpcore_tasks.tables.delimited import delimited_table
from lpcore_tasks.tables.layout import tabulate
from lpcore_tasks.tables.records import json_table
from lpcore_tasks.tables.sheets import sheet_rows
from lpcore_tasks.tables.table import ID_NAMES, LABEL_NAMES, TEXT_NAMES, Table, key


def require_pyarrow() -> None:
    """Imports pyarrow, whose newest releases refuse NumPy 1 without saying so to installers."""
    try:
        import_module("pyarrow")
    except ImportError as error:
        raise InputError(
            f"Parquet files and tables from Python need pyarrow, which cannot be imported: {error}. "
            "Install a release of it that suits this NumPy."
        ) from error


def read_table(
    source: Any, options: DelimitedOptions, expected: Collection[str] = (), *, spread: bool = True
) -> Table:
    """Reads a `Path` or an object.

    `expected` holds column names that the caller knows of, beside the usual ones. Without `spread`, a typed list
    of numbers stays one column.
    """
    if is_columnar(source):
        require_pyarrow()
        from lpcore_tasks.tables.typed import typed_table

        return typed_table(source, options, spread=spread)
    if source.suffix.lower() in JSON_SUFFIXES:
        return json_table(source, options)
    names = (*TEXT_NAMES, *LABEL_NAMES, *ID_NAMES, *expected, options.label_column or "")
    known = {key(name) for name in names if name and not name.isdecimal()}
    if source.suffix.lower() in SHEET_SUFFIXES:
        return tabulate(source, sheet_rows(source, options.sheet, options.mark), None, known, options.header)
    return delimited_table(source, options, known)
