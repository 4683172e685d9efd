"""Gives the rows of a sheet of an Excel or OpenDocument workbook, within limits."""

import json
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from lpcore import InputError
from lpcore_tasks.files import check_expansion
from lpcore_tasks.tables.layout import Row

SCRIPT = Path(__file__).with_name("sheet_process.py")
REFUSED = 3  # its exit status when it has a message for the user
MAX_MEMORY = 4 * 2**30


def sheet_rows(path: Path, sheet: str | None, mark: str = ".", most: int = 0) -> Iterator[Row]:
    """The rows that are not blank, each cell as a clean CSV file would spell it."""
    # -P, since the script's neighbours have the names of standard modules.
    command = [sys.executable, "-P", str(SCRIPT), sheet or "", str(MAX_MEMORY), str(most)]
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(path) as archive:
        check_expansion(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as book, tempfile.TemporaryFile() as printed:
        ended = subprocess.run(command, stdin=book, stdout=printed, stderr=subprocess.PIPE, check=False)
        if ended.returncode:
            raise InputError(f"{path} {_cause(ended.returncode, ended.stderr.decode(errors='replace'))}")
        printed.seek(0)
        for number, values in map(json.loads, printed):
            if any(cells := [_spelled(value, mark) for value in values]):
                yield Row(number, cells)


def first_rows(source: Any, count: int) -> tuple[list[str], list[tuple[Any, ...]]]:
    """What may be the names of the columns, and the first rows."""
    rows = [tuple(row.cells) for row in sheet_rows(source, None, most=count)]
    return list(rows[0]) if rows else [], rows


def _cause(status: int, said: str) -> str:
    last = said.strip().rpartition("\n")[2]
    if status == REFUSED:
        return str(json.loads(last))
    if "memory allocation" in said or "MemoryError" in said:
        return (
            f"is too large to read in {MAX_MEMORY // 2**30} GiB. Delete any stray cells far from the table "
            "(Ctrl+End shows the last), or save it as CSV."
        )
    return f"cannot be read as a workbook ({last or f'status {status}'}). Save it again as .xlsx or CSV."


def _spelled(value: object, mark: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", mark)
    return str(value).strip()
