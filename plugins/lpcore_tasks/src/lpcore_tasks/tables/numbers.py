"""Reads cells as numbers, with either decimal mark."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from lpcore import Array, InputError
from lpcore_tasks.tables.cells import BLOCK_ROWS
from lpcore_tasks.tables.table import Table

Place = tuple[int, int]  # a row, and a position among the columns that are read
TRUTH = {"true": 1.0, "false": 0.0}
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?")
_TYPOGRAPHY = str.maketrans({"−": "-", "\u2019": " ", "'": " "})
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other} ]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def _parse(cell: str, mark: str) -> float:
    """A cell's number when `mark` is the decimal mark, or NaN if it is none."""
    cell = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY)
    if not _FORMS[mark].fullmatch(cell):
        return TRUTH.get(cell.lower(), np.nan)
    return float(cell.replace(" ", "").replace("," if mark == "." else ".", "").replace(",", "."))


def is_number(cell: str) -> bool:
    return any(not np.isnan(_parse(cell, mark)) for mark in _FORMS)


def is_numeric(cells: Sequence[str]) -> bool:
    """Whether most cells are numbers, so that any other is a mistake."""
    sample = [cell for cell in cells[:200] if cell.lower() not in MISSING]
    return 2 * sum(map(is_number, sample)) > len(sample)


def numbers(table: Table, columns: Sequence[int], decimal: str | None) -> Array:
    """The columns' numbers, as [rows, columns] of float64."""
    return np.concatenate(list(number_blocks(table, columns, decimal, None, BLOCK_ROWS)))


def number_blocks(
    table: Table, columns: Sequence[int], decimal: str | None, missing: float | None, size: int
) -> Iterator[Array]:
    """The columns' numbers, `size` rows of float64 at a time.

    One decimal mark holds for all, so all are checked first.
    """
    fill = {} if missing is None else dict.fromkeys(MISSING, missing)

    def reading(mark: str) -> Iterator[Array]:
        cells = [iter(table.columns[column]) for column in columns]
        for _ in range(0, len(table.lines), size):
            yield np.array([_values(list(islice(column, size)), mark, fill) for column in cells]).T

    return reading(_decimal_mark(table, columns, decimal, reading))


def _values(cells: list[str], mark: str, fill: Mapping[str, float]) -> Array:
    if mark == ".":
        with suppress(ValueError):
            if np.isfinite(plain := np.array(cells, np.float64)).all():
                return plain
    parsed = {cell: fill.get(cell.lower(), _parse(cell, mark)) for cell in set(cells)}
    return np.array([parsed[cell] for cell in cells], np.float64)


def _decimal_mark(
    table: Table, columns: Sequence[int], decimal: str | None, reading: Callable[[str], Iterator[Array]]
) -> str:
    """The mark with which every cell is a number. Raises if there is none, or if two give different numbers."""

    def cell(place: Place) -> str:
        return table.columns[columns[place[1]]][place[0]]

    def quoted(place: Place) -> str:
        return f"{table.place(place[0], columns[place[1]])}: {cell(place)[:60]!r}"

    def faults(mark: str) -> tuple[int, Place]:
        return _found(~np.isfinite(block) for block in reading(mark))

    mark = "," if decimal == "comma" else "."
    count, place = faults(mark)
    # Typed numbers are spelled with a point, which a comma in some text cell must not turn into thousands.
    if count and decimal is None and not table.typed and (other := faults(","))[0] < count:
        (count, place), mark = other, ","
    if count:
        cure = "Correct it"
        if cell(place).lower() in MISSING:
            cure = "Fill it in, or give such cells a value: --set table.missing=0"
        elif table.typed and decimal is None and is_number(cell(place)):
            cure = "Correct it, or read text with a decimal comma: --set table.decimal=comma"
        raise InputError(f"{quoted(place)} is not a number. {cure}.")
    if decimal is not None or mark == ",":
        return mark
    # Semicolons are the sign of a locale in which 1.234 may be a thousand and more.
    in_doubt = table.delimiter == ";" or any(
        "," in cell for column in columns for cell in table.columns[column]
    )
    if in_doubt and all(np.isfinite(block).all() for block in reading(",")):
        count, place = _found(map(np.not_equal, reading("."), reading(",")))
        if count:
            raise InputError(
                f"{quoted(place)} may have a decimal mark or a thousands mark. "
                "Say which is the decimal one: --set table.decimal=point or comma."
            )
    return mark


def _found(blocks: Iterable[Array]) -> tuple[int, Place]:
    """How many cells are true, and where the first is."""
    count, start, place = 0, 0, (0, 0)
    for block in blocks:
        if not count and block.any():
            row, column = np.argwhere(block)[0]
            place = start + int(row), int(column)
        count, start = count + int(np.count_nonzero(block)), start + len(block)
    return count, place
