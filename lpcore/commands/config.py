"""`lpcore config`, which checks a config file and prints it in lpcore's form."""

import json
from collections.abc import Callable
from pathlib import Path

import typer
import yaml

from lpcore import Registry
from lpcore.cli.flags import JSON, given_flags
from lpcore.config.resolve import settings_from
from lpcore.config.settings import AUTO, Settings
from lpcore.config.values import plain
from lpcore.usercode import split_reference

PARTS = {name: name for name in ("strategy", "objective", "metric", "reader", "timer")} | {
    "backend": "adaptor"
}


def command(registry: Registry) -> Callable[..., None]:
    def config(file: Path = typer.Argument(metavar="FILE", show_default=False), as_json: bool = JSON) -> None:
        chosen, defaults = plain(settings_from(registry, file.absolute(), {})), plain(Settings())
        stated = {name: value for name, value in chosen.items() if value != defaults[name]}
        for name in (name for name in PARTS if name in stated and not split_reference(stated[name])):
            for part in stated[name].split(",") if name == "backend" else [stated[name]]:
                if (name, part) != ("backend", AUTO):
                    registry.find(PARTS[name], part)
        if "sites" in stated:
            stated["sites"] = [given_flags(override) for override in stated["sites"]]
        text = (
            json.dumps(stated, indent=2, default=str) if as_json else yaml.safe_dump(stated, sort_keys=False)
        )
        typer.echo(text.rstrip())

    return config
