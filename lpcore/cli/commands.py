"""The commands. Each imports what it works with, so that `--help` and `plugins` answer at once."""

import json
from collections.abc import Callable, Container
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs
import typer

from lpcore.cli import listing
from lpcore.cli.flags import CONFIG, JSON, given_flags, with_settings
from lpcore.config.settings import Settings
from lpcore.config.values import plain
from lpcore.descriptors import SpaceDescriptor
from lpcore.errors import InputError
from lpcore.registry import Registry
from lpcore.usercode import split_reference

EXIT_CODES = {"met": 0, "no_gain": 3, "not_met": 3, "interrupted": 130}
DEFAULTS = {"out": "lpcore-out"}
EVERY_SETTING = set(attrs.fields_dict(Settings))
SEARCH_ONLY = {"strategy", "max_trials", "quantize", "keep_frontier"}
READING = {"data", "batch_size", "reader", "backend", "threads", "seed"}

MODEL = typer.Argument(metavar="MODEL", help="The trained model.", show_default=False)
RECIPE = typer.Argument(metavar="RECIPE", help="A recipe.json, or its folder.", show_default=False)

Command = Callable[..., None]


def _finish(result: Any, as_json: bool) -> None:
    typer.echo(str(result), err=as_json)
    if as_json:
        typer.echo(json.dumps(result.details, indent=2))
    raise typer.Exit(EXIT_CODES[result.status])


def _search_command(space: SpaceDescriptor, registry: Registry) -> Command:
    def search(model: str = MODEL, config: Path | None = CONFIG, as_json: bool = JSON, **flags: Any) -> None:
        from lpcore.cli.progress import reporting
        from lpcore.config.resolve import settings_from
        from lpcore.run import loop, plan

        with reporting() as progress:
            settings = settings_from(registry, config, given_flags(flags), DEFAULTS)
            searches = plan.searches(space, settings, registry)
            result = loop.run(plan.Order(model, settings, searches, registry, progress))
        _finish(result, as_json)

    others = {name for other in registry.spaces.values() for name in other.settings} - set(space.settings)
    return with_settings(search, registry, EVERY_SETTING - others - {space.switch}, {space.name})


def _own_commands(registry: Registry) -> dict[Command, set[str] | None]:
    """The kernel's commands, each with the settings that it takes as flags."""

    def apply(
        recipe: Path = RECIPE,
        model: str = MODEL,
        config: Path | None = CONFIG,
        as_json: bool = JSON,
        **flags: Any,
    ) -> None:
        """Build a model from a recipe, and check the goal again. Flags override the recipe's settings."""
        from lpcore.cli.progress import reporting
        from lpcore.run.apply import apply

        with reporting() as progress:
            result = apply(
                recipe, model, config, given_flags(flags), DEFAULTS, registry=registry, progress=progress
            )
        _finish(result, as_json)

    def convert(
        model: str = MODEL,
        out: Path = typer.Option(..., metavar="FILE.onnx", help="The file to write.", show_default=False),
        overwrite: bool = typer.Option(False, "--overwrite", help="Replace that file."),
        config: Path | None = CONFIG,
        as_json: bool = JSON,
        **flags: Any,
    ) -> None:
        """Convert a model, and check the result against it at several input sizes."""
        from lpcore.cli.progress import reporting
        from lpcore.config.resolve import settings_from
        from lpcore.run.convert import convert

        given = given_flags(flags | {"out": out, "overwrite": overwrite})
        with reporting() as progress:
            conversion = convert(model, settings_from(registry, config, given), registry, progress)
        typer.echo(json.dumps(plain(conversion), indent=2) if as_json else str(conversion))

    def plugins(
        options: bool = typer.Option(False, "--options", help="List each part's options too."),
        as_json: bool = JSON,
    ) -> None:
        """Show what is installed, and what each part lacks."""
        typer.echo(listing.plugins_text(registry, options=options, as_json=as_json))

    def config(file: Path = typer.Argument(metavar="FILE", show_default=False), as_json: bool = JSON) -> None:
        """Check a config file, and print it in lpcore's form."""
        import yaml

        from lpcore.config.resolve import settings_from

        chosen, defaults = plain(settings_from(registry, file.absolute(), {})), plain(Settings())
        stated = {name: value for name, value in chosen.items() if value != defaults[name]}
        for name in ("strategy", "objective", "metric", "reader", "timer", "backend"):
            if name in stated and not split_reference(stated[name]):
                registry.find("adaptor" if name == "backend" else name, stated[name])
        if "sites" in stated:
            stated["sites"] = [given_flags(override) for override in stated["sites"]]
        text = (
            json.dumps(stated, indent=2, default=str) if as_json else yaml.safe_dump(stated, sort_keys=False)
        )
        typer.echo(text.rstrip())

    return {apply: EVERY_SETTING - SEARCH_ONLY, convert: READING, plugins: None, config: None}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"lpcore {metadata.version('lpcore')}")
        raise typer.Exit


def _top_level(
    version: bool = typer.Option(
        False, "--version", help="Print the version.", callback=_print_version, is_eager=True
    ),
) -> None:
    pass


def build_app(registry: Registry, arguments: Container[str]) -> typer.Typer:
    """Only a command that is among the `arguments` is set up in full, since flags and their panels are slow."""
    own = _own_commands(registry)
    parts = [(d.command, d) for d in registry.descriptors("space")]
    parts += [(d.name, d) for d in registry.descriptors("command")]
    names = [*(name for name, _ in parts), *(command.__name__ for command in own)]
    app = typer.Typer(
        rich_markup_mode="rich" if any(name in arguments for name in names) else None,
        help="Makes trained neural networks faster and smaller, within an accuracy loss that it measures.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_top_level)
    for name, part in parts:
        command: Command = lambda: None  # noqa: E731
        if name in arguments and names.count(name) > 1:
            raise InputError(f"Several parts provide the command {name!r}. Remove one.{registry.advice()}")
        if name in arguments and isinstance(part, SpaceDescriptor):
            command = _search_command(part, registry)
        elif name in arguments:
            command = part.create(None, registry)
            command = with_settings(command, registry, part.settings) if part.settings else command
        app.command(name, help=part.summary)(command)
    for command, settings in own.items():
        if settings is not None:
            spaces = registry.spaces if command.__name__ == "apply" else ()
            command = with_settings(
                command, registry, settings if command.__name__ in arguments else (), spaces
            )
        app.command()(command)
    return app
