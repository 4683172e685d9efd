"""Images with boxes, from COCO JSON or YOLO label files.

`labels` holds each box's class, counted from 0. `extras["boxes"]` holds its left, top, width and height in
the image's own pixels, and 1 for a crowd; rows of zeros are padding. `extras["category_ids"]` holds the COCO
id of each class, where there are such ids.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from attrs import frozen

from lpcore import Array, Arrays, Dataset, InputError, ReadRequest
from lpcore_tasks.files import empty, expecting, logger, numbered_lines, read_json_object, read_text
from lpcore_tasks.images.feeding import Item, image_dataset
from lpcore_tasks.images.finding import Finder, images_below, roots_for
from lpcore_tasks.images.preprocessing import Preparer
from lpcore_tasks.options import ImageOptions, YoloOptions
from lpcore_tasks.sniffing import YAML_SUFFIXES, labels_folder

MAX_YAML_BYTES = 4 * 1024**2
ROUNDING = 0.05  # how far outside the image a labelling tool may leave a box


def _item(path: Path, rows: list[list[float]], stated: tuple[float, float] | None, extras: Arrays) -> Item:
    """An image with its boxes.

    `rows` are (class, left, top, width, height, crowd), measured on an image of the `stated` size.
    """
    table = np.array(rows, np.float64).reshape(len(rows), 6)

    def annotate(_preparer: Preparer, size: tuple[int, int]) -> tuple[Array, Arrays]:
        if stated == size[::-1] != size:
            raise InputError(
                f"The boxes of {path} are for its pixels as stored, but its EXIF tag turns it. "
                "Remove the tag, or label the upright image."
            )
        factors = np.divide(size, stated or size)
        return table[:, 0].astype(np.int64), {"boxes": table[:, 1:] * [*factors, *factors, 1], **extras}

    return Item(path, annotate)


@frozen
class CocoReader:
    options: ImageOptions

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        document, roots = read_json_object(path, self.options.encoding), roots_for(path, self.options.root)
        with expecting(path, "COCO JSON"):
            notes = document.get("annotations") or []
            listed = [category["id"] for category in document.get("categories", ())]
            ids = sorted(set(map(int, listed or [note["category_id"] for note in notes])))
            classes = {category: number for number, category in enumerate(ids)}
            rows: dict[str, list[list[float]]] = {str(image["id"]): [] for image in document["images"]}
            if len(rows) < len(document["images"]):
                raise ValueError("two images have one id")
            for note in notes:
                if str(note["image_id"]) not in rows or int(note["category_id"]) not in classes:
                    raise ValueError(f"the image or category of annotation {note.get('id')} is not listed")
                left, top, width, height = map(float, note["bbox"])
                if not math.isfinite(left + top + width + height) or min(width, height) < 0:
                    raise ValueError(f"annotation {note.get('id')} has the box {note['bbox']}")
                row = [
                    classes[int(note["category_id"])],
                    left,
                    top,
                    width,
                    height,
                    int(note.get("iscrowd") or 0),
                ]
                rows[str(note["image_id"])].append(row)
            items, extras, finder = [], {"category_ids": np.array(ids, np.int64)}, Finder()
            for image in document["images"]:
                file = finder.locate(image["file_name"], roots, str(path))
                size = (float(image.get("width") or 0), float(image.get("height") or 0))
                stated = size if min(size) > 0 else None
                items.append(_item(file, rows[str(image["id"])], stated, extras) if notes else Item(file))
        if not items:
            raise empty(path)
        return image_dataset(items, request, self.options, "coco-map" if notes else None)


@frozen
class YoloReader:
    options: YoloOptions

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        if path.suffix.lower() in YAML_SUFFIXES:
            sources = self._described(path)
        else:
            sources = [self._split_of(path) if path.is_dir() else path]
        images = [image for source in sources for image in self._images(source)]
        if not images:
            raise empty(path)
        finder = Finder()
        files = [
            finder.spelt((labels_folder(image.parent) or image.parent) / f"{image.stem}.txt")
            for image in images
        ]
        missing = {file for file in files if not file.is_file()}
        if len(missing) == len(set(files)):
            logger.warning("%s is read without labels: there is no label file such as %s.", path, files[0])
            return image_dataset(map(Item, images), request, self.options)
        if missing:
            logger.warning(
                "%s: %d images have no label file, and count as having no objects.", path, len(missing)
            )
        items = [
            _item(image, [] if file in missing else self._boxes(file), (1, 1), {})
            for image, file in zip(images, files, strict=True)
        ]
        return image_dataset(items, request, self.options, "coco-map")

    def _split_of(self, folder: Path) -> Path:
        """The split that a data set's own folder stands for, so that training and validation never mix."""
        images = folder / "images" if (folder / "images").is_dir() else folder
        splits = sorted(
            child for child in images.iterdir() if child.is_dir() and not child.name.startswith(".")
        )
        chosen = [child for child in splits if child.name.startswith(self.options.split)]
        if len(chosen) != 1 and len(splits) > 1 and images.name == "images":
            raise InputError(
                f"{images} has the folders {', '.join(child.name for child in splits)}. Give one as the data."
            )
        return chosen[0] if len(chosen) == 1 else images

    def _described(self, path: Path) -> list[Path]:
        """The folders or lists that a data set's YAML file names."""
        try:
            config: Any = yaml.safe_load(read_text(path, self.options.encoding, MAX_YAML_BYTES))
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise InputError(
                f"{path} is not plain YAML: {' '.join(str(error).split())}. Repair it."
            ) from error
        with expecting(path, "a YOLO data set's YAML file"):
            named = config[self.options.split]
            stated = (
                Path(self.options.root).expanduser()
                if self.options.root
                else path.parent / (config.get("path") or "")
            )
            sources = []
            for name in named if isinstance(named, list) else [named]:
                name = name.replace("\\", "/")
                # Roboflow writes ../valid/images for a folder beside the file.
                places = (stated / name, path.parent / name, path.parent / name.removeprefix("../"))
                sources.append(next(filter(Path.exists, map(Finder().spelt, places)), places[0]))
            return sources

    def _images(self, source: Path) -> list[Path]:
        if source.is_dir():
            return images_below(source)
        roots, finder = roots_for(source, self.options.root), Finder()
        lines = numbered_lines(read_text(source, self.options.encoding))
        return [finder.locate(line.strip(), roots, f"{source}, line {number}") for number, line in lines]

    def _boxes(self, path: Path) -> list[list[float]]:
        return [
            _yolo_box(line, f"{path}, line {n}")
            for n, line in numbered_lines(read_text(path, self.options.encoding))
        ]


def _yolo_box(line: str, place: str) -> list[float]:
    """Parses `class x y width height`, or `class x y x y ...`, which outlines the object."""
    try:
        kind, *numbers = (float(cell.replace(",", ".")) for cell in line.split())
    except ValueError:
        kind, numbers = -1.0, []
    fits = all(-ROUNDING <= number <= 1 + ROUNDING for number in numbers)
    if not (fits and kind.is_integer() and 0 <= kind < 2**31 and len(numbers) >= 4 and len(numbers) % 2 == 0):
        raise InputError(
            f"{place}: {line.strip()[:80]!r} is not a YOLO box. Write `class x y width height`, with the "
            "centre and the size as shares of the image, from 0 to 1."
        )
    if len(numbers) == 4:
        x, y, width, height = numbers
        return [kind, x - width / 2, y - height / 2, width, height, 0]
    xs, ys = numbers[::2], numbers[1::2]
    return [kind, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys), 0]
