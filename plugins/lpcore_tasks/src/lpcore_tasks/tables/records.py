"""Reads JSON Lines, or a JSON array of objects, into a `Table`."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lpcore import InputError
from lpcore_tasks.files import empty, read_json_values
from lpcore_tasks.options import DelimitedOptions
from lpcore_tasks.tables.cells import Store, blocks
from lpcore_tasks.tables.table import Table


def json_table(path: Path, options: DelimitedOptions) -> Table:
    store = Store[str]()
    for block in blocks(_rows(path, options)):
        lines, rows = zip(*block, strict=True)
        names = dict.fromkeys(chain.from_iterable(rows))
        store.add(lines, {name: [row.get(name, "") for row in rows] for name in names})
    if not (columns := store.columns()):
        raise empty(path)
    return Table(path, list(columns), list(columns.values()), store.lines)


def _rows(path: Path, options: DelimitedOptions) -> Iterator[tuple[tuple[int, dict[str, str]], int, int]]:
    values = read_json_values(path, options.encoding)
    head = list(islice(values, 2))
    is_array = len(head) == 1 and isinstance(head[0][1], list)  # whose items count as lines
    for line, record in enumerate(head[0][1], 1) if is_array else chain(head, values):
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {line}, is not a JSON object. Write one object for each sample.")
        row = {name: cell for field, value in record.items() for name, cell in _cells(field, value)}
        yield (line, row), len(row), sum(map(len, row.values()))


def _cells(name: str, value: Any) -> list[tuple[str, str]]:
    """The columns and cells of one field. A list of numbers becomes as many columns."""
    if isinstance(value, list) and value and all(isinstance(item, int | float) for item in value):
        return [(f"{name}[{index}]", json.dumps(item)) for index, item in enumerate(value)]
    return [(name, value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value))]
