"""Questions for the installed plugins, which no listing can answer."""

import contextlib
import functools
from pathlib import Path

import lpcore

registry = functools.cache(lpcore.Registry)


def _taker(kind: str, path: Path) -> str | None:
    with contextlib.suppress(
        lpcore.InputError
    ):  # a name that two plugins have, which the page of plugins shows
        return next((part.name for part in registry().accepting(kind, path)), None)
    return None


def backend_of(path: Path) -> str | None:
    """The default backend for a model."""
    return _taker("adaptor", path)


def config_format_of(path: Path) -> str | None:
    """The name of a config file's format. None for lpcore's own."""
    return next((part.name for part in registry().accepting("config format", path)), None)


def packages_that_read() -> set[str]:
    """The packages, beside lpcore, that provide a reader or a config format."""
    reading = (
        p for p in registry().plugins if {"reader", "config format"} & {kind for kind, _ in p.provides}
    )
    return {str(plugin.module).partition(".")[0] for plugin in reading} - {"lpcore"}
