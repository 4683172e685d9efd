"""Paths as an output folder stores them: free of the user's home, and still right once the project is moved."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lpcore.config import options
from lpcore.output.folder import REPLACEMENT
from lpcore.registry import Registry


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def stored_path(given: str | Path, place: Path) -> str:
    """A path as it is stored: relative to the output folder if they share a project.

    Otherwise it is from `~`, or absolute outside the home.
    """
    path, home = _absolute(given), _absolute(Path.home())
    place = Path(*(part for part in _absolute(place).parts if part != REPLACEMENT))
    shared = next((parent for parent in (place, *place.parents) if path.is_relative_to(parent)), None)
    is_here = not Path(given).is_absolute() or path.is_relative_to(Path.cwd())
    is_near = is_here or shared in (place, place.parent)
    if shared and is_near and not home.is_relative_to(shared):
        return Path(os.path.relpath(path, place)).as_posix()
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) and home.name else str(path)


def found_path(stored: str, place: Path) -> str:
    # Unlike Path's, this expanduser leaves alone a `~name` that is nobody's home.
    return str(_absolute(place / os.path.expanduser(stored)))  # noqa: PTH111


def stored_options(chosen: options.Options, place: Path, registry: Registry) -> dict[str, dict[str, Any]]:
    stored = options.nested(chosen)
    for owner, values in stored.items():
        for name, value in values.items():
            is_file = isinstance(value, str | Path) and Path(value).is_absolute()
            if is_file and options.has_trait(owner, name, "path", registry):
                values[name] = stored_path(value, place)
    return stored


def found_options(stored: Mapping[str, Any], place: Path, registry: Registry) -> dict[str, dict[str, Any]]:
    chosen = options.nested(stored)
    for owner, values in chosen.items():
        for name, value in values.items():
            if isinstance(value, str) and value.startswith(("../", "~/")):
                is_file = options.has_trait(owner, name, "path", registry)
                values[name] = found_path(value, place) if is_file else value
    options.anchor(chosen, place, registry)
    return chosen
