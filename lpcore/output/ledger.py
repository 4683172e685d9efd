"""The list of what lpcore wrote in an output folder. Nothing else there is ever deleted or replaced."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

from lpcore import files
from lpcore.errors import InputError

LEDGER = ".lpcore-files.json"


def tree(path: Path) -> list[Path]:
    """A path and all that lies under it, parents first. Links are not followed."""
    return [path, *(sorted(path.rglob("*")) if path.is_dir() and not path.is_symlink() else ())]


def recorded(place: Path) -> set[Path]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return {place / name for name in json.loads((place / LEDGER).read_bytes())}
    return set()


def _write(place: Path, paths: Iterable[Path]) -> None:
    files.write_json(place / LEDGER, sorted({path.relative_to(place).as_posix() for path in paths}))


def record(place: Path, paths: Iterable[Path]) -> None:
    """Notes paths before they are written, so that what a kill leaves is known to be ours."""
    _write(place, [*recorded(place), *paths])


def forget_missing(place: Path) -> None:
    """Drops the paths that no longer exist, so that a file which the user later puts under such a name is theirs."""
    if existing := [path for path in recorded(place) if path.exists()]:
        _write(place, existing)
    else:
        (place / LEDGER).unlink(missing_ok=True)


def remove(place: Path, name: str) -> None:
    """Deletes what is recorded at and under a name. A folder stays while it holds anything else."""
    ours = recorded(place)
    for path in (path for path in reversed(tree(place / name)) if path in ours):
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif not any(path.iterdir()):
            path.rmdir()


def publish(place: Path, staged: Path, name: str) -> None:
    """Moves a finished file or folder to a name, in place of what lpcore had there."""
    target, ours = place / name, recorded(place)
    paths = [target / path.relative_to(staged) for path in tree(staged)]
    if taken := [path for path in paths if path.exists() and path not in ours]:
        raise in_the_way(taken[0])
    record(place, [*paths, *(parent for parent in target.parents if not parent.exists())])
    target.parent.mkdir(parents=True, exist_ok=True)
    if staged.is_dir():
        remove(place, name)
        merge(staged, target)
    else:
        staged.replace(target)


def merge(source: Path, target: Path) -> None:
    """Moves a file or folder, and replaces nothing."""
    if not target.exists():
        source.rename(target)
    elif source.is_dir() and target.is_dir():
        for path in list(source.iterdir()):
            merge(path, target / path.name)
        source.rmdir()
    else:
        raise in_the_way(target)


def in_the_way(path: Path) -> InputError:
    return InputError(f"{path} is in the way, and lpcore did not write it. Move it, then add --resume.")
