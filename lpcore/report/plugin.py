"""The `Report` that tells of every run, and `lpcore report`."""

from collections.abc import Callable
from pathlib import Path

import typer

from lpcore import Registry
from lpcore.output.folder import REPORT
from lpcore.report import page, summary
from lpcore.report.spaces import Spaces


class Html:
    trial_line = staticmethod(summary.trial_line)
    summary = staticmethod(summary.summary)

    def write(self, folder: Path, spaces: Spaces) -> None:
        (folder / REPORT).unlink(
            missing_ok=True
        )  # should this fail, an earlier page would tell of another result
        page.write([folder], None, spaces)


def command(registry: Registry) -> Callable[..., None]:
    def report(
        folders: list[Path] = typer.Argument(metavar="DIR...", help="Output folders."),
        out: Path | None = typer.Option(
            None, metavar="FILE", help="Default: DIR/report.html, or comparison.html for several."
        ),
    ) -> None:
        typer.echo(page.write(folders, out, registry.spaces))

    return report
