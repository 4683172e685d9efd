"""`lpcore report`, which writes a run's page again, or one that compares runs."""

from collections.abc import Callable
from pathlib import Path

import typer

from lpcore import Registry
from lpcore.report import write_page


def command(registry: Registry) -> Callable[..., None]:
    def report(
        folders: list[Path] = typer.Argument(metavar="DIR...", help="Output folders."),
        out: Path | None = typer.Option(
            None, metavar="FILE", help="Default: DIR/report.html, or comparison.html for several."
        ),
    ) -> None:
        typer.echo(write_page(folders, out, spaces=registry.spaces))

    return report
