"""The device that will run the model, and how a backend's code gets there.

A backend that can be timed on a device has a *driver*: a module for Python 3.8 or later that imports only the standard
library, NumPy and the runtime. Its source is sent to the device. What its functions take and return is made of JSON's
values, bytes and arrays.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from attrs import field, frozen

GPU_TARGETS = ("cuda", "tensorrt", "webgpu")
ENGINE_SECONDS = 3600.0  # for which a runtime may compile a model for a GPU without counting as hung


@frozen(kw_only=True)
class DeviceFacts:
    """What a device says of itself. A recipe keeps it, since the model's bytes depend on it."""

    processor: str
    board: str | None = None
    system: str
    architecture: str
    instructions: tuple[str, ...] = ()
    cores: int
    python: str
    emulated: bool = False
    """Its outputs are real, and its times and memory are not."""
    runtimes: Mapping[str, Mapping[str, Any]] = field(factory=dict, hash=False)
    """By backend: what the `probe` of its descriptor found, with the runtime's `name` and `version`."""

    @property
    def name(self) -> str:
        cores = f"{self.cores} core{'s' * (self.cores != 1)}"
        return ", ".join(filter(None, (self.board, self.processor, cores, self.system)))

    @property
    def software(self) -> str:
        runtimes = (f"{own.get('name')} {own.get('version')}" for own in self.runtimes.values())
        return ", ".join([f"Python {self.python}", *runtimes])


@frozen
class Shipment:
    """A model's files, the main one first. As a driver's argument, it is the path of that file on the device."""

    files: Sequence[Path]

    def __fspath__(self) -> str:
        return str(self.files[0])


@frozen
class Opening:
    """How a device opens a saved model."""

    runner: str
    """A driver's class or function, as "module:Name". Its result has a `Model`'s `run`, and `Preloads`."""
    arguments: Sequence[Any]
    environment: Mapping[str, str] = field(factory=dict)
    on_gpu: bool = False
    """The model is always scored there, and may take an hour to build its engine."""


Call: TypeAlias = Callable[..., Any]
"""Given a driver's function and its arguments, returns what that does where the model is timed."""


def call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
