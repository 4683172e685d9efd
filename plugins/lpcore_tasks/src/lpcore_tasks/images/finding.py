"""Finds image files, whatever the Unicode form of their names."""

import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lpcore import InputError
from lpcore_tasks.files import logger
from lpcore_tasks.labels import preview
from lpcore_tasks.sniffing import IMAGE_SUFFIXES

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def composed(name: str) -> str:
    """The name in Unicode's composed form.

    macOS writes é as e and an accent, and most other systems as one character.
    """
    return unicodedata.normalize("NFC", name)


def _twins(first: Path, second: Path) -> InputError:
    return InputError(
        f"{first} exists twice, with accents in different Unicode forms ({first.name!a} and "
        f"{second.name!a}), and nothing tells which is meant. Remove or rename one."
    )


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def files_below(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the other files, in a fixed order. Links are followed, since subsets are often made of them."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}. Check the path.")

    files: dict[tuple[str, ...], Path] = {}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [
            name for name in folders if not _is_hidden(name) and (here / name).resolve() not in above
        ]
        for path in (here / name for name in names if not _is_hidden(name)):
            if (first := files.setdefault(tuple(map(composed, path.parts)), path)) != path:
                raise _twins(first, path)
    paths = [path for _, path in sorted(files.items())]
    images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise InputError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}). Check the path.")
    return images, [path for path in paths if path.suffix.lower() not in IMAGE_SUFFIXES]


def tell_left_out(folder: Path, others: Sequence[Path]) -> None:
    if names := sorted(path.name for path in others):
        logger.warning(
            "%s: %d files are not images, and are left out: %s.", folder, len(names), preview(names, 3)
        )


def images_below(folder: Path) -> list[Path]:
    images, others = files_below(folder)
    tell_left_out(folder, others)
    return images


def roots_for(listing: Path, root: str | None) -> list[Path]:
    """Where a list's paths may start. COCO has `val2017/` beside `annotations/instances_val2017.json`."""
    if root:
        return [Path(root).expanduser()]
    split = listing.stem.rpartition("_")[2]
    near = [listing.parent, listing.absolute().parent.parent]
    return [*(base / sub for base in near for sub in ("", split, f"images/{split}", "images")), Path()]


class Finder:
    """Finds the files that a list names. It lists a folder only for a name with accents, and then once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def spelt(self, path: Path) -> Path:
        """The path in the form that it has on disk."""
        if str(path).isascii():
            return path
        found = Path()
        for part in path.parts:
            name, *others = ([] if part.isascii() else self._names(found).get(composed(part))) or [part]
            if others:
                raise _twins(found / name, found / others[0])
            found /= name
        return found

    def _names(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._folders:
            names = self._folders[folder] = {}
            with suppress(OSError, ValueError):
                for path in sorted(folder.iterdir()):
                    names.setdefault(composed(path.name), []).append(path.name)
        return self._folders[folder]

    def find(self, name: str, roots: Sequence[Path]) -> Path | None:
        relative = name.replace("\\", "/")  # a list written on Windows
        # Path.is_file would raise on an overlong name.
        return next(filter(os.path.isfile, (self.spelt(root / relative) for root in roots)), None)

    def locate(self, name: str, roots: Sequence[Path], place: str) -> Path:
        if found := self.find(name, roots):
            return found
        raise InputError(
            f"{place}: the image {name[:200]!r} is not in {roots[0]}. Correct the path, or give the folder that "
            "it starts from as the reader's root, as in --set images.root=FOLDER."
        )
