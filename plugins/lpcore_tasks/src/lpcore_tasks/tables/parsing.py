"""Reads any kind of table, from a file or from Python, into a `Table`."""

from collections.abc import Collection
from typing import Any

from lpcore_tasks.options import DelimitedOptions
from lpcore_tasks.sniffing import JSON_SUFFIXES, SHEET_SUFFIXES, is_columnar
from lpcore_tasks.tables.delimited import delimited_table
from lpcore_tasks.tables.layout import tabulate
from lpcore_tasks.tables.records import json_table
from lpcore_tasks.tables.sheets import sheet_rows
from lpcore_tasks.tables.table import ID_NAMES, LABEL_NAMES, TEXT_NAMES, Table, key


def read_table(source: Any, options: DelimitedOptions, expected: Collection[str] = ()) -> Table:
    """Reads a `Path` or an object. `expected` holds column names that the caller knows of, beside the usual ones."""
    if is_columnar(source):
        from lpcore_tasks.tables.typed import typed_table  # which imports pyarrow

        return typed_table(source, options)
    if source.suffix.lower() in JSON_SUFFIXES:
        return json_table(source, options)
    names = (*TEXT_NAMES, *LABEL_NAMES, *ID_NAMES, *expected, options.label_column or "")
    known = {key(name) for name in names if name and not name.isdecimal()}
    if source.suffix.lower() in SHEET_SUFFIXES:
        return tabulate(source, sheet_rows(source, options.sheet, options.mark), None, known, options.header)
    return delimited_table(source, options, known)
