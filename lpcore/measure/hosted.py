"""A model of another backend, in a process of its own, so that two runtimes share no threads and no crash."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lpcore.contracts import (
    Arrays,
    Batch,
    Deployed,
    Deployment,
    Load,
    Model,
    Opening,
    Runtime,
    Travels,
    timed,
)
from lpcore.errors import LpcoreError
from lpcore.process.child import Child


def deployment_of(model: Model) -> Deployment:
    return model.deployment if isinstance(model, Deployed) else Deployment()


class ModelHost:
    """The child's side of a `HostedModel`."""

    def __init__(self, load: Load, path: Path, runtime: Runtime) -> None:
        self._model = load(path, runtime)
        self.run = self._model.run

    def facts(self) -> tuple[Any, ...]:
        model = self._model
        return list(model.inputs), list(model.outputs), list(model.files), deployment_of(model)

    def seconds(self, feeds: Sequence[Arrays]) -> tuple[float, list[Mapping[str, float]]]:
        return timed(self._model, feeds)

    def opening(self, runtime: Runtime, work: Path) -> Opening:
        assert isinstance(self._model, Travels)
        return self._model.opening(runtime, work)


class HostedModel:
    """A `Model` that is `Hosted`. Its process is paused between calls, or spinning threads would slow its rivals."""

    def __init__(self, load: Load, path: Path, runtime: Runtime) -> None:
        self.load, self._child = load, Child(ModelHost, load, path, runtime, pausable=True)
        self.close = self._child.close
        self.figures: Sequence[Mapping[str, float]] = ()
        self.inputs, self.outputs, self.files, self.deployment = self._call("facts")

    def _call(self, method: str, *arguments: object) -> Any:
        answer = self._child.call(method, *arguments)
        self._child.pause()
        return answer

    def run(self, inputs: Arrays) -> Arrays:
        return dict(self._call("run", inputs))

    def seconds(self, batches: Sequence[Batch]) -> float:
        seconds, self.figures = self._call("seconds", [batch.inputs for batch in batches])
        return float(seconds)

    def opening(self, runtime: Runtime, work: Path) -> Opening:
        opening: Opening = self._call("opening", runtime, work)
        return opening

    @property
    def native(self) -> Any:
        raise LpcoreError("The model runs in another process, which has its native object.")

    def save(self, folder: Path) -> Path:
        raise LpcoreError("The model runs in another process, and is saved already.")
