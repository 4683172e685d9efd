"""Checks: what a candidate must show beside its score."""

from collections.abc import Callable, Sequence
from typing import Protocol

from attrs import frozen

from lpcore.contracts.data import Arrays, Batch
from lpcore.contracts.model import Model, Runs
from lpcore.contracts.space import Progress


@frozen
class Grade:
    """A score beside the limit. Both figures are shares of the original's metric."""

    loss: float
    tolerance: float
    within: bool
    coarse: bool
    """A loss beyond the limit could well hide behind this score."""
    metric: float | None = None


@frozen
class Objection:
    """Why a candidate cannot be shipped, though its score is within the limits."""

    words: str
    """A clause, such as "it answers NaN on zeros"."""
    kind: str = "use"
    """With "use", probes include the checks' `damage` from then on. "thin_data" calls for more samples."""


@frozen
class OnDevice:
    """A model on the device, beside the same model on this machine."""

    difference: float
    """Of the outputs, as a squared error over their energy."""
    metric: float | None = None
    """Where it was scored there."""
    loss: float | None = None
    """There, as a share of the original's metric."""


@frozen
class Finding:
    """What a check found out about one model."""

    objection: Objection | None = None
    on_device: OnDevice | None = None
    closeness_checked: bool = False
    batch_dependence: float | None = None
    unchecked: tuple[str, ...] = ()
    """Where the model could not be tried, as in "on Arm CPUs". This and the three before go into the result."""


@frozen(kw_only=True)
class CheckRequest:
    """The job that a check is made for. Its factory may refuse the original with `InputError`."""

    original: Model
    samples: Sequence[Batch]
    """A few batches, which are made up when the user gave no data."""
    data: Sequence[Batch]
    """Those that score, in a random order. Empty when the user gave none."""
    postprocess: Callable[[Arrays], Arrays]
    runs: Runs
    progress: Progress
    remembering: Callable[[Model], Model] = lambda model: model
    """Gives a stand-in whose `run` computes each input's outputs only once, also from one run to the next."""
    on_device: Callable[[Model], Model] | None = None
    """Gives a model as it runs on the `--device`."""


class Check(Protocol):
    """Examines a candidate whose score passes, and may object to it."""

    def examine(self, model: Model, grade: Grade, regrade: Callable[[Runs], Grade] | None) -> Finding:
        """Looks at each model whose score passes, and at the closest miss. `regrade` scores it run otherwise."""

    def damage(self, model: Model) -> float:
        """A cheap, label-free measure of what it objects to, by which a strategy finds the sites at fault."""
