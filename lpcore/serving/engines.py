"""Where a runtime that compiles models keeps its engines from one run to the next."""

from collections.abc import Sequence
from pathlib import Path

from lpcore.cache import keys
from lpcore.cache.folder import ENGINES, Cache


def engine_stem(files: Sequence[Path]) -> Path | None:
    """How the paths of a model's engines start: by its content, which runtimes do not hash. None without a cache."""
    folder = Cache.of_user().place(ENGINES)
    return folder and folder / keys.key_of(keys.setting("lpcore"), keys.content_of(files))
