"""The settings that a saved model carries in a JSON file beside it, as an attrs class of its backend's."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import attrs
from attrs import validators

from lpcore import InputError

FORMAT_VERSION = 1
COUNT = validators.and_(validators.instance_of(int), validators.ge(1))
T = TypeVar("T")


def read_settings(kind: Callable[..., T], path: Path) -> T:
    try:
        stored = dict(json.loads(path.read_bytes()))
        if stored.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer lpcore. Upgrade lpcore and its backend to open it.")
        return kind(**stored)
    except (ValueError, TypeError, KeyError) as error:
        cause = error.args[0] if error.args else error
        raise InputError(f"{path} holds no runtime settings ({cause}). Mend it, or move it away.") from error


def write_settings(settings: Any, path: Path) -> None:
    path.write_text(json.dumps({"format_version": FORMAT_VERSION} | attrs.asdict(settings), indent=2) + "\n")
