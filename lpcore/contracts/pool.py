"""Pools: workers that share the running of a model."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from attrs import frozen

from lpcore.contracts.data import Array, Batch
from lpcore.contracts.model import Load, Model, Outputs, Runtime
from lpcore.contracts.recipe import Recipe
from lpcore.contracts.space import Progress


@frozen
class PoolRequest:
    """The job that a pool is made for. The last four are the user's settings."""

    runtime: Runtime
    load: Load
    work: Path
    progress: Progress
    workers: int
    scheduler: str | None
    eval_fn: Any
    trial_timeout: float | None


class Pool(Protocol):
    """Runs models on many batches. If it has `close()`, that is called when the run is through with it."""

    def outputs(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        """The numbered batches with the outputs that the model gives in this process, in order."""


@runtime_checkable
class Remote(Protocol):
    """A pool of other processes. It gets only saved models."""

    def check(self) -> None:
        """Raises `InputError` at the start of a run if there are no workers to be had."""

    def evaluate(
        self, known: tuple[Model, Array], models: Iterable[tuple[Recipe, Model]], batch: Batch, seconds: float
    ) -> Mapping[Recipe, tuple[Array, bool]]:
        """Calls the `eval_fn` on as many models as it can at once: their scores, and whether each went unused.

        A call takes about `seconds`. A worker may first be held to what is `known`: the original and its scores.
        """
