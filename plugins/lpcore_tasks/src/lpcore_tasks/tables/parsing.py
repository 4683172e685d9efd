"""Reads delimited and JSON files into a `Table`: finds the separator, the quoting and the header."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lpcore import InputError
from lpcore_tasks.files import MAX_BYTES, empty, logger, read_json_values, read_text
from lpcore_tasks.options import DelimitedOptions
from lpcore_tasks.sniffing import ARROW_SUFFIXES, IMAGE_SUFFIXES, JSON_SUFFIXES
from lpcore_tasks.tables.numbers import MISSING, is_number, is_numeric
from lpcore_tasks.tables.table import ID_NAMES, LABEL_NAMES, TEXT_NAMES, Table, key

DELIMITERS = "\t;|,"  # the comma is last, since it also occurs inside sentences and numbers
SAMPLE_LINES = 300
MOST_TITLE_ROWS = 20
_NAME = re.compile(r"[^\s.!?]{1,40}([ .][^\s.!?]{1,40}){0,3}\??")  # a few words, and no sentence
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def first_rows(source: Any, count: int) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The names and the first rows of a table of typed cells."""
    from lpcore_tasks.tables import arrow

    return arrow.first_rows(source, count)


def read_table(path: Any, options: DelimitedOptions, expected: Collection[str] = ()) -> Table:
    """`expected` holds column names that the caller knows of, beside the usual ones."""
    if not isinstance(path, Path) or path.is_dir() or path.suffix.lower() in ARROW_SUFFIXES:
        from lpcore_tasks.tables.typed import typed_table

        return typed_table(path, options)
    if path.suffix.lower() in JSON_SUFFIXES:
        return _json_table(path, options)
    text = read_text(path, options.encoding)
    names = (*TEXT_NAMES, *LABEL_NAMES, *ID_NAMES, *expected, options.label_column or "")
    known = {key(name) for name in names if name and not name.isdecimal()}
    given = options.delimiter and {"tab": "\t", "space": " "}.get(options.delimiter, options.delimiter)
    delimiter = given or _delimiter(text, known, "," if path.suffix.lower() == ".csv" else "\t")
    rows = _rows(text, delimiter)
    if not rows:
        raise empty(path)
    return _tabulate(path, rows, delimiter, known, options.header)


def _split(text: str, delimiter: str, *, quoted: bool, strict: bool = True) -> list[Row]:
    csv.field_size_limit(MAX_BYTES - 1)  # the default refuses a long document
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    rows, line = [], 1
    for raw in reader:
        if any(cells := [cell.strip() for cell in raw]):
            rows.append(Row(line, cells))
        line = reader.line_num + 1
    return rows


def _width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def _delimiter(text: str, known: Collection[str], usual: str) -> str:
    """The separator that splits most rows alike, and best of all makes a header."""
    sample = "\n".join(text.lstrip().split("\n", SAMPLE_LINES)[:SAMPLE_LINES])

    def merit(delimiter: str, quoted: bool) -> tuple[bool, float]:
        rows = _split(sample, delimiter, quoted=quoted, strict=False)
        width, count = _width(rows)
        if width < 2 or 2 * count < len(rows):
            return False, 0
        heads = (row.cells for row in rows[:MOST_TITLE_ROWS] if len(row.cells) == width)
        return any(key(cell) in known for cell in next(heads, ())), round(count / len(rows), 1)

    # Only tab-separated files leave quote marks bare, and elsewhere a quoted cell may hide the separator.
    merits = {mark: max(merit(mark, True), merit(mark, mark != "\t")) for mark in DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    has_header, share = merits[best]
    names_one_column = key(sample.partition("\n")[0].strip('"')) in known and not has_header
    if share and not names_one_column and (usual == "," or has_header or best != "," or share > 0.9):
        return best
    # A single column, in which commas are text unless the file quotes them.
    return usual if not names_one_column or _is_one_column(sample, usual) else "\t"


def _is_one_column(sample: str, delimiter: str) -> bool:
    return all(len(row.cells) == 1 for row in _split(sample, delimiter, quoted=True, strict=False))


def _rows(text: str, delimiter: str) -> list[Row]:
    """Quote marks are CSV quoting only if the table is then no more ragged, and no row swallows another."""
    readings = []
    with suppress(csv.Error):
        readings.append(_split(text, delimiter, quoted=True))
    if not readings or (delimiter == "\t" and '"' in text):
        readings.append(_split(text, delimiter, quoted=False))
    return max(readings, key=lambda rows: (_width(rows)[1] - len(rows), len(rows)))


def _tabulate(
    path: Path, rows: list[Row], delimiter: str, known: Collection[str], header: bool | None
) -> Table:
    start = _start(rows, known, header)
    if start:
        logger.warning("%s: what stands above line %d is taken as a title.", path, rows[start].line)
    first, *rest = rows[start:]
    has_header = header if header is not None else _is_header(first, rest, known)
    if has_header and header is None and not any(key(cell) in known for cell in first.cells):
        logger.warning("%s: line %d is taken as the names of the columns.", path, first.line)
    body = rest if has_header else rows[start:]
    if not body:
        raise empty(path)
    if _TOTAL.fullmatch(body[-1].cells[0]) and all(row.cells[0] != body[-1].cells[0] for row in body[:-1]):
        raise InputError(
            f"{path}, line {body[-1].line}, is a row of totals. Remove it, or move it up if it is a sample."
        )
    width = len(first.cells) if has_header else _width(body)[0]
    for row in body:
        # Editors drop empty cells at the end of a row. Whether they were needed shows when they are read.
        if any(row.cells[width:]) or (len(row.cells) < width and not has_header):
            raise InputError(
                f"{path}, line {row.line}, has {len(row.cells)} columns where the table has {width}. "
                f"Put quote marks around a cell that holds {delimiter!r}, and close every one."
            )
        row.cells[:] = [*row.cells, *[""] * (width - len(row.cells))][:width]
    columns = list(zip(*(row.cells for row in body), strict=True))
    return Table(path, first.cells if has_header else None, columns, [row.line for row in body], delimiter)


def _start(rows: Sequence[Row], known: Collection[str], header: bool | None) -> int:
    """How many rows of title stand above the table."""
    filled = [sum(map(bool, row.cells)) for row in rows[:SAMPLE_LINES]]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    for index, row in enumerate(rows[:MOST_TITLE_ROWS] if header is not False else ()):
        names = {key(cell) for cell in row.cells if key(cell) in known}
        if len(names) >= min(2, usual) and not any(map(is_number, row.cells)):
            # One word alone among sentences may well be a sentence.
            return index if usual > 1 or index < 4 else 0
    wide = (index for index, count in enumerate(filled[:MOST_TITLE_ROWS]) if count > 1)
    return next(wide, 0) if usual > 1 else 0


def _is_header(first: Row, rest: Sequence[Row], known: Collection[str]) -> bool:
    cells = [cell for cell in first.cells if cell]
    if len(cells) > 2 and cells == [str(number) for number in range(len(cells))]:  # pandas' default names
        return True
    columns = [
        (name, [row.cells[column] for row in rest[:SAMPLE_LINES] if column < len(row.cells)])
        for column, name in enumerate(first.cells)
        if name
    ]
    novel = [(name, below) for name, below in columns if name not in below]
    if any(key(name) in known and is_numeric(below) for name, below in novel):
        return True
    if any(is_number(cell) or cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells):
        return False
    if any(key(name) in known for name, _ in novel) or all(is_numeric(below) for _, below in columns):
        return True
    # Otherwise it may as well be a first sample with a mistake in its label.
    could_be_names = all(_NAME.fullmatch(cell) and cell.lower() not in MISSING for cell in cells)
    return could_be_names and any(
        is_numeric(below) or 0 < 4 * len(set(below)) <= len(below) for _, below in novel
    )


def _json_table(path: Path, options: DelimitedOptions) -> Table:
    records = read_json_values(path, options.encoding)
    if len(records) == 1 and isinstance(records[0][1], list):  # one array; its items count as lines
        records = list(enumerate(records[0][1], 1))
    rows: list[dict[str, str]] = []
    for line, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {line}, is not a JSON object. Write one object for each sample.")
        rows.append({name: cell for field, value in record.items() for name, cell in _cells(field, value)})
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not names:
        raise empty(path)
    columns = [[row.get(name, "") for row in rows] for name in names]
    return Table(path, names, columns, [line for line, _ in records])


def _cells(name: str, value: Any) -> list[tuple[str, str]]:
    """A list of numbers becomes as many columns."""
    if isinstance(value, list) and value and all(isinstance(item, int | float) for item in value):
        return [(f"{name}[{index}]", json.dumps(item)) for index, item in enumerate(value)]
    return [(name, value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value))]
