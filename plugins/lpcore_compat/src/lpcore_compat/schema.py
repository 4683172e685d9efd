"""Checks a foreign file against its layout, and keeps track of which keys were put to use."""

import difflib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from attrs import define, field, frozen

from lpcore import InputError

log = logging.getLogger("lpcore")

Leaf: TypeAlias = Callable[[Any], Any]
"""Converts a value, or raises a `ValueError` whose text follows the key's name."""
Schema: TypeAlias = "Leaf | Section | Mapping[str, Schema]"


class Lined(dict[str, Any]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}


@frozen
class Section:
    keys: Mapping[str, Schema] = field(factory=dict)
    others: "Schema | None" = None
    """For keys that the user names."""
    required: tuple[str, ...] = ()
    bare: str | None = None
    """The key that a lone value stands for, as in `strategy: basic`."""
    tag: str | None = None
    """A key whose value names the section that its siblings belong to, as in `type: ImageFolder`."""


def nearest(name: object, known: Iterable[str]) -> str:
    by_lower = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(str(name).lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "Leave it out."


@define
class Entry:
    """A key with its checked value, which for a section is a dict of entries. Reading one marks it as used."""

    origin: str
    line: int | None
    name: str
    value: Any = None
    is_section: bool = False
    used: bool = False
    reason: str = ""

    @property
    def entries(self) -> dict[str, "Entry"]:
        return self.value if self.is_section else {}

    def find(self, *paths: str) -> "Entry | None":
        """The first of some dotted paths that is given. It is not marked."""
        for path in paths:
            entry: Entry | None = self
            for key in path.split("."):
                entry = entry and entry.entries.get(key)
            if entry:
                return entry
        return None

    def get(self, *paths: str, default: Any = None) -> Any:
        entry = self.find(*paths)
        return entry.take() if entry else default

    def take(self) -> Any:
        self.used = True
        return {key: entry.take() for key, entry in self.entries.items()} if self.is_section else self.value

    def ignore(self, reason: str) -> None:
        self.used, self.reason = False, reason
        for entry in self.entries.values():
            entry.ignore("")

    def say(self, text: str) -> str:
        place = f"{self.origin}, line {self.line}" if self.line else self.origin
        return f"{place}: {self.name or 'The configuration'} {text}"

    def error(self, text: str) -> InputError:
        return InputError(self.say(text))

    def warn(self, text: str) -> None:
        log.warning("%s", self.say(text))

    def warn_of_unused(self, reasons: Mapping[str, str]) -> None:
        """Warns of each key that had no effect. `reasons` are by the last part of a key's name."""
        for entry in (idle for own in self.entries.values() for idle in own._unused()):
            reason = entry.reason or reasons.get(entry.name.rpartition(".")[2])
            entry.warn(f"has no effect here{f': {reason}' if reason else ''}.")

    def _is_idle(self) -> bool:
        return not self.used and all(entry._is_idle() for entry in self.entries.values())

    def _has_reason(self) -> bool:
        return bool(self.reason) or any(entry._has_reason() for entry in self.entries.values())

    def _unused(self) -> Iterator["Entry"]:
        """The entries to warn of. An idle section stands for its keys, unless one of them has a reason of its own."""
        if not self._is_idle() or (not self.reason and self._has_reason()):
            yield from (idle for entry in self.entries.values() for idle in entry._unused())
        elif self.value != {} or self.reason:
            yield self


def checked(value: Any, schema: Schema, origin: str, name: str = "", line: int | None = None) -> Entry:
    entry = Entry(origin, line, name)
    if callable(schema):
        try:
            entry.value = schema(value)
        except ValueError as error:
            raise entry.error(str(error)) from error
        return entry
    section = schema if isinstance(schema, Section) else Section(schema)
    given = _as_mapping(value, section, entry)
    entry.value, entry.is_section = {}, True
    for key, item in given.items():
        place = (origin, f"{name}.{key}".lstrip("."), getattr(given, "lines", {}).get(key, line))
        if (inner := section.keys.get(key, section.others)) is None:
            raise Entry(origin, place[2], place[1]).error(f"is not a known key. {nearest(key, section.keys)}")
        if item is not None or not callable(inner):
            entry.value[key] = checked(item, inner, *place)
    for key in (key for key in section.required if key not in entry.value):
        raise entry.error(f"needs the key {key}.")
    return entry


def _as_mapping(value: Any, section: Section, entry: Entry) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        if section.bare is None:
            raise entry.error(f"must hold `key: value` lines, and not {value!r:.60}.")
        return {section.bare: value}
    if section.tag is None or section.tag not in value:
        return value
    outer, inner, kind = Lined(), Lined(), str(value[section.tag])
    inner.update({key: item for key, item in value.items() if key != section.tag})
    inner.lines = getattr(value, "lines", {})
    outer[kind], outer.lines[kind] = inner, inner.lines.get(section.tag, 0)
    return outer


def located(entry: Entry) -> Path:
    """An entry's path. It starts from the working folder, as in both tools, unless it is only found beside the file."""
    path = Path(os.path.expanduser(entry.take()))  # noqa: PTH111 - which leaves an unknown ~name alone
    beside = Path(entry.origin).parent / path
    return (beside if os.path.exists(beside) and not os.path.exists(path) else path).absolute()  # noqa: PTH110
