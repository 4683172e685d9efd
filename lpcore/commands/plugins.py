"""What `lpcore plugins` prints."""

import json
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import attrs
import typer

from lpcore import AdaptorDescriptor, Descriptor, Registry, SpaceDescriptor, TimerDescriptor
from lpcore.cli.flags import JSON
from lpcore.config.options import classes_of
from lpcore.config.settings import Settings
from lpcore.config.values import plain, type_hints

OPTIONS = typer.Option(False, "--options", help="List each part's options too.")
ABILITIES: dict[type, tuple[str, ...]] = {
    AdaptorDescriptor: ("spaces", "targets", "approaches", "exports", "native"),
    TimerDescriptor: ("replaces",),
    SpaceDescriptor: (
        "command",
        "strategy",
        "timer",
        "backends",
        "settings",
        "featured",
        "switch",
        "changes_weights",
    ),
}
TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "text"}


def _kind(annotation: Any) -> dict[str, Any]:
    """What a form needs to know of a type."""
    origin = typing.get_origin(annotation)
    members = [member for member in typing.get_args(annotation) if member not in (type(None), ...)]
    if origin in (types.UnionType, typing.Union, tuple, list) and len(set(members)) == 1:
        return _kind(members[0]) | ({"many": True} if origin in (tuple, list) else {})
    if origin is Literal:
        return {"type": "choice", "choices": [str(member) for member in members], "many": False}
    name = "mapping" if origin in (Mapping, dict) else TYPE_NAMES.get(annotation, "other")
    return {"type": name, "choices": [], "many": False}


def _field(owner: type, field: "attrs.Attribute[Any]") -> dict[str, Any]:
    try:
        annotation = type_hints(owner).get(field.name) if isinstance(field.type, str) else field.type
    except NameError:  # a name that is imported only for type checkers
        annotation = None
    return {
        "default": plain(field.default) if isinstance(field.default, str | int | float | tuple) else None,
        "help": field.metadata.get("help", ""),
        "path": bool(field.metadata.get("path")),
        **_kind(annotation),
    }


def _options(descriptor: Descriptor) -> dict[str, Any]:
    return {
        f"{owner}.{field.name}": _field(options, field) | {"flag": bool(field.metadata.get("flag"))}
        for owner, options in classes_of(descriptor)
        for field in attrs.fields(options)
    }


def _abilities(descriptor: Descriptor) -> dict[str, Any]:
    return {name: _listed(getattr(descriptor, name)) for name in ABILITIES.get(type(descriptor), ())}


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple | Mapping) else value


def _settings() -> dict[str, Any]:
    found = {}
    for field in (field for field in attrs.fields(Settings) if "help" in field.metadata):
        about = field.metadata
        has_unit = "parse" in about and about["metavar"] != "N"
        found[field.name] = _field(Settings, field) | ({"type": "text"} if has_unit else {})
        found[field.name] |= {name: about.get(name) for name in ("group", "metavar")}
    return found


def command(registry: Registry) -> Callable[..., None]:
    def plugins(options: bool = OPTIONS, as_json: bool = JSON) -> None:
        facts = _plugin_facts(registry)
        typer.echo(
            json.dumps(facts, indent=2) if as_json else "\n".join(_plugin_lines(facts, options=options))
        )

    return plugins


def _plugin_facts(registry: Registry) -> list[dict[str, Any]]:
    return [
        {
            "name": plugin.name,
            "version": plugin.version,
            "error": plugin.error,
            "settings": _settings() if plugin is registry.plugins[0] else {},
            "provides": [
                {
                    "kind": kind,
                    "name": descriptor.name,
                    "summary": descriptor.summary,
                    "lacks": descriptor.lacks,
                    "error": registry.clash(kind, descriptor.name),
                    "options": _options(descriptor),
                    **_abilities(descriptor),
                }
                for kind, descriptor in plugin.provides
            ],
        }
        for plugin in registry.plugins
    ]


def _plugin_lines(plugins: list[dict[str, Any]], *, options: bool) -> Iterator[str]:
    for plugin in plugins:
        yield f"{plugin['name']} {plugin['version']}" + (
            f"  BROKEN: {plugin['error']}" if plugin["error"] else ""
        )
        for part in plugin["provides"]:
            lacks = f" Lacks: {', '.join(part['lacks'])}." if part["lacks"] else ""
            yield f"  {part['kind']:<10} {part['name']:<20} {part['summary']}{lacks}"
            if part["error"]:
                yield f"    ERROR: {part['error']}"
            for name, option in part["options"].items() if options else ():
                default = "" if option["default"] in (None, []) else f"={option['default']}"
                yield f"    --set {name}{default}  {option['help']}"
