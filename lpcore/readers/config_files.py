"""Reads a YAML config file, which can run no code and cannot be made to take long."""

import contextlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import yaml

from lpcore import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases expanded


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value.replace("-", "_") in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value.replace("-", "_"))
        return super().construct_mapping(node, deep)


def _as_written(loader: _Loader, node: yaml.ScalarNode) -> object:
    """A scalar as a number only if it is written as Python would write that.

    `no`, `010`, `1.10` and `2024-01-01` stay text: the type of each setting decides what they mean.
    """
    text = loader.construct_scalar(node)
    for number in (int, float):
        with contextlib.suppress(ValueError):
            if str(number(text)) == text:
                return number(text)
    return text


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_written)


def _check_extent(content: bytes) -> None:
    """Refuses a file that is too deep or too large.

    It goes by the parser's events, so that nothing is expanded or recursed into before it is counted.
    """
    count = 0
    opened: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = count - start
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in opened):
                raise ValueError(f"the alias *{event.anchor} holds itself")
            count += anchored.get(event.anchor, 0)
        count += 1
        if len(opened) > MAX_DEPTH:
            raise ValueError(f"it nests deeper than {MAX_DEPTH} levels")
        if count > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")


def _parsed(path: Path, parse: Callable[[bytes, type[_Loader]], Any]) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        _check_extent(content)
        return parse(content, _Loader)
    except OSError as error:
        raise InputError(f"The config file {path} cannot be read: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"The config file {path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except (ValueError, KeyError, AttributeError, RecursionError) as error:  # as for a bad tagged value
        raise InputError(f"The config file {path} cannot be used: {error}.") from error


class Yaml:
    def __call__(self, path: Path) -> dict[str, Any]:
        values = _parsed(path, yaml.load)
        if not isinstance(values, dict | None):
            raise InputError(f"The config file {path} must hold `key: value` lines.")
        return values or {}

    def compose(self, path: Path) -> Any:
        return _parsed(path, yaml.compose)
