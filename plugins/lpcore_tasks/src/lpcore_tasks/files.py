"""Text and JSON files, read within limits."""

import codecs
import io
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


@contextmanager
def _readable(path: Path, limit: int) -> Iterator[None]:
    try:
        if path.stat().st_size > limit:
            raise InputError(
                f"{path} is larger than the limit of {limit // 1024**2} MiB. Use a sample of it."
            )
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_bytes(path: Path) -> bytes:
    with _readable(path, MAX_BYTES):
        return path.read_bytes()


def read_lines(path: Path, encoding: str | None = None, limit: int = MAX_BYTES) -> Iterator[str]:
    """Each line, with \\n for any line end. A byte-order mark goes before `encoding`, and that before UTF-8."""
    encoding, count = encoding or "utf-8", 0
    with _readable(path, limit), path.open("rb") as file:
        try:
            named = webencodings.Encoding(encoding, codecs.lookup(encoding))
            codec = webencodings.decode(file.peek(4)[:4], named)[1].codec_info.name
            with io.TextIOWrapper(file, codec) as text:
                for count, line in enumerate(text, 1):
                    if "\0" in line:
                        raise InputError(
                            f"{path} is not {encoding} text. Save it as UTF-8, or name its --encoding, "
                            "such as utf-16-le."
                        )
                    yield (line if count > 1 else line.lstrip("\ufeff")).rstrip("\x1a")
        except LookupError as error:
            raise InputError(
                f"Unknown encoding {encoding!r}. Use a name such as cp1252 or shift_jis."
            ) from error
        except UnicodeError as error:
            # The decoder works ahead of the lines that it has given.
            ahead = error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
            raise InputError(
                f"{path}, line {count + ahead + 1}, is not {getattr(error, 'encoding', encoding)} text. Name the "
                "file's encoding: --encoding cp1252 is right for Excel and Notepad in Western languages."
            ) from error


def read_text(path: Path, encoding: str | None = None, limit: int = MAX_BYTES) -> str:
    return "".join(read_lines(path, encoding, limit))


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank. `splitlines` would also break at characters that text may hold."""
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def read_json_values(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Each top-level value of a JSON or JSON Lines file, with the line where it starts. JSON Lines stream."""
    lines, is_empty = read_lines(path, encoding), True
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        is_empty = False
        try:
            values = [(number, json.loads(line))]
        except (ValueError, RecursionError):  # the value goes on over several lines
            values = _json_values(path, "".join(["\n" * (number - 1), line, *lines]).rstrip())
        yield from values
    if is_empty:
        raise empty(path)


def _json_values(path: Path, text: str) -> list[tuple[int, Any]]:
    decoder, values, line, start, end = json.JSONDecoder(), [], 1, 0, 0
    while end < len(text):
        while text[end].isspace():
            end += 1
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = (
                "it is nested too deeply"
                if isinstance(error, RecursionError)
                else str(error).partition(" (char")[0]
            )
            raise InputError(f"{path} is not valid JSON: {cause}. Repair it or save it again.") from error
        values.append((line, value))
    return values


def read_json_object(path: Path, encoding: str | None = None) -> dict[str, Any]:
    (_, value), *others = read_json_values(path, encoding)
    if others or not isinstance(value, dict):
        raise InputError(f"{path} must hold one JSON object. Check that it is the right file.")
    return value


def read_config(path: Path | None) -> dict[str, Any]:
    """The JSON object of a file that a model may lack. Empty if it does."""
    return read_json_object(path) if path else {}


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
