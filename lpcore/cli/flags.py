"""Derives a command's flags from the settings and the plugins' options."""

import inspect
from collections.abc import Callable, Container, Mapping
from typing import Any

import attrs
import typer

from lpcore.config.options import option_fields
from lpcore.config.settings import Settings, flag
from lpcore.registry import Registry

MODEL = typer.Argument(metavar="MODEL", help="The trained model.", show_default=False)
CONFIG = typer.Option(None, "--config", metavar="FILE", help="A YAML file of settings, which flags override.")
JSON = typer.Option(False, "--json", help="Print JSON on standard output.")


def given_flags(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value}


def _parameter(name: str, kind: Any, about: Mapping[str, Any]) -> inspect.Parameter:
    metavar, group = " " if kind is bool else about.get("metavar", "VALUE"), about.get("group", "Plugins")
    option = typer.Option(None, flag(name), help=about["help"], metavar=metavar, rich_help_panel=group)
    option.show_default = False
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind | None)


def with_settings(
    command: Callable[..., None], registry: Registry, names: Container[str], spaces: Container[str]
) -> Callable[..., None]:
    """Spells out a command's `**settings`. Values stay text, to be parsed just as a config file's are.

    `spaces` are those that the command searches. It has their options' flags, and those of any that it can add.
    """
    signature = inspect.signature(command)
    parameters = {name: p for name, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
    idle = {name for name, space in registry.spaces.items() if name not in spaces and not space.switch}
    fields = [field for field in attrs.fields(Settings) if field.name in names and "help" in field.metadata]
    flags = [f for owner, f in option_fields(registry) if owner not in idle and f.metadata.get("flag")]
    for field in (*fields, *(field for field in flags if field.name not in attrs.fields_dict(Settings))):
        kind = bool if field.type is bool else str
        parameters.setdefault(field.name, _parameter(field.name, kind, field.metadata))
    usage = "An option of a plugin or space; `lpcore plugins --options` lists them."
    parameters["set"] = _parameter("set", list[str], {"help": usage, "metavar": "NAME.OPTION=VALUE"})
    command.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return command
