"""Functions that users name as FILE.py:FUNCTION."""

import functools
import hashlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from lpcore.errors import InputError, LpcoreError, describe, unknown


def split_reference(value: object) -> tuple[Path, str] | None:
    match = isinstance(value, str | Path) and re.fullmatch(r"(.+\.py):(\w+)", str(value), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match else None


def function(value: Any, what: str) -> Callable[..., Any]:
    """A callable as it is, or the one that a reference names."""
    if callable(value):
        return value  # type: ignore[no-any-return]
    if not (reference := split_reference(value)):
        raise InputError(f"{what} must be a function or FILE.py:FUNCTION, not {value!r:.80}.")
    path, name = reference
    if not path.is_file():
        raise InputError(f"{what} names the file {path}, which does not exist.")
    with blamed(str(path)):
        module = _import(path.resolve(), path.read_bytes())
    functions = {key: item for key, item in vars(module).items() if callable(item) and key[:2] != "__"}
    if name not in functions:
        raise unknown(f"function in {path}:", name, functions)
    return functions[name]  # type: ignore[no-any-return]


def returned_model(reference: Path) -> Any:
    """Calls the FILE.py:FUNCTION that stands for a model."""
    with blamed(str(reference)):
        model = function(reference, "The model")()
    return Path(model) if isinstance(model, str) else model


@functools.cache
def _import(path: Path, source: bytes) -> ModuleType:
    name = f"lpcore_user_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:  # so that it can import its neighbours, as a script could
        sys.path.append(str(path.parent))
    exec(compile(source, path, "exec"), vars(module))
    return module


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """Reports an exception in the user's code as bad input, with the line that raised it."""
    try:
        yield
    except (LpcoreError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not f.filename.startswith((str(Path(__file__).parent), sys.base_prefix))]
        place = f" at {own[0].filename}:{own[0].lineno}" if own else ""
        raise InputError(f"{what} failed{place}: {describe(error)}") from error


def identity(value: Any) -> Any:
    """What a resumed run compares, to notice that a function changed. Plain values stand for themselves."""
    if (reference := split_reference(value)) and reference[0].is_file():
        name, code = reference[1], reference[0].read_bytes()
    elif hasattr(value, "__code__"):
        constants = [c for c in value.__code__.co_consts if isinstance(c, int | float | str)]
        name, code = value.__qualname__, value.__code__.co_code + repr(constants).encode()
    else:
        return value if isinstance(value, str | None) else type(value).__qualname__
    return f"{name} (code {hashlib.sha256(code).hexdigest()[:8]})"
