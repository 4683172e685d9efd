"""Reads a list or a table of images: their paths, or the images themselves."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from attrs import Factory, frozen
from PIL import Image

from lpcore import InputError
from lpcore_tasks.files import empty, logger, numbered_lines, read_text
from lpcore_tasks.images.decoding import Held, Picture
from lpcore_tasks.images.finding import Finder, roots_for
from lpcore_tasks.options import ImageListOptions
from lpcore_tasks.sniffing import (
    ARROW_SUFFIXES,
    HEAD_ROWS,
    IMAGE_SUFFIX,
    IMAGE_SUFFIXES,
    JSON_SUFFIXES,
    SHEET_SUFFIXES,
    TABLE_SUFFIXES,
)
from lpcore_tasks.tables.objects import is_a
from lpcore_tasks.tables.parsing import read_table
from lpcore_tasks.tables.table import BYTES, Table

TABLES = TABLE_SUFFIXES + JSON_SUFFIXES + ARROW_SUFFIXES + SHEET_SUFFIXES
ROWS_IN_MEMORY = 32
_LISTED = re.compile(rf"""["']?(.+?{IMAGE_SUFFIX})["']?(?:[\s,;|]+["']?(.*?)["']?)?""")
_PATH_NAMES = ("image", "path", "file", "filename", "filepath", "imagepath", "mask")


@frozen
class Listing:
    source: Any
    table: Table
    roots: Sequence[Path]
    """Where its paths may start."""
    objects: dict[str, Image.Image] = Factory(dict)
    """Pillow's images, by the cells that stand for them."""

    def image_columns(self) -> list[int]:
        """The columns that hold images, or else those that name image files."""
        return self._columns(lambda cell: cell == BYTES or cell in self.objects) or self.path_columns()

    def path_columns(self) -> list[int]:
        return self._columns(lambda cell: cell.lower().endswith(IMAGE_SUFFIXES))

    def _columns(self, test: Callable[[str], bool]) -> list[int]:
        return [
            column for column, cells in enumerate(self.table.columns) if any(map(test, cells[:HEAD_ROWS]))
        ]

    def pictures(self, column: int) -> Iterable[Picture]:
        """A column's images. Files are all looked for at once, and bytes are streamed."""
        finder, cells = Finder(), self.table.columns[column]

        def picture(row: int, cell: str, stored: Any = None) -> Picture:
            place, content = (
                self.table.place(row, column),
                stored["bytes"] if isinstance(stored, dict) else stored,
            )
            if not cell:
                raise InputError(f"{place}: the image is missing. Add it, or remove the row.")
            if isinstance(held := self.objects.get(cell, content), bytes | Image.Image):
                return Held(place, held)
            return finder.locate(cell, self.roots, place)

        if self.table.typed and BYTES in cells:
            return map(picture, range(len(cells)), cells, self._stored(column))
        return [picture(row, cell) for row, cell in enumerate(cells)]

    def _stored(self, column: int) -> Iterator[Any]:
        from lpcore_tasks.tables.arrow import record_batches

        names = list(self.table.names or [""] * len(self.table.columns))
        for batch in record_batches(self.source, ROWS_IN_MEMORY):
            namesakes = [
                index for index, name in enumerate(batch.schema.names) if name.strip() == names[column]
            ]
            if namesakes:
                yield from batch.column(namesakes[names[:column].count(names[column])]).to_pylist()
            else:
                yield from [None] * batch.num_rows


def read_listing(source: Any, options: ImageListOptions) -> Listing:
    if isinstance(source, Path):
        is_table = source.is_dir() or source.suffix.lower() in TABLES or options.delimiter
        table = read_table(source, options, _PATH_NAMES) if is_table else _lines(source, options.encoding)
        return Listing(source, table, roots_for(source, options.root))
    objects: dict[str, Image.Image] = {}
    source = _set_aside(source, objects)
    return Listing(source, read_table(source, options), [Path(options.root or "").expanduser()], objects)


def _set_aside(value: Any, objects: dict[str, Image.Image]) -> Any:
    """The value with a word in the place of each of Pillow's images, so that no table has to copy them."""
    if isinstance(value, Image.Image):
        objects[word := f"<image {len(objects) + 1}>"] = value
        return word
    if isinstance(value, dict):
        return {name: _set_aside(part, objects) for name, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [_set_aside(part, objects) for part in value]
        return getattr(value, "_make", list if isinstance(value, list) else tuple)(parts)
    if is_a(value, "pandas", "DataFrame"):
        return value.apply(_set_aside, args=(objects,))
    if is_a(value, "pandas", "Series") and value.dtype == object:
        return value.map(lambda cell: _set_aside(cell, objects))
    return value


def _lines(path: Path, encoding: str | None) -> Table:
    """`path label` lines, in which the image's suffix ends the path, so that both may hold spaces."""
    rows, numbers = [], []
    for number, line in numbered_lines(read_text(path, encoding)):
        if line.lstrip().startswith("# "):
            continue
        if match := _LISTED.fullmatch(line.strip()):
            rows.append((match[1], match[2] or ""))
            numbers.append(number)
        elif rows:
            raise InputError(f"{path}, line {number}, names no image file. Write `path label` on each line.")
        else:
            logger.warning("%s: line %d names no image file, and is taken as a title.", path, number)
    if not rows:
        raise empty(path)
    columns = list(zip(*rows, strict=True))
    if any(columns[1]):
        return Table(path, ["path", "label"], columns, numbers)
    return Table(path, ["path"], columns[:1], numbers)
