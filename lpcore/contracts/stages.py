"""What a model can offer to the stages that come before a search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast, runtime_checkable

from attrs import frozen

from lpcore.contracts.data import Arrays, Batch
from lpcore.contracts.model import Model
from lpcore.contracts.space import Progress, SpaceRequest

Route: TypeAlias = Callable[[Path, Arrays], Path]
"""Writes a model, given a path that lacks its suffix and an example of the inputs. Returns the whole path."""


@runtime_checkable
class Bindable(Protocol):
    """A model that is code, so that only data can tell its inputs. Until then their dtype is "any"."""

    def bound(self, examples: Sequence[Batch]) -> Model:
        """The model with the inputs and outputs that the examples show. There may be none."""


class OpenModel(ABC):
    """A base for `Bindable` models, which runs, saves and exports one by binding it first."""

    @abstractmethod
    def bound(self, examples: Sequence[Batch]) -> Any:
        """Returns a `Model` that `Exports`, as `Bindable.bound` does."""

    def run(self, inputs: Arrays) -> Arrays:
        return cast(Model, self.bound([Batch(inputs)])).run(inputs)

    def save(self, folder: Path) -> Path:
        return cast(Model, self.bound(())).save(folder)

    def routes(self, to: str | None) -> Mapping[str, Route]:
        return cast(Exports, self.bound(())).routes(to)


@runtime_checkable
class Exports(Protocol):
    """A model that can be written in another format."""

    def routes(self, to: str | None) -> Mapping[str, Route]:
        """Ways to write the model, by name and best first. lpcore takes the first that passes its check.

        `to` is one of the descriptor's `exports`. None asks for a file of this backend that runs without the
        model's code, and gives no routes where the model is such a file already.
        """


@frozen
class Conversion:
    """A file that was checked against its source."""

    path: Path
    route: str
    errors: Mapping[str, float]
    """The worst error of each output, relative to its norm."""
    checked: tuple[str, ...]
    """The shapes of each set of inputs that it was checked on."""

    def __str__(self) -> str:
        shapes = ", ".join(dict.fromkeys(self.checked))
        errors = ", ".join(f"{name} {error:.1e}" for name, error in self.errors.items())
        return (
            f"{self.path} matches its source (route: {self.route}).\n"
            f"  Checked on {len(self.checked)} inputs: {shapes}.\n"
            f"  Worst error of each output, relative to its norm: {errors}."
        )


@runtime_checkable
class ExportsItself(Protocol):
    """A model that writes its files and checks them by its own means. They then stand for it, also as the baseline."""

    def export(self, examples: Sequence[Batch], folder: Path, progress: Progress) -> Callable[[], Conversion]:
        """Writes them, in a process of its own. What it returns checks them, once that has ended."""


@runtime_checkable
class Trainable(Protocol):
    """A model that can be trained before a search."""

    def trained(self, train_fn: Callable[[Any], Any], request: SpaceRequest) -> Model:
        """A copy that `train_fn` has trained under a simulation of what the space will do to it."""


class Converter(Protocol):
    """Exports a model, and checks the file against it."""

    def export(
        self, model: Model, to: str | None, data: Sequence[Batch], stem: Path, load: Any, progress: Progress
    ) -> Conversion:
        """Writes a model by one of its routes, and checks what `load` makes of that file against it."""

    def write(self, model: Any, settings: Any, registry: Any, progress: Progress) -> Conversion:
        """Does the whole of `lpcore.convert`."""
