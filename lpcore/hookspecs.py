"""The hooks. They announce, and do nothing else."""

from collections.abc import Iterable

import pluggy

from lpcore import descriptors
from lpcore.descriptors import Descriptor, SourceDescriptor

hookspec = pluggy.HookspecMarker("lpcore")
hookimpl = pluggy.HookimplMarker("lpcore")


@hookspec
def lpcore_spaces() -> Iterable[descriptors.SpaceDescriptor]:
    """What can be searched. Each gets a command."""


@hookspec
def lpcore_adaptors() -> Iterable[descriptors.AdaptorDescriptor]:
    """Backends. Each factory makes an `Adaptor`."""


@hookspec
def lpcore_strategies() -> Iterable[Descriptor]:
    """Each factory makes a `Strategy`."""


@hookspec
def lpcore_metrics() -> Iterable[Descriptor]:
    """Each factory makes a `Metric`."""


@hookspec
def lpcore_objectives() -> Iterable[Descriptor]:
    """Each factory makes an `Objective`."""


@hookspec
def lpcore_readers() -> Iterable[SourceDescriptor]:
    """Each factory makes a `Reader`."""


@hookspec
def lpcore_config_formats() -> Iterable[SourceDescriptor]:
    """Each factory makes a function from a file's `Path` to a dict of lpcore's settings."""


@hookspec
def lpcore_converters() -> Iterable[Descriptor]:
    """Each factory makes a `Converter`. The last one is used."""


@hookspec
def lpcore_locators() -> Iterable[SourceDescriptor]:
    """Each factory makes a `Locator`, for the model names that its descriptor accepts. The last is asked first."""


@hookspec
def lpcore_packagers() -> Iterable[Descriptor]:
    """Each factory makes a `Packager`. Each gets the package of the one before."""


@hookspec
def lpcore_timers() -> Iterable[descriptors.TimerDescriptor]:
    """Each factory makes a `Timer` from a `TimerRequest`."""


@hookspec
def lpcore_checks() -> Iterable[Descriptor]:
    """Each factory makes a `Check` from a `CheckRequest`. A result has passed them all."""


@hookspec
def lpcore_pools() -> Iterable[SourceDescriptor]:
    """Each factory makes a `Pool` from a `PoolRequest` that its descriptor accepts."""


@hookspec
def lpcore_reports() -> Iterable[Descriptor]:
    """Each factory makes a `Report`. All of them tell of every run."""


@hookspec
def lpcore_commands() -> Iterable[descriptors.CommandDescriptor]:
    """Each factory makes a command's function, as Typer takes it, from the `Registry`."""
