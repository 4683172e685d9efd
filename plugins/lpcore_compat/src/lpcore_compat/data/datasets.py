"""iLiT's data sets, as sequences of `(inputs, label)` that are read on demand."""

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import Array, InputError
from lpcore_compat import leaves, options
from lpcore_compat.data import pixels, records
from lpcore_compat.data.transforms import pipeline
from lpcore_compat.schema import checked

log = logging.getLogger("lpcore")

SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
MAX_DUMMY_VALUES = 2**28  # of one sample, or one whole batch


@frozen
class Samples:
    count: int
    read: Callable[[int], Any]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        return self.read(range(self.count)[index])

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(self.count))


def _visible(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Correct the path, or choose another --reader.")
    paths = (path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in CLUTTER)
    return sorted(paths, key=lambda path: path.name)


def class_folders(root: Path) -> list[Path]:
    """The class folders in the order of their numbers, which is that of their names as text."""
    return [path for path in _visible(root) if path.is_dir()]


def _files_below(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) not in above:  # or a link leads in a circle
        for path in _visible(folder):
            yield from _files_below(path, above | {real}) if path.is_dir() else [path]


def _spread(items: list[Any], chosen: options.Limited) -> list[Any]:
    """A seeded sample, since the first images of a folder are all of one class."""
    picks = np.random.default_rng(chosen.seed).permutation(len(items))[: chosen.limit]
    return [items[pick] for pick in np.sort(picks)]


def folder_images(root: Path, chosen: options.Images, mode: str = "RGB") -> Samples:
    """The images of class folders, with their labels. A folder without those gives images without labels."""
    classes, loose = class_folders(root), [path for path in _visible(root) if not path.is_dir()]
    files: list[tuple[Path, int | None]] = [
        (path, label) for label, folder in enumerate(classes) for path in _files_below(folder)
    ]
    files, outside = (files, loose) if files else ([(path, None) for path in loose], [])
    images = [(path, label) for path, label in files if path.suffix.lower() in SUFFIXES]
    if not images:
        raise InputError(f"{root} holds no images ({', '.join(SUFFIXES)}). Check the path.")
    if others := outside + [path for path, _ in files if path.suffix.lower() not in SUFFIXES]:
        log.warning("%s: %d files are no images of a class, such as %s.", root, len(others), others[0].name)
    images, transform = _spread(images, chosen), pipeline(chosen.transform, chosen.framework, chosen.seed)

    def read(number: int) -> tuple[Array, int | None]:
        path, label = images[number]
        return transform(np.atleast_3d(np.asarray(_image(path, mode))), number), label

    return Samples(len(images), read)


def _image(path: Path, mode: str = "RGB") -> Any:
    try:
        return pixels.opened(path.read_bytes(), path, mode)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Replace or remove it.") from error


def record_images(root: Path, chosen: options.Records, mode: str = "RGB") -> Samples:
    """The images of TFRecord files. A limit takes the first records, which ImageNet's files hold in random order."""
    files = [root] if root.is_file() else [p for p in _visible(root) if p.is_file() and p.match(chosen.files)]
    found = list(
        itertools.islice(itertools.chain.from_iterable(map(records.records_in, files)), chosen.limit)
    )
    if not found:
        raise InputError(
            f"{root} holds no records in files named {chosen.files}. Check the path and the subset."
        )
    transform = pipeline(chosen.transform, chosen.framework, chosen.seed)

    def read(number: int) -> tuple[Array, int | None]:
        content, label = records.image_and_label(found[number])
        return transform(
            np.atleast_3d(np.asarray(pixels.opened(content, found[number], mode))), number
        ), label

    return Samples(len(found), read)


def style_pairs(contents: Path, chosen: options.Styles) -> Samples:
    """Each content image with each style image, as two inputs with values from 0 to 1."""

    def images(folder: Path) -> list[Path]:
        if found := [p for p in _visible(folder) if p.name.lower().endswith(chosen.image_format.lower())]:
            return found
        raise InputError(f"{folder} holds no {chosen.image_format} files. Check the path and image_format.")

    if not chosen.style_folder or min(chosen.size) < 1 or chosen.size[0] * chosen.size[1] > pixels.MAX_PIXELS:
        raise InputError("The reader ilit-styles needs a style_folder, and a size such as 256,256.")
    pairs = _spread(list(itertools.product(images(contents), images(Path(chosen.style_folder)))), chosen)

    def read(number: int) -> tuple[tuple[Array, ...], None]:
        return tuple(np.asarray(_image(p).resize(chosen.size), np.float32) / 255 for p in pairs[number]), None

    return Samples(len(pairs), read)


def dummy_shapes(chosen: options.Dummy) -> list[list[int]]:
    shapes = checked(chosen.shape, leaves.shapes, "The reader dummy", "shape").value
    return [[1 if axis == -1 else axis for axis in shape] for shape in shapes]


def dummy_arrays(chosen: options.Dummy, usual_types: Sequence[str] = ()) -> Samples:
    """Random items, each a tuple with an array for each shape: of one sample, or with `batches` of one batch."""
    shapes, count = dummy_shapes(chosen), chosen.batches
    if count is None:
        if not all(shapes) or len({shape[0] for shape in shapes}) != 1:
            raise InputError(
                f"dummy needs shapes that all start with the number of samples, and not {shapes}."
            )
        shapes, count = [shape[1:] for shape in shapes], shapes[0][0]
    if any(not 0 < np.prod(shape, dtype=float) <= MAX_DUMMY_VALUES for shape in shapes):
        raise InputError(
            f"dummy makes 1 to {MAX_DUMMY_VALUES:,} values at a time. Check the shapes {shapes}."
        )
    types = chosen.dtype or [*usual_types, *["float32"] * len(shapes)][: len(shapes)]
    if {len(chosen.low), len(chosen.high), len(types)} - {1, len(shapes)}:
        raise InputError(f"dummy's low, high and dtype must each have one value, or {len(shapes)}.")
    kinds = list(zip(shapes, *map(itertools.cycle, (chosen.low, chosen.high, types)), strict=False))

    def read(number: int) -> tuple[Array, ...]:
        random = np.random.default_rng([chosen.seed, number])
        return tuple(_uniform(random, *kind) for kind in kinds)

    return Samples(min(count, chosen.limit or count), read)


def _uniform(random: np.random.Generator, shape: list[int], low: float, high: float, dtype: str) -> Array:
    values = low + (high - low) * random.random(shape)
    if (kind := np.dtype(dtype).kind) in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(values > (low + high) / 2 if kind == "b" else values, dtype)
