"""`lpcore apply`, which builds a model again from its recipe."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer
from attrs import evolve

from lpcore import Registry
from lpcore.cli.commands import DEFAULTS, finish
from lpcore.cli.flags import CONFIG, JSON, MODEL, given_flags
from lpcore.cli.progress import reporting
from lpcore.run import apply, loop

RECIPE = typer.Argument(metavar="RECIPE", help="A recipe.json, or its folder.", show_default=False)


def command(registry: Registry) -> Callable[..., None]:
    def run(
        recipe: Path = RECIPE,
        model: str = MODEL,
        config: Path | None = CONFIG,
        as_json: bool = JSON,
        **flags: Any,
    ) -> None:
        with reporting() as progress:
            order = apply.order(recipe, model, registry, config, given_flags(flags), DEFAULTS)
            result = loop.run(evolve(order, progress=progress))
        finish(result, as_json, progress.warned)

    return run
