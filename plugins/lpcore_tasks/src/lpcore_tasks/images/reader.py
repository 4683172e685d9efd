"""Images for classification and segmentation: class folders, a flat folder or a list."""

import re
from pathlib import Path

import numpy as np
from attrs import frozen

from lpcore import Array, Dataset, InputError, ReadRequest
from lpcore_tasks import hub, specs
from lpcore_tasks.files import empty, logger, numbered_lines, read_text
from lpcore_tasks.images.decoding import are_black_and_white, decode_mask
from lpcore_tasks.images.feeding import Annotate, Item, image_batches
from lpcore_tasks.images.finding import images_below, locate, roots_for
from lpcore_tasks.images.preprocessing import PRESETS
from lpcore_tasks.labels import class_numbers, config_names, fold, given_names, preview
from lpcore_tasks.options import ImageListOptions
from lpcore_tasks.sniffing import IMAGE_SUFFIX, IMAGE_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES
from lpcore_tasks.tables.features import single_score_metric
from lpcore_tasks.tables.labels import label_column, read_labels, sole_candidate
from lpcore_tasks.tables.parsing import read_table
from lpcore_tasks.tables.table import Table

_LISTED = re.compile(rf"""["']?(.+?{IMAGE_SUFFIX})["']?(?:[\s,;|]+["']?(.*?)["']?)?""")
_PATH_NAMES = ("image", "path", "file", "filename", "filepath", "imagepath", "mask")


@frozen
class ImageReader:
    options: ImageListOptions

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        items, metric = self._folder(path, request) if path.is_dir() else self._list(path, request)
        return Dataset(image_batches(items, request, self.options), metric)

    def _model_names(self, request: ReadRequest) -> list[str]:
        source = self.options.preprocess
        comes_with_files = (
            source and source.lower() not in PRESETS and ("/" in source or Path(source).exists())
        )
        return config_names(hub.model_config(request.model_path, source if comes_with_files else None))

    def _folder(self, folder: Path, request: ReadRequest) -> tuple[list[Item], str | None]:
        images = images_below(folder)
        places = [image.relative_to(folder).parts for image in images]
        classes = sorted({place[0] for place in places if len(place) > 1})
        wanted = classes and request.needs_labels and not self.options.unlabelled
        if not (numbers := self._class_numbers(folder, classes, request) if wanted else None):
            return list(map(Item, images)), None
        if loose := [place[0] for place in places if len(place) == 1]:
            raise InputError(
                f"{folder} has class folders, and images that are in none of them ({preview(loose, 3)}). "
                "Move those, or read it without labels: --label-column none."
            )
        labels = np.array([numbers[place[0]] for place in places], np.int64)
        return _classified(images, labels, request)

    def _class_numbers(self, folder: Path, classes: list[str], request: ReadRequest) -> dict[str, int] | None:
        given = given_names(self.options)
        if not given and len(classes) > 1 and all(name.isdecimal() and len(name) < 10 for name in classes):
            return {name: int(name) for name in classes}
        by_name = class_numbers(given or self._model_names(request))
        strangers = [name for name in classes if fold(name) not in by_name]
        if not strangers:
            return {name: by_name[fold(name)] for name in classes}
        if given:
            raise InputError(
                f"{folder}: the folders {preview(strangers)} are not among --label-names. Add them."
            )
        if len(classes) == 1:
            return None
        advice = "Give the classes in the model's order with --label-names"
        if len(classes) != (specs.class_count(request) or len(classes)):
            logger.warning(
                "%s is read without labels: its %d folders are not the model's classes. %s.",
                folder,
                len(classes),
                advice,
            )
            return None
        logger.warning(
            "%s: the class folders are numbered in sorted order (%s). %s, if it differs.",
            folder,
            preview(classes),
            advice,
        )
        return {name: number for number, name in enumerate(classes)}

    def _list(self, path: Path, request: ReadRequest) -> tuple[list[Item], str | None]:
        is_table = path.suffix.lower() in TABLE_SUFFIXES + JSON_SUFFIXES or self.options.delimiter
        table = (
            read_table(path, self.options, _PATH_NAMES) if is_table else _lines(path, self.options.encoding)
        )
        files = [
            column
            for column, cells in enumerate(table.columns)
            if any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells[:20])
        ]
        if not files:
            raise InputError(f"No column of {path} names image files. Write `path label` on each line.")
        roots = roots_for(path, self.options.root)

        def paths(column: int) -> list[Path]:
            return [
                locate(name, roots, table.place(row, column))
                for row, name in enumerate(table.columns[column])
            ]

        column = label_column(
            table, self.options, [], lambda: files[1] if files[1:] else sole_candidate(table, files)
        )
        images = paths(pictured := next((other for other in files if other != column), files[0]))
        table.tell({"images": [pictured]}, column)
        if column is None or not request.needs_labels:
            return list(map(Item, images)), None
        if column in files:
            masks = paths(column)
            is_binary = are_black_and_white(masks)
            return [
                Item(image, _masked(mask, is_binary)) for image, mask in zip(images, masks, strict=True)
            ], "mean-iou"
        labels = read_labels(
            table, column, self.options, self._model_names(request), specs.class_count(request)
        )
        return _classified(images, labels, request)


def _classified(images: list[Path], labels: Array, request: ReadRequest) -> tuple[list[Item], str | None]:
    return list(map(Item, images, map(_labelled, labels))), single_score_metric(labels, request, "rmse")


def _labelled(label: np.generic) -> Annotate:
    return lambda _geometry, _size: (np.asarray(label), {})


def _masked(mask: Path, is_binary: bool) -> Annotate:
    return lambda geometry, size: (decode_mask(mask, geometry, size, is_binary=is_binary), {})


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
