"""A model as it runs on the device."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lpcore import Arrays, Batch, LpcoreError, Model, Opening
from lpcore.data.raw import digest
from lpcore.device import wire
from lpcore.device.channel import source_of
from lpcore.device.link import Link
from lpcore.device.process import Process


class RemoteModel(Process):
    """A `Model` that `TimesItself`. It is loaded when it is used, and again after `close`."""

    figures: Sequence[Mapping[str, float]] = ()

    def __init__(
        self, link: Link, model: Model, opening: Opening, make_room: Callable[["RemoteModel"], None]
    ) -> None:
        super().__init__(link, opening.environment, builds=opening.on_gpu)
        self.inputs, self.outputs, self.files = model.inputs, model.outputs, model.files
        self._make_room, self._opening, self.on_gpu = make_room, opening, opening.on_gpu
        self._held: set[str] = set()

    def started(self) -> None:
        module, _, name = self._opening.runner.partition(":")
        self._held = set()
        self.ask("open", source_of(module), name, self._link.arrived(self._opening.arguments))

    def _keys(self, batches: Sequence[Batch]) -> list[str]:
        """The names under which the worker holds the batches' inputs."""
        keys = [digest(batch.inputs).hex() for batch in batches]
        if new := {key: batch for key, batch in zip(keys, batches, strict=True) if key not in self._held}:
            contents = {f"inputs-{key}/feed": (key, wire.pack(batch.inputs)) for key, batch in new.items()}
            self.ask("hold", dict(zip(new, self._link.send(contents), strict=True)))
            self._held.update(new)
        return keys

    def on(self, batches: Sequence[Batch], method: str, *arguments: Any) -> Any:
        """Calls a method of the worker that takes inputs which it holds."""
        return self.call(method, lambda: (self._keys(batches), *arguments))

    def seconds(self, batches: Sequence[Batch]) -> float:
        return float(self.on(batches, "seconds"))

    def run(self, inputs: Arrays) -> Arrays:
        self._make_room(self)
        outputs = self.call("run", lambda: (inputs,))
        return {spec.name: outputs[spec.name] for spec in self.outputs}

    @property
    def native(self) -> Any:
        raise LpcoreError("The model runs on the device, which has its native object.")

    def save(self, folder: Path) -> Path:
        raise LpcoreError("The model runs on the device, and is saved already.")
