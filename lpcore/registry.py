"""Finds plugins, and what they provide."""

import contextlib
from collections.abc import Container, Iterable, Iterator
from importlib import metadata
from typing import Any

import pluggy
from attrs import fields_dict, frozen

from lpcore import descriptors, hookspecs
from lpcore.contracts import Outcome
from lpcore.descriptors import Descriptor, SourceDescriptor, SpaceDescriptor
from lpcore.errors import InputError, describe, unknown

KINDS: dict[str, tuple[str, type[Descriptor]]] = {
    "space": ("lpcore_spaces", SpaceDescriptor),
    "adaptor": ("lpcore_adaptors", descriptors.AdaptorDescriptor),
    "strategy": ("lpcore_strategies", Descriptor),
    "metric": ("lpcore_metrics", Descriptor),
    "objective": ("lpcore_objectives", Descriptor),
    "reader": ("lpcore_readers", SourceDescriptor),
    "config format": ("lpcore_config_formats", SourceDescriptor),
    "converter": ("lpcore_converters", Descriptor),
    "locator": ("lpcore_locators", SourceDescriptor),
    "packager": ("lpcore_packagers", Descriptor),
    "timer": ("lpcore_timers", descriptors.TimerDescriptor),
    "check": ("lpcore_checks", Descriptor),
    "pool": ("lpcore_pools", SourceDescriptor),
    "report": ("lpcore_reports", Descriptor),
    "command": ("lpcore_commands", descriptors.CommandDescriptor),
}


@frozen
class Plugin:
    name: str
    version: str | None
    provides: tuple[tuple[str, Descriptor], ...] = ()
    """Each part with its kind."""
    error: str | None = None
    """Why it failed to load."""
    module: str | None = None
    """The one that holds its hooks, if it is installed."""


def _announcements(plugin: object) -> Iterator[tuple[str, Descriptor]]:
    # A manager for each plugin, so that a broken one leaves nothing half-registered.
    manager = pluggy.PluginManager("lpcore")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    manager.check_pending()
    for kind, (hook, expected) in KINDS.items():
        for announced in getattr(manager.hook, hook)():
            for descriptor in [announced] if isinstance(announced, Descriptor) else announced:
                if not isinstance(descriptor, expected):
                    raise TypeError(f"{hook} returned {descriptor!r}, not a lpcore.{expected.__name__}")
                if kind == "space" and descriptor.name in fields_dict(Outcome):
                    raise ValueError(f"the space's name {descriptor.name!r} is a key of result.json")
                yield kind, descriptor


def _installed(entry: metadata.EntryPoint) -> Plugin:
    name, version = (entry.dist.name, entry.dist.version) if entry.dist else (entry.name, None)
    try:
        return Plugin(name, version, tuple(_announcements(entry.load())), module=entry.module)
    except (Exception, SystemExit) as error:
        return Plugin(name, version, error=describe(error))


def _passed_in(plugin: object) -> Plugin:
    name = getattr(plugin, "__name__", type(plugin).__name__)
    try:
        provides = tuple(_announcements(plugin))
    except Exception as error:
        raise InputError(f"The plugin {name} is broken: {describe(error)}") from error
    if not provides:
        raise InputError(f"The plugin {name} provides nothing. Mark its hooks with @lpcore.hookimpl.")
    return Plugin(name, None, provides)


class Registry:
    """The installed plugins, lpcore's own first, and then any plugin objects of the caller.

    A part's `kind` is its hook's noun in the singular: "space", "adaptor", "config format" and so on.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        passed_in = [_passed_in(plugin) for plugin in plugins]
        self.has_objects = bool(passed_in)
        entries = sorted(metadata.entry_points(group="lpcore"), key=lambda e: (e.name != "lpcore", e.name))
        self.plugins = [*map(_installed, entries), *passed_in]

    def descriptors(self, kind: str | None = None) -> list[Any]:
        """Those of one kind, or all."""
        return [d for plugin in self.plugins for k, d in plugin.provides if kind in (None, k)]

    @property
    def spaces(self) -> dict[str, SpaceDescriptor]:
        return {space.name: space for space in self.descriptors("space")}

    def clash(self, kind: str, name: str) -> str | None:
        """The message for a name that several plugins provide."""
        providers = [p.name for p in self.plugins for k, d in p.provides if (k, d.name) == (kind, name)]
        if len(providers) < 2:
            return None
        return f"The {kind} {name!r} is provided by both {' and '.join(providers)}. Remove or rename one."

    def find(self, kind: str, name: str) -> Any:
        """The descriptor with this name. Raises `InputError` unless there is exactly one."""
        if clash := self.clash(kind, name):
            raise InputError(clash)
        by_name = {descriptor.name: descriptor for descriptor in self.descriptors(kind)}
        if name not in by_name:
            raise InputError(f"{unknown(kind.replace('adaptor', 'backend'), name, by_name)}{self.advice()}")
        return by_name[name]

    def accepting(self, kind: str, source: object) -> list[Any]:
        """The descriptors of a kind that recognise a source. Of backends, the format's own comes first."""
        found = [self.find(kind, d.name) for d in self.descriptors(kind) if _accepts(d, source)]
        return sorted(found, key=lambda descriptor: not getattr(descriptor, "native", False))

    def versions(self, adaptors: Container[str]) -> dict[str, str]:
        """The versions of the plugins, and of the libraries that some adaptors run on."""
        found = {plugin.name: plugin.version for plugin in self.plugins if plugin.version}
        needs = (adaptor.needs for adaptor in self.descriptors("adaptor") if adaptor.name in adaptors)
        for name in sorted({"numpy"}.union(*needs)):
            with contextlib.suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
        return found

    def advice(self) -> str:
        """Says where to look when something is not provided."""
        broken = "".join(f" The plugin {p.name} failed to load: {p.error}." for p in self.plugins if p.error)
        return f"{broken} `lpcore plugins` lists what is installed."


def _accepts(descriptor: SourceDescriptor, source: object) -> bool:
    try:
        return descriptor.accepts(source)
    except Exception:  # one that fails to answer harms no other
        return False
