"""What entries are known by: the content of all that they depend on."""

import functools
import hashlib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xxhash

from lpcore import files
from lpcore.process import machine


def key_of(*parts: object) -> str:
    """A hash of values whose `repr` says all about them."""
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def content_of(paths: Iterable[Path]) -> list[str]:
    quick: Any = xxhash.xxh3_128

    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return str(hashlib.file_digest(file, quick).hexdigest())

    return list(map(digest, files.files_under(paths)))


@functools.cache
def setting(package: str) -> str:
    """A hash of the CPU, the installed versions, and the code of lpcore and of a plugin's package."""
    installed = sorted(path.name for entry in sys.path for path in Path(entry).glob("*.dist-info"))
    code = content_of([*_sources("lpcore"), *_sources(package)])
    processor = machine.description()["processor"], sorted(machine.instructions())
    return key_of(processor, sys.version, sorted(set(installed)), code)


def _sources(package: str) -> list[Path]:
    spec = (
        getattr(sys.modules[package], "__spec__", None)
        if package in sys.modules
        else importlib.util.find_spec(package)
    )
    if spec is None or spec.origin is None:
        return []
    origin = Path(spec.origin)
    return sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
