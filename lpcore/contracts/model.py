"""Models, and what some of them can do beside running."""

import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from attrs import field, frozen

from lpcore.contracts.data import Arrays, Batch, TensorSpec
from lpcore.contracts.device import DeviceFacts, Opening
from lpcore.errors import InputError


@frozen
class Runtime:
    """How a model is to be run."""

    threads: int
    target: str = "portable"
    alone: bool = False
    """No other model takes turns with it, so its idle threads may behave as they do by default."""
    device: DeviceFacts | None = None
    """What the target `host` stands for, where that is another machine. This one computes like it as far as it can."""


@frozen
class Deployment:
    """What a saved model asks of the process that serves it."""

    environment: Mapping[str, str] = field(factory=dict)
    workers: int = 1
    """Threads that take requests from one queue."""
    batch: int = 1
    """The most waiting requests that a worker runs together."""


class Model(Protocol):
    """A loaded model that runs on NumPy arrays."""

    @property
    def inputs(self) -> Sequence[TensorSpec]:
        """The name, type and shape of each input."""

    @property
    def outputs(self) -> Sequence[TensorSpec]:
        """The name, type and shape of each output."""

    @property
    def native(self) -> Any:
        """The framework's own runnable object, which is what an `eval_fn` receives."""

    @property
    def files(self) -> Sequence[Path]:
        """The files it was loaded from, main file first. Empty for a model that is only in memory."""

    def run(self, inputs: Arrays) -> Arrays:
        """Run one batch, and return every output by name, in the model's order.

        A missing input raises `InputError`, as `require_inputs` does.
        """

    def save(self, folder: Path) -> Path:
        """Write the model into a folder, and return the path that loads it."""


def require_inputs(model: Model, given: Arrays) -> None:
    """Raise `InputError` unless `given` has an array for each of the model's inputs."""
    if any(spec.name not in given for spec in model.inputs):
        takes, got = "; ".join(map(str, model.inputs)), ", ".join(map(repr, given))
        raise InputError(f"The model takes {takes}, but was given {got or 'nothing'}.")


@runtime_checkable
class TakesOptionalInputs(Protocol):
    """A model with inputs that have defaults, and so are not among its `inputs`."""

    @property
    def optional_inputs(self) -> Sequence[str]: ...


@runtime_checkable
class CountsCalls(Protocol):
    """A model that knows how often its native object ran, which exposes an `eval_fn` that ignores it."""

    @property
    def calls(self) -> int: ...


@runtime_checkable
class CountsIntegerOperators(Protocol):
    """A model that can show whether what was quantized fell back to float."""

    def integer_operators(self) -> int: ...


@runtime_checkable
class Shareable(Protocol):
    """A model that can be scored on several batches at once."""

    def single_threaded(self) -> Model:
        """A copy that gives the same outputs on one thread, and that several threads may run together."""


@runtime_checkable
class Unloads(Protocol):
    """A model that can make room for another."""

    def unload(self) -> None:
        """Gives the runtime's memory back. The model loads itself again when it is next used."""


@runtime_checkable
class Deployed(Protocol):
    """A model that carries runtime settings."""

    @property
    def deployment(self) -> Deployment: ...


@runtime_checkable
class Varies(Protocol):
    """A model whose runtime picks its arithmetic by the CPU, so that one file gives other outputs elsewhere."""

    def exact(self) -> Model:
        """The same in the types that the file states. An original is scored so."""

    def variants(self) -> Mapping[str, Model | None]:
        """The model as the target's other CPUs would run it, each under words such as "on CPUs with bfloat16".

        None stands for one that this machine cannot run.
        """


@runtime_checkable
class Serves(Protocol):
    """A model whose work in use is not the call that scores it. Timers call `serve` in place of `run`."""

    def serve(self, inputs: Arrays) -> Mapping[str, float]:
        """Does that work, and returns any figures of it, such as `first_token_ms`."""


@runtime_checkable
class Follows(Protocol):
    """A model that answers in steps, each built on those before. Probes lead it along the original's steps."""

    def trail(self, inputs: Arrays) -> Arrays:
        """Its own steps, with what another model needs to be compared at each."""

    def follow(self, inputs: Arrays, trail: Arrays) -> Mapping[str, float]:
        """Figures of how far it differs along a trail. The first is its divergence, as `Diverges` defines that."""


@runtime_checkable
class Preloads(Protocol):
    """A model whose inputs may have to be copied to a GPU, which a timing leaves out."""

    def ready(self, inputs: Arrays) -> Callable[[], object]:
        """Puts the inputs in place. Returns a call that runs the model on them, and waits until that has finished."""


@runtime_checkable
class Travels(Protocol):
    """A saved model that a device can run without lpcore."""

    def opening(self, runtime: Runtime, work: Path) -> Opening:
        """How `runtime.device` opens it. A file that has to be made for that goes under `work`."""


def workload(model: Model) -> Callable[[Arrays], Callable[[], Any]]:
    """What makes the timed call for some inputs."""
    if isinstance(model, Preloads):
        return model.ready
    work = model.serve if isinstance(model, Serves) else model.run
    return lambda inputs: functools.partial(work, inputs)


def exact(model: Model) -> Model:
    return model.exact() if isinstance(model, Varies) else model


Load: TypeAlias = Callable[[Path, Runtime], Model]
"""Loads a saved model with the run's backend and options. It can be pickled, for another process."""
Outputs: TypeAlias = Generator[tuple[Batch, Arrays], None, None]
Runs: TypeAlias = Callable[[Model, Sequence[Batch], Sequence[int]], Outputs]
"""Gives the numbered batches with a model's outputs, in order."""
