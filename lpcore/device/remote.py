"""A `Device`: its facts, calls to drivers, and the models that it holds."""

import weakref
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from lpcore import DeviceFacts, DeviceRequest, Model, Progress, Runtime, Travels
from lpcore.config.values import typed
from lpcore.device.channel import source_of
from lpcore.device.link import Link
from lpcore.device.model import RemoteModel
from lpcore.device.process import Process


class RemoteDevice:
    def __init__(self, request: DeviceRequest, progress: Progress) -> None:
        self._link = link = Link(request, progress)
        self.close, self.leave = link.close, link.leave
        self._models = weakref.WeakKeyDictionary[Model, RemoteModel]()
        self._loaded: list[RemoteModel] = []

    def describe(self) -> DeviceFacts:
        (link := self._link).open()
        facts: DeviceFacts = typed(link.insisting(lambda: link.ask("facts")), DeviceFacts, "the device")
        return facts

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        link, source = self._link, source_of(function.__module__)
        with closing(Process(link, builds=link.request.has_gpu)) as process:
            return process.call("call", lambda: (source, function.__name__, link.arrived(arguments)))

    def model(self, model: Model, runtime: Runtime, work: Path) -> RemoteModel:
        if model not in self._models:
            self._models[model] = self.fresh(model, runtime, work)
        return self._models[model]

    def fresh(self, model: Model, runtime: Runtime, work: Path) -> RemoteModel:
        """The model in a process that nothing else has used."""
        assert isinstance(model, Travels)
        return RemoteModel(self._link, model, model.opening(runtime, work), self._make_room)

    def keep_only(self, *needed: RemoteModel) -> None:
        """Unloads the other models, since a device has little memory."""
        for other in self._loaded:
            if other not in needed:
                other.close()
        self._loaded = list(needed)

    def _make_room(self, model: RemoteModel) -> None:
        """Unloads the other models before one is loaded, but for the first, which is the baseline."""
        if model not in self._loaded:
            self.keep_only(*self._loaded[:1], model)
