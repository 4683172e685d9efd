"""Decodes image files, and keeps the results on disk under their content and geometry."""

import hashlib
import io
import os
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL
import platformdirs
from attrs import evolve
from PIL import Image, ImageOps

from lpcore import Array, InputError
from lpcore_tasks.files import logger, read_bytes
from lpcore_tasks.images.geometry import MAX_PIXELS, Geometry

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # some of Pillow's others run outside programs
MODES = {1: "L", 3: "RGB", 4: "RGBA"}
UNLABELLED_PIXEL = 255
DECODING = 2  # part of each cache key, to be raised whenever a file would decode to other pixels


class Decoded(NamedTuple):
    pixels: Array
    """[height, width, channels] of uint8."""
    original: tuple[int, int]
    """The upright image's width and height."""


@contextmanager
def _opened(path: Path, content: bytes) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield ImageOps.exif_transpose(image)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
        ) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = "its format is unknown" if isinstance(error, PIL.UnidentifiedImageError) else error
        raise InputError(f"{path} is not a readable image: {cause}. Replace or remove it.") from error


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deeper pixels to black or white."""
    if image.mode[0] not in "IF":
        return image
    pixels = np.asarray(image)
    low, high, white = pixels.min(), pixels.max(), 1 if image.mode == "F" else 2**16 - 1
    eight = np.rint(pixels * 255) if image.mode == "F" else pixels >> 8
    if not (low >= 0 and high <= white) or (high > 0 and not eight.any()):
        raise InputError(
            f"its pixels run from {low:g} to {high:g}, and are read as 0 to {white}. Rescale the images, or "
            "prepare them yourself with --data FILE.py:FUNCTION."
        )
    return Image.fromarray(eight.astype(np.uint8))


def decode(path: Path, content: bytes, geometry: Geometry) -> Decoded:
    with _opened(path, content) as image:
        image = _in_eight_bits(image)
        pixels = np.asarray(geometry.apply(image.convert(MODES[geometry.channels])))
        return Decoded(np.atleast_3d(pixels), image.size)


def are_black_and_white(masks: Iterable[Path]) -> bool:
    """Whether they hold only 0 and 255. White is then the one class, and marks no unlabelled pixels."""
    for path in masks:
        with _opened(path, read_bytes(path)) as image:
            if not np.isin(np.asarray(image), (0, 255)).all():
                return False
    return True


def decode_mask(path: Path, geometry: Geometry, original: tuple[int, int], *, is_binary: bool) -> Array:
    """A class number for each pixel, placed as its image is."""
    with _opened(path, read_bytes(path)) as image:
        if len(image.getbands()) > 1:
            raise ValueError("a mask holds class numbers in grey or a palette, not colours")
        if image.size != original:
            raise ValueError(f"the mask has the size {image.size} and its image {original}")
        pixels = np.asarray(image)
        classes = Image.fromarray((pixels > 0 if is_binary else pixels).astype(np.int32))
        return np.asarray(evolve(geometry, interpolation="nearest").apply(classes, UNLABELLED_PIXEL))


class Cache:
    """Only saves time: a damaged entry is decoded again, and a read-only folder is left alone."""

    def __init__(self, megabytes: int) -> None:
        self._folder = (
            Path(os.environ.get("LPCORE_CACHE") or platformdirs.user_cache_dir("lpcore")) / "images"
        )
        self._limit = self._room = megabytes * 1024**2

    def load(self, path: Path, geometry: Geometry) -> Decoded:
        content = read_bytes(path)
        if not self._limit:
            return decode(path, content, geometry)
        digest = hashlib.sha256(f"{DECODING} {geometry} {PIL.__version__} ".encode() + content).hexdigest()
        entry = self._folder / f"{digest}.npz"
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), entry.open("rb") as file:
            stored = np.load(file)
            found = Decoded(stored["pixels"], tuple(stored["original"].tolist()))
            entry.touch()
            return found
        decoded = decode(path, content, geometry)
        self._room -= decoded.pixels.nbytes
        if self._room >= 0:
            self._store(entry, decoded)
        return decoded

    def _store(self, entry: Path, decoded: Decoded) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".npz", delete=False) as file:
                np.savez(file, pixels=decoded.pixels, original=decoded.original)
            Path(file.name).replace(entry)
        except OSError as error:
            logger.warning("Decoded images are not kept in %s: %s.", self._folder, error.strerror)
            self._room = -1

    def trim(self) -> None:
        """Removes the entries that were used longest ago, down to the limit."""
        if self._room == self._limit:
            return
        with suppress(OSError):  # another run may be trimming too
            entries = [(entry.stat(), entry) for entry in self._folder.glob("*.npz")]
            total = 0
            for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
                total += status.st_size
                if total > self._limit:
                    entry.unlink()
