"""`lpcore convert`, which writes a model in another format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from lpcore import Registry
from lpcore.cli.flags import CONFIG, JSON, MODEL, given_flags
from lpcore.cli.progress import reporting
from lpcore.config.resolve import settings_from
from lpcore.config.values import plain


def command(registry: Registry) -> Callable[..., None]:
    def run(
        model: str = MODEL,
        out: Path = typer.Option(..., metavar="FILE.onnx", help="The file to write.", show_default=False),
        overwrite: bool = typer.Option(False, "--overwrite", help="Replace that file."),
        config: Path | None = CONFIG,
        as_json: bool = JSON,
        **flags: Any,
    ) -> None:
        given = given_flags(flags | {"out": out, "overwrite": overwrite})
        converter = registry.descriptors("converter")[-1].create()
        with reporting() as progress:
            conversion = converter.write(model, settings_from(registry, config, given), registry, progress)
        typer.echo(json.dumps(plain(conversion), indent=2) if as_json else str(conversion))

    return run
