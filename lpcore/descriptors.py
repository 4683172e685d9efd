"""What hooks return: light announcements that import nothing until they are used."""

import importlib.util
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import attrs
from attrs import field, frozen, validators

from lpcore.errors import InputError, LpcoreError, describe


def option(
    default: Any, help: str, *, flag: bool = False, path: bool = False, runs_code: bool = False
) -> Any:
    """A field of an options class.

    With `flag`, it is also a CLI flag, a config key and a Python argument under its own name.
    With `path`, a value in a config file is looked for beside that file.
    With `runs_code`, it lets a file run code, so `apply` takes it only from the user, and never from a recipe.
    """
    return field(default=default, metadata={"help": help, "flag": flag, "path": path, "runs_code": runs_code})


def _check_options(_descriptor: object, _field: object, options: type | None) -> None:
    if options is not None and not attrs.has(options):
        raise TypeError(f"options must be an attrs class, not {options!r}")


@frozen
class Descriptor:
    """Announces a strategy, metric or objective."""

    name: str = field(validator=validators.instance_of(str))
    summary: str
    factory: Callable[..., Any] | str
    """A callable or "module:Name". It is called with an instance of `options`, if there is that class."""
    options: type | None = field(default=None, kw_only=True, validator=_check_options)
    needs: tuple[str, ...] = field(default=(), kw_only=True)
    """Top-level modules that must be installed."""

    @property
    def lacks(self) -> list[str]:
        return [module for module in self.needs if importlib.util.find_spec(module) is None]

    def create(self, options: object = None) -> Any:
        if self.lacks:
            raise InputError(f"{self.name!r} needs {', '.join(self.lacks)}. Install it, then run again.")
        try:
            factory = pkgutil.resolve_name(self.factory) if isinstance(self.factory, str) else self.factory
        except (Exception, SystemExit) as error:
            raise LpcoreError(f"{self.name!r} could not be imported: {describe(error)}") from error
        return factory() if self.options is None else factory(options or self.options())


@frozen
class SourceDescriptor(Descriptor):
    """Announces a reader or a config format."""

    accepts: Callable[[Any], bool] = field(kw_only=True)
    """Says, without importing anything heavy, whether a `Path` is of its kind."""


@frozen
class AdaptorDescriptor(SourceDescriptor):
    """Announces a backend. Its `accepts` is also asked about models in memory."""

    spaces: Mapping[str, type | None] = field(kw_only=True)
    """The kinds of space that it opens, each with the attrs class of its options."""
    targets: tuple[str, ...] = field(default=("portable", "host"), kw_only=True)
    approaches: tuple[str, ...] = field(default=("auto",), kw_only=True)
    """With "qat" among them, its models are `Trainable`."""
    exports: tuple[str, ...] = field(default=(), kw_only=True)
    """The suffixes, without their dot, of other backends' files that its models can be written as."""
