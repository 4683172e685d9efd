"""Text and JSON files, read within limits."""

import codecs
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings

from lpcore import InputError

MAX_BYTES = 2 * 1024**3
MAX_EXPANSION = 500  # times a compressed file's size...
ALWAYS_ALLOWED = 2**28  # ...once it expands past this many bytes

logger = logging.getLogger("lpcore")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(
                f"{path} is larger than the limit of {limit // 1024**2} MiB. Use a sample of it."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_text(path: Path, encoding: str | None = None, limit: int = MAX_BYTES) -> str:
    """The text, with every kind of line end as \\n. A byte-order mark goes before `encoding`, and that before UTF-8."""
    raw, encoding = read_bytes(path, limit), encoding or "utf-8"
    try:
        text, _ = webencodings.decode(raw, webencodings.Encoding(encoding, codecs.lookup(encoding)), "strict")
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Use a name such as cp1252 or shift_jis.") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}, is not {error.encoding} text. Name the file's encoding: --encoding cp1252 is "
            "right for Excel and Notepad in Western languages."
        ) from error
    if "\0" in text:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its --encoding, such as utf-16-le."
        )
    return str(text).lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank. `splitlines` would also break at characters that text may hold."""
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def read_json_values(path: Path, encoding: str | None = None) -> list[tuple[int, Any]]:
    """Each top-level value of a JSON or JSON Lines file, with the line where it starts."""
    text, decoder = read_text(path, encoding).rstrip(), json.JSONDecoder()
    values, line, start, end = [], 1, 0, 0
    while end < len(text):
        while text[end].isspace():
            end += 1
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(f"{path} is not valid JSON: {cause}. Repair it or save it again.") from error
        values.append((line, value))
    if not values:
        raise empty(path)
    return values


def read_json_object(path: Path, encoding: str | None = None) -> dict[str, Any]:
    (_, value), *others = read_json_values(path, encoding)
    if others or not isinstance(value, dict):
        raise InputError(f"{path} must hold one JSON object. Check that it is the right file.")
    return value


def check_expansion(path: Path, expanded: int) -> None:
    """Refuses a small file that decompresses to a huge one."""
    if expanded > ALWAYS_ALLOWED and expanded > MAX_EXPANSION * path.stat().st_size:
        raise InputError(
            f"{path} expands to more than {MAX_EXPANSION} times its size. If that is meant, save it as CSV."
        )


def empty(path: Path | str) -> InputError:
    return InputError(f"{path} holds no samples. Check that it is the right file or folder.")


@contextmanager
def expecting(path: Path | str, form: str) -> Iterator[None]:
    """Turns a missing key or a wrong type, met while walking a parsed file, into a message."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not {form}: {cause}. Check that it is the right file.") from error
