"""Spaces, which turn a recipe into a model, and the adaptors that open them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from attrs import field, frozen

from lpcore.contracts.data import Batch
from lpcore.contracts.model import Model, Runtime
from lpcore.contracts.recipe import Amount, Layout, Override, Recipe

Resource: TypeAlias = Literal["seconds", "bytes", "memory"]
Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with (task, done, total) during long work. It shows signs of life, and may raise to stop it."""


@frozen(kw_only=True)
class SpaceRequest:
    """The job that a space is opened for."""

    kind: str
    options: Any
    """An instance of the options class that the adaptor's descriptor, or else the space's, gives."""
    work: Path
    """A folder for costly results. A space that is opened again finds there what it left."""
    calibration: Sequence[Batch]
    """Read from disk on demand. Empty when the user gave no data."""
    samples: Sequence[Batch]
    """A few batches for checks and profiles; made up when the user gave no data."""
    resources: frozenset[Resource]
    """What the objective and the limits ask to save."""
    approach: str
    target: str
    overrides: Sequence[Override]
    threads: int
    seed: int
    progress: Progress
    objective: str = "latency"
    amount: Amount = field(factory=Amount)
    train_fn: Callable[..., Any] | None = None
    """For a space that trains as it builds."""
    source: Model | None = None
    """The user's model as its own framework runs it, for a space that needs more than the exported file."""


class Space(Protocol):
    @property
    def layout(self) -> Layout: ...

    def build(self, recipe: Recipe, folder: Path) -> Path:
        """Save the model of a complete recipe in an empty folder, the same bytes each time."""


class OpensSpace(Protocol):
    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        """Open the space that `request.kind` names."""


class Adaptor(OpensSpace, Protocol):
    """A backend: it loads a framework's models, and opens the spaces that its descriptor lists."""

    def load(self, source: Any, runtime: Runtime) -> Model:
        """Load a path or a framework's object without changing it, raising `InputError` for a bad one."""
