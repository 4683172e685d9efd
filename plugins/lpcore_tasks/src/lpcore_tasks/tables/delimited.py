"""Streams the rows of a delimited file: finds the separator and the quoting."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path

from lpcore_tasks.files import MAX_BYTES, read_lines
from lpcore_tasks.options import DelimitedOptions
from lpcore_tasks.tables.layout import MOST_TITLE_ROWS, SAMPLE_LINES, Row, tabulate, usual_width
from lpcore_tasks.tables.table import Table, key

DELIMITERS = "\t;|,"  # the comma is last, since it also occurs inside sentences and numbers


def delimited_table(path: Path, options: DelimitedOptions, known: Collection[str]) -> Table:
    lines = partial(read_lines, path, options.encoding)
    given = options.delimiter and {"tab": "\t", "space": " "}.get(options.delimiter, options.delimiter)
    delimiter = given or _delimiter(lines(), known, "," if path.suffix.lower() == ".csv" else "\t")
    rows = _split(lines(), delimiter, quoted=_is_quoted(lines, delimiter))
    return tabulate(path, rows, delimiter, known, options.header)


def _split(lines: Iterable[str], delimiter: str, *, quoted: bool, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES - 1)  # the default refuses a long document
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = 1
    for raw in reader:
        if any(cells := list(map(str.strip, raw))):
            yield Row(line, cells)
        line = reader.line_num + 1


def _delimiter(lines: Iterable[str], known: Collection[str], usual: str) -> str:
    """The separator that splits most rows alike, and best of all makes a header."""
    first, *rest = list(islice(dropwhile(str.isspace, lines), SAMPLE_LINES)) or [""]
    sample = [first.lstrip(), *rest]

    def merit(delimiter: str, quoted: bool) -> tuple[bool, float]:
        rows = list(_split(sample, delimiter, quoted=quoted, strict=False))
        width, count, _ = usual_width(rows)
        if width < 2 or 2 * count < len(rows):
            return False, 0
        heads = (row.cells for row in rows[:MOST_TITLE_ROWS] if len(row.cells) == width)
        return any(key(cell) in known for cell in next(heads, ())), round(count / len(rows), 1)

    # Only tab-separated files leave quote marks bare, and elsewhere a quoted cell may hide the separator.
    merits = {mark: max(merit(mark, True), merit(mark, mark != "\t")) for mark in DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    has_header, share = merits[best]
    names_one_column = key(first.strip().strip('"')) in known and not has_header
    if share and not names_one_column and (usual == "," or has_header or best != "," or share > 0.9):
        return best
    # A single column, in which commas are text unless the file quotes them.
    return usual if not names_one_column or _is_one_column(sample, usual) else "\t"


def _is_one_column(sample: Iterable[str], delimiter: str) -> bool:
    return all(len(row.cells) == 1 for row in _split(sample, delimiter, quoted=True, strict=False))


def _is_quoted(lines: Callable[[], Iterable[str]], delimiter: str) -> bool:
    """Whether quote marks are CSV quoting: only if the table is then no more ragged, and no row swallows another."""

    def merit(quoted: bool) -> tuple[int, int]:
        _, alike, count = usual_width(_split(lines(), delimiter, quoted=quoted))
        return alike - count, count

    if not any('"' in line for line in lines()):
        return False
    try:
        with_quoting = merit(True)
    except csv.Error:
        return False
    return delimiter != "\t" or with_quoting >= merit(False)
