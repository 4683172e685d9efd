"""Makes a `Table` of the rows of a delimited file or a sheet: finds the title and the header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from lpcore import InputError
from lpcore_tasks.files import empty, logger
from lpcore_tasks.sniffing import AUDIO_SUFFIXES, IMAGE_SUFFIXES
from lpcore_tasks.tables.cells import Store, blocks
from lpcore_tasks.tables.numbers import MISSING, is_number, is_numeric
from lpcore_tasks.tables.table import Table, key

SAMPLE_LINES = 300
MOST_TITLE_ROWS = 20
_NAME = re.compile(r"[^\s.!?]{1,40}([ .][^\s.!?]{1,40}){0,3}\??")  # a few words, and no sentence
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def usual_width(rows: Iterable[Row]) -> tuple[int, int, int]:
    """The commonest number of cells, how many rows have it, and how many rows there are."""
    counts = Counter(len(row.cells) for row in rows)
    width, count = max(counts.items(), key=lambda item: item[::-1], default=(0, 0))
    return width, count, counts.total()


def tabulate(
    path: Path, rows: Iterator[Row], delimiter: str | None, known: Collection[str], header: bool | None
) -> Table:
    """Makes a table of rows. `known` holds the keys of usual column names. A sheet has no delimiter."""
    head, unit = list(islice(rows, MOST_TITLE_ROWS + SAMPLE_LINES)), "line" if delimiter else "row"
    if not head:
        raise empty(path)
    start = _start(head, known, header)
    if start:
        logger.warning("%s: what stands above %s %d is taken as a title.", path, unit, head[start].line)
    first, *rest = head[start:]
    has_header = header if header is not None else _is_header(first, rest, known)
    if has_header and header is None and not any(key(cell) in known for cell in first.cells):
        logger.warning("%s: %s %d is taken as the names of the columns.", path, unit, first.line)
    body = rest if has_header else head[start:]
    if not body:
        raise empty(path)
    width, store = len(first.cells) if has_header else usual_width(body)[0], Store[int]()

    def fitted(row: Row) -> tuple[Row, int, int]:
        if len(row.cells) != width:
            # Editors drop empty cells at the end of a row. Whether they were needed shows when they are read.
            if any(row.cells[width:]) or (len(row.cells) < width and not has_header):
                raise InputError(
                    f"{path}, {unit} {row.line}, has {len(row.cells)} columns where the table has {width}. "
                    f"Put quote marks around a cell that holds {delimiter!r}, and close every one."
                )
            row = Row(row.line, [*row.cells, *[""] * (width - len(row.cells))][:width])
        return row, width, sum(map(len, row.cells))

    for block in blocks(map(fitted, chain(body, rows))):
        lines, cells = zip(*block, strict=True)
        store.add(lines, dict(enumerate(zip(*cells, strict=True))))
    columns = list(store.columns().values())
    if _TOTAL.fullmatch(last := columns[0][-1]) and columns[0].count(last) == 1:
        raise InputError(
            f"{path}, {unit} {store.lines[-1]}, is a row of totals. Remove it, or move it up if it is a sample."
        )
    return Table(
        path, first.cells if has_header else None, columns, store.lines, delimiter, typed=not delimiter
    )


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
    if any(is_number(cell) or cell.lower().endswith(IMAGE_SUFFIXES + AUDIO_SUFFIXES) for cell in cells):
        return False
    if any(key(name) in known for name, _ in novel) or all(is_numeric(below) for _, below in columns):
        return True
    # Otherwise it may as well be a first sample with a mistake in its label.
    could_be_names = all(_NAME.fullmatch(cell) and cell.lower() not in MISSING for cell in cells)
    return could_be_names and any(
        is_numeric(below) or 0 < 4 * len(set(below)) <= len(below) for _, below in novel
    )
