"""Small guarantees about files."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is whole, so a kill leaves no half file.

    A small one that is `durable` also survives a loss of power. Others must be able to tell that they are damaged.
    """
    partial = path.with_name(f"partial-{path.name}")
    try:
        yield partial
        if durable and partial.stat().st_size < 2**20:  # results and recipes; bulky caches can be made again
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def link(source: str | Path, target: str | Path) -> None:
    """Gives a file a second name, or else a copy. It is for files that are replaced and never changed."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # a file system without links
        shutil.copyfile(source, target)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def files_under(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]


def total_size(paths: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files_under(paths))


def digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in files_under(paths):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: total)
    return total.hexdigest()
