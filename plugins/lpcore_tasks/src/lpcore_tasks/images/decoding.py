"""Decodes images, and keeps the results on disk under their content and preparation."""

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
from attrs import frozen
from PIL import Image, ImageOps

from lpcore import Array, InputError
from lpcore_tasks.files import logger, read_bytes
from lpcore_tasks.images.geometry import MAX_PIXELS, Size
from lpcore_tasks.images.preprocessing import Preparer

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # some of Pillow's others run outside programs
UNLABELLED_PIXEL = 255
DECODING = 2  # part of each cache key, to be raised whenever a file would decode to other pixels


@frozen(eq=False)
class Held:
    """An image that is in memory: a file's bytes, or Pillow's object."""

    name: str
    content: bytes | Image.Image

    def __str__(self) -> str:
        return self.name


Picture = Path | Held


class Decoded(NamedTuple):
    original: Size
    """The upright image's width and height."""
    pixels: Array
    real: Array | None = None


def _content(picture: Picture) -> bytes | Image.Image:
    return picture.content if isinstance(picture, Held) else read_bytes(picture)


@contextmanager
def _opened(path: Picture, content: bytes | Image.Image) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = (
                Image.open(io.BytesIO(content), formats=FORMATS) if isinstance(content, bytes) else content
            )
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
    """The image with 8 bits a channel. Pillow's own conversion would clip deeper pixels to black or white."""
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


def decode(picture: Picture, content: bytes | Image.Image, preparer: Preparer) -> Decoded:
    with _opened(picture, content) as image:
        return Decoded(image.size, **preparer.prepare(_in_eight_bits(image)))


def are_black_and_white(masks: Iterable[Picture]) -> bool:
    """Whether they hold only 0 and 255. White is then the one class, and marks no unlabelled pixels."""
    for mask in masks:
        with _opened(mask, _content(mask)) as image:
            if not np.isin(np.asarray(image), (0, 255)).all():
                return False
    return True


def decode_mask(mask: Picture, preparer: Preparer, original: Size, *, is_binary: bool) -> Array:
    """A class number for each pixel, placed as its image is."""
    with _opened(mask, _content(mask)) as image:
        if len(image.getbands()) > 1:
            raise ValueError("a mask holds class numbers in grey or a palette, not colours")
        if image.size != original:
            raise ValueError(f"the mask has the size {image.size} and its image {original}")
        classes = np.asarray(image).astype(np.int32)
        if is_binary:
            classes = classes.clip(0, 1)
        if preparer.reduces_labels:
            classes = np.where(np.isin(classes, (0, UNLABELLED_PIXEL)), UNLABELLED_PIXEL, classes - 1)
        return np.asarray(
            preparer.place(original).apply(Image.fromarray(classes), "nearest", UNLABELLED_PIXEL)
        )


class Cache:
    """Decoded images on disk. A damaged entry is decoded again, and a read-only folder is left alone."""

    def __init__(self, megabytes: int) -> None:
        self._folder = (
            Path(os.environ.get("LPCORE_CACHE") or platformdirs.user_cache_dir("lpcore")) / "images"
        )
        self._limit = self._room = megabytes * 1024**2

    def load(self, picture: Picture, preparer: Preparer) -> Decoded:
        content = _content(picture)
        if not self._limit or not isinstance(content, bytes):
            return decode(picture, content, preparer)
        digest = hashlib.sha256(
            f"{DECODING} {preparer.key} {PIL.__version__} ".encode() + content
        ).hexdigest()
        entry = self._folder / f"{digest}.npz"
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), entry.open("rb") as file:
            stored = np.load(file)
            found = Decoded(tuple(stored["original"].tolist()), stored["pixels"], stored.get("real"))
            entry.touch()
            return found
        decoded = decode(picture, content, preparer)
        self._room -= decoded.pixels.nbytes
        if self._room >= 0:
            self._store(entry, decoded)
        return decoded

    def _store(self, entry: Path, decoded: Decoded) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".npz", delete=False) as file:
                np.savez(file, **{name: part for name, part in decoded._asdict().items() if part is not None})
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
