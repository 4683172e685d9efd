"""What a space can tell beside its layout and its models. Each protocol is optional."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from attrs import frozen

from lpcore.contracts.data import Arrays, Batch
from lpcore.contracts.model import Model
from lpcore.contracts.recipe import Recipe, SiteCost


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

    def preview(self, recipe: Recipe) -> Model:
        """The recipe's model, for probes and estimates. It need not be fast, and nothing is trained for it."""


@runtime_checkable
class Describes(Protocol):
    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        """Plain facts about the winner, which `result.json` holds under the name of the space."""


@runtime_checkable
class Illustrates(Protocol):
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


@runtime_checkable
class HasCoverage(Protocol):
    """A space that can say what a recipe leaves as it is, and why."""

    def coverage(self, recipe: Recipe) -> Coverage: ...
