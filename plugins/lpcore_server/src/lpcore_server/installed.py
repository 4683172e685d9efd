"""Questions for the installed plugins, which no listing can answer."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import lpcore

registry = functools.cache(lpcore.Registry)


def _loaders(path: Path) -> list[lpcore.AdaptorDescriptor]:
    with contextlib.suppress(lpcore.InputError):  # a name that two plugins have, which the Plugins page shows
        return registry().accepting("adaptor", path)
    return []


def backend_of(path: Path) -> str | None:
    """The default backend for a model."""
    return next((adaptor.name for adaptor in _loaders(path)), None)


def backends_for(path: Path) -> list[lpcore.AdaptorDescriptor]:
    """Those that take a model, as it is or once it is converted."""
    loaders = _loaders(path)
    later = [
        each for loader in loaders for suffix in loader.exports for each in _loaders(Path(f"model.{suffix}"))
    ]
    families = {loader.family for loader in loaders} - {None}
    adaptors = registry().descriptors("adaptor")
    return [each for each in adaptors if each in loaders or each in later or each.family in families]


def companions(model: Path) -> dict[str, Path]:
    """The small files that belong to a model, by the names that they have in an output folder."""
    packagers: list[lpcore.Packager] = [each.create() for each in registry().descriptors("packager")]
    main = model / "model" if model.is_dir() else model
    return {name: path for packager in packagers for name, path in packager.companions(main, {}).items()}


def option_classes() -> Iterator[tuple[str, type]]:
    """Each class of options, with the name of its owner."""
    for part in registry().descriptors():
        owners = {part.name: part.options, **getattr(part, "spaces", {})}
        yield from ((owner, options) for owner, options in owners.items() if options)


def config_format_of(path: Path) -> str | None:
    """The name of a config file's format. None for lpcore's own."""
    return next((part.name for part in registry().accepting("config format", path)), None)


def packages_that_read() -> set[str]:
    """The packages, beside lpcore, that provide a reader or a config format."""
    reading = (
        p for p in registry().plugins if {"reader", "config format"} & {kind for kind, _ in p.provides}
    )
    return {str(plugin.module).partition(".")[0] for plugin in reading} - {"lpcore"}
