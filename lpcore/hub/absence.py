"""Tells a file that a repository lacks from one that was never fetched into Hugging Face's cache."""

from contextlib import suppress
from pathlib import Path

# The client's marks, and ours. They are kept apart, since a mirror may lack what the hub has.
MARKS = (".no_exist", ".lpcore_no_exist")


def _marks(cached: Path, name: str) -> list[Path]:
    """Where the absence of a file is noted, for the snapshot that holds `cached`. Empty outside the cache."""
    for snapshot in (cached.absolute(), *cached.absolute().parents):
        repository = snapshot.parent.parent
        if snapshot.parent.name == "snapshots" and repository.name.startswith("models--"):
            return [repository / folder / snapshot.name / name for folder in MARKS]
    return []


def note_absent(cached: Path, name: str) -> None:
    for mark in _marks(cached, name)[-1:]:
        with suppress(OSError):  # the cache may be read-only
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def may_be_unfetched(cached: Path, name: str) -> bool:
    """Whether a file that is not beside `cached` may yet be in its repository."""
    marks = _marks(cached, name)
    return bool(marks) and not any(map(Path.exists, marks))
