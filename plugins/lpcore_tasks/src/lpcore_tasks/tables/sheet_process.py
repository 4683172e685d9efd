"""A script that prints a sheet of the workbook on its standard input as JSON Lines: `SHEET BYTES ROWS`.

calamine holds the rectangle around a sheet's cells in memory, and ends its process if it cannot. One stray
cell far away is enough for that, so it gets a process of its own, with a limit on memory.
"""

import json
import sys
from contextlib import suppress
from itertools import islice
from typing import Any
from unicodedata import normalize

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

REFUSED = 3  # as `sheets` expects it


class RefusedError(Exception):
    """Says what is wrong with the workbook, as the rest of a sentence that starts with its path."""


def _chosen(book: Any, choice: str) -> Any:
    def folded(name: str) -> str:
        return normalize("NFC", name).casefold().strip()

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if choice:
        numbered = {str(number): name for number, name in enumerate(shown, 1)}
        if name := (numbered | {folded(name): name for name in names}).get(folded(choice)):
            return book.get_sheet_by_name(name)
        raise RefusedError(f"has no sheet {choice!r}. Its sheets are {', '.join(map(repr, names))}.")
    filled = {name: sheet for name in shown if (sheet := book.get_sheet_by_name(name)).start is not None}
    if len(filled) > 1:
        raise RefusedError(f"has data in the sheets {', '.join(map(repr, filled))}. Choose one with --sheet.")
    return next(iter(filled.values()), None)


def _print_rows(choice: str, most: int | None) -> None:
    try:
        # By content rather than by suffix, which is often wrong.
        sheet = _chosen(CalamineWorkbook.from_filelike(sys.stdin.buffer), choice)
    except PasswordError as error:
        raise RefusedError("is protected by a password. Save a copy without one.") from error
    if sheet is not None and sheet.start is not None:
        filled = (row for row in enumerate(sheet.iter_rows(), 1) if row[1].count("") < len(row[1]))
        for row in islice(filled, most):
            print(json.dumps(row, default=str))


def main(choice: str, memory: str, rows: str) -> int:
    with suppress(ImportError, ValueError, OSError):  # not every system has such a limit
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (int(memory), int(memory)))
    try:
        _print_rows(choice, int(rows) or None)
    except RefusedError as error:
        message = str(error)
    except (CalamineError, OSError) as error:
        if "Cell limit" in str(error):
            raise MemoryError from error
        message = f"cannot be read as a workbook ({error}). Save it again as .xlsx or CSV."
    else:
        return 0
    print(json.dumps(message), file=sys.stderr)
    return REFUSED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
