"""Makes a command of each space, and adds those that plugins announce."""

import json
from collections.abc import Callable, Container
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs
import typer

from lpcore.cli.flags import CONFIG, JSON, MODEL, given_flags, with_settings
from lpcore.config.settings import Settings
from lpcore.descriptors import SPACE_SETTINGS, CommandDescriptor, SpaceDescriptor
from lpcore.errors import InputError
from lpcore.registry import Registry

EXIT_CODES = {"met": 0, "no_gain": 3, "not_met": 3, "interrupted": 130}
DEFAULTS = {"out": "lpcore-out"}


def finish(result: Any, as_json: bool, warned: Container[str]) -> None:
    """Prints the summary, without the warnings that were printed before, and exits by the status."""
    typer.echo(f"\n{result.summary(without=warned)}", err=as_json)
    if as_json:
        typer.echo(json.dumps(result.details, indent=2))
    raise typer.Exit(EXIT_CODES[result.status])


def _command(part: SpaceDescriptor | CommandDescriptor, registry: Registry) -> Callable[..., None]:
    if isinstance(part, CommandDescriptor):
        function = part.create(None, registry)
        spaces = registry.spaces if part.searches else ()
        return with_settings(function, registry, part.settings, spaces) if part.settings else function

    def search(model: str = MODEL, config: Path | None = CONFIG, as_json: bool = JSON, **flags: Any) -> None:
        # Imported only now, so that `--help` answers at once.
        from lpcore.cli.progress import reporting
        from lpcore.config.resolve import settings_from
        from lpcore.run import loop, plan

        with reporting() as progress:
            settings = settings_from(registry, config, given_flags(flags), DEFAULTS)
            order = plan.Order(model, settings, plan.searches(part, settings, registry), registry, progress)
            result = loop.run(order)
        finish(result, as_json, progress.warned)

    taken = {name for s in registry.spaces.values() if s is part or s.switch for name in s.settings}
    names = attrs.fields_dict(Settings).keys() - ({*SPACE_SETTINGS, part.switch} - taken)
    return with_settings(search, registry, names, {part.name})


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"lpcore {metadata.version('lpcore')}")
        raise typer.Exit


VERSION = typer.Option(False, "--version", help="Print the version.", callback=_print_version, is_eager=True)


def _lpcore(version: bool = VERSION) -> None:
    """Makes trained neural networks faster and smaller, within an accuracy loss that it measures."""


def build_app(registry: Registry, arguments: Container[str]) -> typer.Typer:
    """Only a command that is among the `arguments` is set up in full, since flags and their panels are slow."""
    parts = [(space.command, space) for space in registry.descriptors("space")]
    parts += [(command.name, command) for command in registry.descriptors("command")]
    given = [name for name, _ in parts if name in arguments]
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_lpcore)
    app.rich_markup_mode = "rich" if given else None
    for name, part in parts:
        if given.count(name) > 1:
            raise InputError(f"Several parts provide the command {name!r}. Remove one.{registry.advice()}")
        app.command(name, help=part.summary)(_command(part, registry) if name in given else lambda: None)
    return app
