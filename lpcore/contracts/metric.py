"""Metrics: how good a model's answers are."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from attrs import frozen

from lpcore.contracts.data import Array, Arrays, Batch


@frozen(eq=False)
class Observation:
    """A model's outputs on one batch."""

    batch: Batch
    outputs: Arrays
    reference: Arrays
    """The original model's outputs on the batch. Empty unless the metric `needs_reference`."""


class Metric(Protocol):
    """Turns each sample into a row of numbers, and any set of rows into a value.

    lpcore keeps the rows. It calls `value` on subsets of them, in any order, for intervals and early stops.
    """

    @property
    def higher_is_better(self) -> bool: ...

    @property
    def needs_labels(self) -> bool: ...

    @property
    def needs_reference(self) -> bool: ...

    def rows(self, observation: Observation) -> Array:
        """Return a row for each sample, as `[samples]` or `[samples, width]`, with one width throughout.

        Raises `InputError` for data that the metric cannot score.
        """

    def value(self, rows: Array) -> float:
        """The metric over the samples that these rows came from."""


@runtime_checkable
class Prepares(Protocol):
    """A metric that looks at the original model's outputs before it scores any."""

    def prepare(self, observations: Iterable[Observation]) -> None: ...


@runtime_checkable
class Condenses(Protocol):
    """A metric that needs only a little of the outputs that it compares, such as each decision."""

    def condensed(self, outputs: Arrays, batch: Batch) -> Arrays:
        """What is kept of the original's outputs. `rows` then gets both sides in this form, and gives the same."""


@runtime_checkable
class UsesCompanions(Protocol):
    """A metric that reads the files which travel with a model, such as those that say how it is pooled."""

    def use_companions(self, folder: Path) -> None:
        """It is called before any batch is scored. The folder may not exist."""


@runtime_checkable
class HasConstant(Protocol):
    """A metric that knows what one answer for all samples scores. Its best value is 1, or 0 if lower is better."""

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        """The value of the best such answer, given the original's rows and the batches with their labels."""


@runtime_checkable
class Diverges(Protocol):
    """A metric with its own label-free measure of damage, for probes. The default is 1 − `fidelity`."""

    def divergence(self, observation: Observation) -> float:
        """The batch's mean distance of `outputs` from `reference`: 0 when equal, and quadratic in noise."""


@runtime_checkable
class HasFigures(Protocol):
    """A metric whose rows give further figures, which are shown beside its value."""

    def figures(self, rows: Array) -> Mapping[str, float]: ...


@frozen
class Quote:
    """One sample's answer as text."""

    answer: str
    original: str
    """The original model's answer."""
    change: float
    """How far the two are apart, from 0 for equal to 1."""
    given: str | None = None
    """The prompt, or the name of the sample's file."""
    expected: str | None = None


@runtime_checkable
class Quotes(Protocol):
    """A metric of text. The report shows the answers that changed most."""

    def quotes(self, observation: Observation) -> Sequence[Quote]: ...


@runtime_checkable
class Composite(Prepares, Protocol):
    """A metric that is the worst of several, which it picks by the original's first outputs."""

    @property
    def words(self) -> str:
        """What it compares."""

    def split(self, rows: Array) -> Iterator[tuple[Metric, Array]]:
        """Each of its metrics, with that one's columns of the rows."""


@runtime_checkable
class Chooses(Protocol):
    """Stands in for a metric, and names the one to use."""

    def choose(self, first: Observation, installed: Collection[str]) -> str: ...
