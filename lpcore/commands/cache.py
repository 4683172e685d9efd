"""`lpcore cache`, which shows what runs have remembered, or removes it."""

import json
from collections.abc import Callable

import typer

from lpcore import InputError, Registry
from lpcore.cache.folder import ENGINES, IMAGES, OUTPUTS, SIZE_VARIABLE, STATISTICS, Cache
from lpcore.cli.flags import JSON
from lpcore.report import words

KINDS = {
    OUTPUTS: "Models' outputs",
    STATISTICS: "Calibration and rounded weights",
    ENGINES: "GPU engines",
    IMAGES: "Decoded images",
}


def command(registry: Registry) -> Callable[..., None]:
    def cache(
        clear: bool = typer.Option(False, "--clear", help="Remove all entries."), as_json: bool = JSON
    ) -> None:
        own = Cache.of_user()
        try:
            if clear:
                own.clear()
        except OSError as error:
            raise InputError(f"{error.filename} cannot be removed: {error.strerror}.") from error
        sizes = {kind: [status.st_size for _, status in own.entries(kind)] for kind in KINDS}
        if as_json:
            held = {kind: {"files": len(each), "bytes": sum(each)} for kind, each in sizes.items()}
            typer.echo(json.dumps({"folder": str(own.folder), "limit_bytes": own.limit, **held}, indent=2))
            return
        typer.echo(own.folder)
        for kind, each in sizes.items():
            typer.echo(f"  {KINDS[kind]}: {words.size(sum(each))} in {words.count(len(each), 'file')}")
        bound = f"take at most {words.size(own.limit)}" if own.limit else "are not kept"
        typer.echo(f"The first three {bound}; {SIZE_VARIABLE} sets that.")

    return cache
