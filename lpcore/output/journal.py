"""The append-only record of a run's questions and answers, from which it resumes."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lpcore.errors import InputError, describe

FORMAT_VERSION = 2


def check_version(document: Any, path: Path) -> None:
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} is not a file of lpcore's: it has no format_version.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer lpcore. Upgrade to open it.")


def header(path: Path) -> dict[str, Any] | None:
    """The first line of a journal of lpcore's. None for any other file."""
    with contextlib.suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
        first = json.loads(file.readline())
        if isinstance(first, dict) and {"format_version", "identity"} <= first.keys():
            return first
    return None


def _check_identity(identity: dict[str, Any]) -> None:
    parts: list[Any] = [(identity, ("space", "model", "data", "settings")), (identity["settings"], ("set",))]
    parts += [(data, ("samples", "content", "order")) for data in identity["data"].values()]
    for part, keys in parts:
        if missing := set(keys) - part.keys():
            raise KeyError(min(missing))


def _key(question: str, arguments: Any) -> str:
    return json.dumps([question, arguments], sort_keys=True)


class Journal:
    """A header line that says what the run is of, then a line for each answer."""

    def __init__(self, path: Path, check: Callable[[dict[str, Any]], object] = lambda entry: None) -> None:
        """`check` raises for an entry that is not whole."""
        self.version = FORMAT_VERSION
        self._path = path
        self._entries: dict[str, dict[str, Any]] = {}
        self.identity: dict[str, Any] | None = None
        content = path.read_bytes() if path.exists() else b""
        self._length = content.rfind(b"\n") + 1  # a kill can leave half a line, which is dropped
        if (stated := header(path)) is not None:
            check_version(stated, path)
        try:
            lines = [json.loads(line) for line in content[: self._length].splitlines() if line.strip()]
            if lines:
                self.version, self.identity = lines[0]["format_version"], lines[0]["identity"]
                _check_identity(lines[0]["identity"])
            for entry in lines[1:]:
                check(entry)
                if entry.get("failure", {}).get("kind") != "resources":
                    self._entries[_key(entry["question"], entry["arguments"])] = entry
        except (InputError, ValueError, KeyError, AttributeError, TypeError, RecursionError) as error:
            raise InputError(
                f"The journal {path} is damaged ({describe(error)}). Start again with --overwrite."
            ) from error

    def find(self, question: str, arguments: Any) -> dict[str, Any] | None:
        return self._entries.get(_key(question, arguments))

    def asked(self, question: str) -> Iterator[dict[str, Any]]:
        return (entry for entry in list(self._entries.values()) if entry["question"] == question)

    def add(self, entry: dict[str, Any]) -> None:
        # The header comes with the first answer, so that a run refused for bad input leaves no run behind.
        first = [] if self._length else [{"format_version": FORMAT_VERSION, "identity": self.identity}]
        content = "".join(json.dumps(line, allow_nan=False) + "\n" for line in [*first, entry]).encode()
        with self._path.open("ab") as file:
            file.truncate(self._length)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._length += len(content)
        self._entries[_key(entry["question"], entry["arguments"])] = entry
