"""A process on the device that holds one model, or makes one call."""

from __future__ import annotations

import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from lpcore.device import wire
from lpcore.process import machine
from lpcore.serving.host import Host
from lpcore.stopwatch import shapes_of, steady_seconds


class Worker:
    def __init__(self) -> None:
        self._feeds: dict[str, Any] = {}
        self._warm: set[object] = set()

    def call(self, source: str, name: str, arguments: Sequence[Any]) -> Any:
        """Calls a function or class of a driver."""
        sys.modules["lpcore_driver"] = driver = types.ModuleType("lpcore_driver")
        exec(compile(source, "<driver>", "exec"), vars(driver))
        return getattr(driver, name)(*arguments)

    def open(self, source: str, name: str, arguments: Sequence[Any]) -> None:
        self._runner = self.call(source, name, arguments)

    def run(self, feed: Any) -> Any:
        return self._runner.run(feed)

    def hold(self, files: dict[str, str]) -> None:
        """Reads the feeds that later calls name by their keys."""
        self._feeds.update({key: wire.unpack(Path(path).read_bytes()) for key, path in files.items()})

    def seconds(self, keys: Sequence[str]) -> float:
        feeds = [self._feeds[key] for key in keys]
        for feed in feeds:  # a process that stands in for a lost one has not seen the warming up
            if shapes_of(feed) not in self._warm:
                self._warm.add(shapes_of(feed))
                self._runner.ready(feed)()
        return steady_seconds(self._runner.ready, feeds)

    def peak_memory(self, keys: Sequence[str]) -> int:
        for key in keys:
            self._runner.run(self._feeds[key])
        return machine.peak_memory()

    def serve(self, keys: Sequence[str], method: str, arguments: Sequence[Any]) -> Any:
        """Calls a method of a `Host` of those feeds."""
        if not hasattr(self, "_host"):
            self._host = Host(self._runner.ready, [self._feeds[key] for key in keys])
        return getattr(self._host, method)(*arguments)


def answer_calls(pipe: IO[bytes]) -> None:
    worker = Worker()
    while True:
        method, arguments = wire.unpack(wire.receive(pipe))
        try:
            answer = wire.pack({"value": getattr(worker, method)(*arguments)})
        except Exception as error:
            lacks = error.name if isinstance(error, ModuleNotFoundError) else None
            answer = wire.pack({"error": f"{type(error).__name__}: {error}", "lacks": lacks})
        wire.send(pipe, answer)
