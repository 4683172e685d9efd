"""The commands. Each imports what it works with, so that `--help` and `plugins` answer at once."""

import json
from collections.abc import Callable, Container
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import typer

from lpcore.cli import listing
from lpcore.cli.flags import with_settings
from lpcore.config.convert import plain
from lpcore.config.settings import Settings
from lpcore.registry import Registry
from lpcore.usercode import split_reference

if TYPE_CHECKING:
    from lpcore.result import Result

EXIT_CODES = {"met": 0, "no_gain": 3, "not_met": 3, "interrupted": 130}
DEFAULTS = {"out": "lpcore-out"}
EVERY_SETTING = set(attrs.fields_dict(Settings))
SEARCH_ONLY = {"strategy", "max_trials", "quantize", "keep_frontier"}
OWN_SPACES = {"prune": "pruning", "runtime": "runtime"}
READING = {"data", "batch_size", "reader", "threads", "seed"}
BENCH_SETTINGS = READING | {"metric", "eval_fn", "postprocess", "label_shift"}

MODEL = typer.Argument(metavar="MODEL", help="The trained model.", show_default=False)
CONFIG = typer.Option(None, "--config", metavar="FILE", help="A YAML file of settings, which flags override.")
JSON = typer.Option(False, "--json", help="Print JSON on standard output.")


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}


def _finish(result: "Result", as_json: bool) -> None:
    typer.echo(str(result), err=as_json)
    if as_json:
        typer.echo(json.dumps(result.details, indent=2))
    raise typer.Exit(EXIT_CODES[result.status])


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
    def search(space: str, model: str, config: Path | None, as_json: bool, settings: dict[str, Any]) -> None:
        from lpcore import api
        from lpcore.cli.progress import reporting

        with reporting() as progress:
            result = api.run_search(
                space, model, config, _given(settings), registry, progress, None, DEFAULTS
            )
        _finish(result, as_json)

    def tune(model: str = MODEL, config: Path | None = CONFIG, as_json: bool = JSON, **settings: Any) -> None:
        """Find the best quantized model that is measured to be within the allowed loss."""
        search("quantization", model, config, as_json, settings)

    def prune(
        model: str = MODEL, config: Path | None = CONFIG, as_json: bool = JSON, **settings: Any
    ) -> None:
        """Remove channels: a --ratio of the work, by --threshold, or as many as --max-loss allows."""
        search("pruning", model, config, as_json, settings)

    def runtime(
        model: str = MODEL, config: Path | None = CONFIG, as_json: bool = JSON, **settings: Any
    ) -> None:
        """Find runtime settings that are measured to beat the defaults."""
        search("runtime", model, config, as_json, settings)

    def report(
        folders: list[Path] = typer.Argument(metavar="DIR...", help="Output folders."),
        out: Path | None = typer.Option(
            None, metavar="FILE", help="Default: DIR/report.html, or comparison.html for several."
        ),
    ) -> None:
        """Write a run's report again, finished or not, or a page that compares several runs."""
        from lpcore.report import page

        typer.echo(page.write(folders, out))

    def apply(
        recipe: Path = typer.Argument(
            metavar="RECIPE", help="A recipe.json, or its folder.", show_default=False
        ),
        model: str = MODEL,
        config: Path | None = CONFIG,
        as_json: bool = JSON,
        **settings: Any,
    ) -> None:
        """Build a model from a recipe, and check the goal again. Flags override the recipe's settings."""
        from lpcore import api
        from lpcore.cli.progress import reporting

        with reporting() as progress:
            result = api.run_apply(recipe, model, config, _given(settings), registry, progress, DEFAULTS)
        _finish(result, as_json)

    def convert(
        model: str = MODEL,
        out: Path = typer.Option(..., metavar="FILE.onnx", help="The file to write.", show_default=False),
        overwrite: bool = typer.Option(False, "--overwrite", help="Replace that file."),
        config: Path | None = CONFIG,
        as_json: bool = JSON,
        **settings: Any,
    ) -> None:
        """Convert a model, and check the result against it at several input sizes."""
        from lpcore.cli.progress import reporting
        from lpcore.config.resolve import settings_from
        from lpcore.conversion import command

        given = _given(settings | {"out": out, "overwrite": overwrite})
        with reporting() as progress:
            conversion = command.convert(model, settings_from(registry, config, given), registry, progress)
        typer.echo(json.dumps(plain(conversion), indent=2) if as_json else str(conversion))

    def bench(
        models: list[Path] = typer.Argument(metavar="MODEL...", help="Models or output folders."),
        config: Path | None = CONFIG,
        as_json: bool = JSON,
        **settings: Any,
    ) -> None:
        """Compare models with the first: speed, size, memory and, given data, accuracy."""
        from lpcore.bench import bench as compare_models
        from lpcore.cli.progress import reporting
        from lpcore.config.resolve import settings_from

        with reporting() as progress:
            report = compare_models(
                models, settings_from(registry, config, _given(settings)), registry, progress
            )
        typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(listing.bench_lines(report)))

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
        for kind in ("strategy", "objective", "metric", "reader"):
            if kind in stated and not split_reference(stated[kind]):
                registry.find(kind, stated[kind])
        if "sites" in stated:
            stated["sites"] = [_given(override) for override in stated["sites"]]
        text = (
            json.dumps(stated, indent=2, default=str) if as_json else yaml.safe_dump(stated, sort_keys=False)
        )
        typer.echo(text.rstrip())

    flags: dict[Callable[..., None], set[str]] = {
        tune: EVERY_SETTING - {"quantize"},
        prune: EVERY_SETTING,
        runtime: EVERY_SETTING,
        apply: EVERY_SETTING - SEARCH_ONLY,
        convert: READING,
        bench: BENCH_SETTINGS,
    }
    # Flags and the panels that group them are slow to set up, and only the typed command needs them.
    typed = [command for command in flags if command.__name__ in arguments]
    app = typer.Typer(
        rich_markup_mode="rich" if typed else None,
        help="Makes trained neural networks faster and smaller, within an accuracy loss that it measures.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_top_level)
    for command, names in flags.items():
        idle = [space for name, space in OWN_SPACES.items() if command.__name__ not in (name, "apply")]
        app.command()(with_settings(command, registry, names if command in typed else (), idle))
    app.command()(report)
    app.command()(plugins)
    app.command()(config)
    return app
