"""Keeps the graphs of a model that generates together, where lpcore would pick one."""

import importlib.util
from collections.abc import Callable
from pathlib import Path

from lpcore.hub import WEIGHTS, Repository, parse_name, read_object
from lpcore_generation import folders


class WholeModel:
    def locate(self, given: Path, can_load: Callable[[Path], bool]) -> Path | None:
        if given.exists():
            return given if folders.holds_graphs(given) else None
        if not (name := parse_name(given.as_posix())) or name.file:
            return None
        repository = Repository(name)
        config = repository.fetch([folders.CONFIG]).get(folders.CONFIG)
        if not (config and folders.generates(read_object(config))):
            return None
        if importlib.util.find_spec("torch") and any(map(repository.has, WEIGHTS)):
            return None
        repository.fetch_companions()
        graphs = folders.layout(repository.has)
        repository.fetch(graph + ending for graph in graphs for ending in ("", "_data", ".data"))
        return config.parent if folders.holds_graphs(config.parent) else None
