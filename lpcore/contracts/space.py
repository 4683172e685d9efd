"""Spaces, which turn a recipe into a model, the adaptors that open them, and what else some spaces can tell."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable

from attrs import Factory, field, frozen

from lpcore.contracts.data import Arrays, Batch
from lpcore.contracts.device import Call, DeviceFacts, call_here
from lpcore.contracts.model import Model, Runtime
from lpcore.contracts.recipe import Amount, Layout, Override, Recipe, SiteCost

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
    """The threads that the model will be deployed on, and on which speed is to be judged."""
    seed: int
    progress: Progress
    objective: str = "latency"
    amount: Amount = field(factory=Amount)
    train_fn: Callable[..., Any] | None = None
    """For a space that trains as it builds."""
    source: Model | None = None
    """The user's model as its own framework runs it, for a space that needs more than the exported file."""
    cores: int = field(default=Factory(lambda self: self.threads, takes_self=True))
    """The cores that the space may use for its own work."""
    model_key: Callable[[], str | None] = lambda: None
    """A hash of the model and of what runs it, under which results may outlast the run. None if they may not."""
    sketch: bool = False
    """Only the speed and size of its models will count, so it may skip what serves accuracy alone."""
    device: DeviceFacts | None = None
    """What the target `host` stands for, where that is another machine."""
    call: Call = call_here
    """Reaches the place where models are timed, for profiles."""

    @property
    def runtime(self) -> Runtime:
        """How the model will run once it is deployed."""
        return Runtime(self.threads, self.target, device=self.device)

    @property
    def working(self) -> Runtime:
        """How to run a model for the space's own work."""
        return Runtime(self.cores, self.target, device=self.device)


class Space(Protocol):
    """Lists what can be chosen about a model, and builds the model of any recipe."""

    @property
    def layout(self) -> Layout: ...

    def build(self, recipe: Recipe, folder: Path) -> Path:
        """Save the model of a complete recipe in an empty folder, the same bytes each time."""


class OpensSpace(Protocol):
    """Opens a space for a model."""

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        """Open the space that `request.kind` names."""


class Adaptor(OpensSpace, Protocol):
    """A backend: it loads a framework's models, and opens the spaces that its descriptor lists."""

    def load(self, source: Any, runtime: Runtime) -> Model:
        """Load a path or a framework's object without changing it, raising `InputError` for a bad one."""


@runtime_checkable
class Costed(Protocol):
    """A space that can say what each site costs."""

    def costs(self, recipe: Recipe, *, timed: bool) -> Mapping[str, SiteCost]:
        """The cost of each site, by name. Seconds are measured only when `timed`."""


@runtime_checkable
class Inspectable(Protocol):
    """A space that can dump tensors."""

    def tensors(self, recipe: Recipe, batch: Batch) -> Arrays:
        """Each site's output, by site name. Sites whose output cannot be reached are left out."""


@runtime_checkable
class Previews(Protocol):
    """A space whose recipes can be tried in memory, far sooner than they can be built."""

    def preview(self, recipe: Recipe) -> Model | None:
        """The recipe's model, for probes and estimates. It need not be fast, and nothing is trained for it.

        None where building it is as quick.
        """


@runtime_checkable
class Describes(Protocol):
    """A space that can say what a recipe did to the model."""

    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        """Plain facts about the winner, which `result.json` holds under the name of the space."""


@runtime_checkable
class Illustrates(Protocol):
    """A space that has figures for the report."""

    def illustrate(self, recipe: Recipe) -> Mapping[str, Any]:
        """Figures about the winner that only the report shows."""


@frozen
class Coverage:
    """How much of a model a recipe changes."""

    weight_share: float
    time_share: float | None
    """The share of the original's run time that was spent in the changed sites."""
    unconverted: Mapping[str, str]
    """The reason, for each operator that was left as it is."""
    integer_operators: int | None = None
    """lpcore counts them in the saved model, where its backend can."""
    rewritten: bool = False
    """lpcore copies it from `Layout.rewrites`."""
    options: Mapping[str, int] | None = None
    """How many of the changed sites have each option. lpcore counts them in the recipe."""


@runtime_checkable
class HasCoverage(Protocol):
    """A space that can say what a recipe leaves as it is, and why."""

    def coverage(self, recipe: Recipe) -> Coverage: ...
