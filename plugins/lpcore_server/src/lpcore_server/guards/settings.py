"""Lets through only the settings that the catalogue offers, with values that fit them."""

import difflib
import math
import os
import re
from collections.abc import Mapping
from typing import Any

from lpcore import InputError
from lpcore_server.catalogue import Catalogue, Field
from lpcore_server.guards.names import UNPRINTABLE
from lpcore_server.workspace import Workspace

LONGEST_TEXT, DEEPEST = 100_000, 4
CPU_COUNTS = ("threads", "workers")


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the entries of `set` beside the others, as NAME.OPTION."""
    flat = {name: value for name, value in settings.items() if name != "set"}
    if not isinstance(options := settings.get("set") or {}, Mapping):
        raise InputError('set must be a mapping, such as {"quantization.calibration": "kl"}.')
    for key, value in options.items():
        is_owner = isinstance(value, Mapping) and "." not in key
        flat |= {f"{key}.{name}": item for name, item in value.items()} if is_owner else {key: value}
    spelt = {re.sub(r"-(?=[^.]*$)", "_", name): value for name, value in flat.items()}
    return {name: value for name, value in spelt.items() if value not in (None, "", [])}


def for_lpcore(settings: Mapping[str, Any], catalogue: Catalogue, workspace: Workspace) -> dict[str, Any]:
    """Flat settings as the content of a config file, with real paths for the files that they name."""
    config: dict[str, Any] = {"set": {}}
    for name, value in settings.items():
        (config["set"] if "." in name else config)[name] = checked(name, value, catalogue, workspace)[1]
    return config


def checked(name: str, value: Any, catalogue: Catalogue, workspace: Workspace) -> tuple[Field, Any]:
    """A setting's field, and its value as lpcore is to get it."""
    if not (field := catalogue.field(name)):
        raise _not_offered(name, catalogue)
    if not _is_plain(value):
        raise InputError(f"{flag(field.name)} must be plain text or finite numbers.")
    return field, _value(field, value, workspace)


def flag(name: str) -> str:
    """A setting as lpcore's messages spell it, so that the same wording serves the server's."""
    return name if "." in name else "--" + name.replace("_", "-")


def _not_offered(name: str, catalogue: Catalogue) -> InputError:
    if name in catalogue.withheld:
        return InputError(
            f"The server does not take {name}, which could run code or reach outside its workspace. "
            "Leave it out, or use the lpcore command."
        )
    nearest = difflib.get_close_matches(name[:100], catalogue.fields, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else "/api/plugins lists the settings."
    return InputError(f"Unknown setting {name!r:.80}. {advice}")


def _is_plain(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth < DEEPEST and all(_is_plain(item, depth + 1) for item in items)
    if isinstance(value, str):
        return len(value) <= LONGEST_TEXT and not UNPRINTABLE.search(value)
    return not isinstance(value, float) or math.isfinite(value)


def items_of(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
    return value if isinstance(value, list) else [value]


def _value(field: Field, value: Any, workspace: Workspace) -> Any:
    if field.type == "mapping":
        return value
    if field.name == "backend":  # several may compete
        return ",".join(_single(field, item, workspace) for item in items_of(value))
    if not field.many:
        return _single(field, value, workspace)
    items = items_of(value)  # split here, so that lpcore sees the very items that were checked
    if field.type == "file" and len(items) > 1:  # the names of classes, in place of a file of them
        return [str(item) for item in items]
    return [_single(field, item, workspace) for item in items]


def _single(field: Field, value: Any, workspace: Workspace) -> Any:
    if isinstance(value, dict | list):
        raise InputError(f"{flag(field.name)} takes one value, and not {value!r:.80}.")
    text = str(value)
    if text.lower() in field.choices or text in field.choices:
        return text
    if field.type == "choice":
        raise InputError(
            f"{flag(field.name)} must be one of {', '.join(field.choices)}, and not {value!r:.80}."
        )
    if field.type == "file":
        if field.library_only and not text.startswith("library/"):
            raise InputError(
                f"{flag(field.name)} is part of a model, and must come from the server's --library."
            )
        try:
            return str(workspace.input(text))
        except InputError as error:
            raise InputError(f"{flag(field.name)}: {error}") from error
    if field.type == "integer" and not re.fullmatch(r"\s*[-+]?\d{1,18}\s*", text):
        raise InputError(f"{flag(field.name)} must be a whole number, and not {value!r:.80}.")
    if field.name in CPU_COUNTS and int(text) > (cpus := os.cpu_count() or 1):
        raise InputError(f"{flag(field.name)} may be at most {cpus}, the number of the server's CPUs.")
    return value
