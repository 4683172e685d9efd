"""Finds the faults of a job's settings before it is queued, each under the name of its field.

The rules are lpcore's own: the parsers and checks of its `Settings`, of the space, and of the plugins' options.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from lpcore import AdaptorDescriptor, InputError, Settings, check_settings
from lpcore_server import installed
from lpcore_server.catalogue import Catalogue, Field
from lpcore_server.guards import settings as guard
from lpcore_server.workspace import Workspace

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
CORE = attrs.fields_dict(Settings)

Fault = tuple[str, str]
"""A field's name, and what is wrong with it."""


def faults(
    command: str, settings: Mapping[str, Any], backends: Sequence[AdaptorDescriptor], catalogue: Catalogue,
    workspace: Workspace,
) -> dict[str, str]:  # fmt: skip
    """`backends` are those that can take the model, if that is known."""
    found, values = {}, {}
    for name, given in settings.items():
        try:
            field, value = guard.checked(name, given, catalogue, workspace)
            values[name] = _parsed(field, value)
        except InputError as error:
            found[name] = str(error)
    core = {name: value for name, value in values.items() if name in CORE}
    for name, message in (
        *_of_options(values),
        *_of_backends(core, backends),
        *_of_command(command, core, catalogue),
    ):
        found.setdefault(name, message)
    return found


def _parsed(field: Field, value: Any) -> Any:
    if field.name in CORE and (parse := CORE[field.name].metadata.get("parse")):
        return parse(value, guard.flag(field.name))
    if field.many and field.type != "mapping":
        return tuple(_scalar(field, item) for item in value)
    return _scalar(field, value)


def _scalar(field: Field, value: Any) -> Any:
    try:
        if field.type == "boolean":
            return TRUTH[str(value).lower()]
        if field.type == "number" and not math.isfinite(float(str(value))):
            raise ValueError(value)
    except (KeyError, ValueError):
        expected = "yes or no" if field.type == "boolean" else "a number, such as 0.5"
        raise InputError(f"{guard.flag(field.name)} must be {expected}, and not {value!r:.80}.") from None
    if field.type == "choice" and value not in field.choices:
        return value.lower()
    return {"integer": int, "number": float, "text": str}.get(field.type, lambda same: same)(value)


def _blamed(message: str, names: Sequence[str]) -> Fault:
    """Under the first of the names that the message has, or else under the first of all."""
    spelt = message.replace("-", "_")
    places = {name: re.search(rf"(\b|__){re.escape(name.rpartition('.')[2])}\b", spelt) for name in names}
    return min(names, key=lambda name: found.start() if (found := places[name]) else math.inf), message


def _of_options(values: Mapping[str, Any]) -> Iterator[Fault]:
    for owner, options in installed.option_classes():
        given = {
            key: field.name
            for field in attrs.fields(options)
            for key in (field.name, f"{owner}.{field.name}")
            if key in values and key not in CORE and ("." in key or field.metadata.get("flag"))
        }
        try:
            if given:
                options(**{name: values[key] for key, name in given.items()})
        except (ValueError, InputError) as error:
            key, message = _blamed(str(error.args[0]), list(given))
            yield key, re.sub(rf"\b{given[key]}\b", guard.flag(key), message, count=1).removesuffix(".") + "."


def _of_backends(core: Mapping[str, Any], able: Sequence[AdaptorDescriptor]) -> Iterator[Fault]:
    names = [name for name in core.get("backend", "auto").split(",") if name != "auto"]
    if able and (unable := [name for name in names if name not in (each.name for each in able)]):
        others = ", ".join(each.name for each in able)
        yield "backend", f"--backend {unable[0]} cannot run this model. These can: {others}."
    chosen = [each for each in able if each.name in names] or able
    for name, plural in (("target", "targets"), ("approach", "approaches")):
        offered = dict.fromkeys(value for each in chosen for value in getattr(each, plural))
        if offered and name in core and core[name] not in offered:
            yield (
                name,
                f"This model and backend have no --{name} {core[name]}. They have: {', '.join(offered)}.",
            )


def _of_command(command: str, core: Mapping[str, Any], catalogue: Catalogue) -> Iterator[Fault]:
    if command not in catalogue.spaces:
        return
    try:
        check_settings(catalogue.spaces[command]["name"], Settings(**core), installed.registry())
    except InputError as error:
        yield _blamed(str(error), list(core) or ["model"])
