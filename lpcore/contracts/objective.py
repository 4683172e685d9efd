"""Objectives: what a search optimises."""

from pathlib import Path
from typing import Protocol

from attrs import frozen

from lpcore.contracts.model import Model
from lpcore.contracts.space import Resource


@frozen
class Estimate:
    """A measured value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, value, value)

    def inverse(self, numerator: float = 1.0) -> "Estimate":
        return Estimate(numerator / self.value, numerator / self.high, numerator / self.low)


class Candidate(Protocol):
    """A saved model under measurement. Each fact is measured when it is first asked for."""

    @property
    def model(self) -> Model: ...

    @property
    def path(self) -> Path: ...

    @property
    def size_bytes(self) -> int: ...

    @property
    def latency_ms(self) -> Estimate:
        """Time for one batch, in alternation with the original."""

    @property
    def batch_size(self) -> float:
        """The mean number of samples in the timed batches."""

    @property
    def throughput(self) -> Estimate:
        """Samples a second. For runtime settings, the most that a queue of requests can be served at."""

    @property
    def peak_memory_bytes(self) -> Estimate:
        """Peak resident memory of a fresh process that loads and runs the model."""


class Objective(Protocol):
    """Measures what a search improves, such as latency or size."""

    @property
    def unit(self) -> str: ...

    @property
    def higher_is_better(self) -> bool: ...

    @property
    def resource(self) -> Resource:
        """What it mostly follows, so that spaces and strategies know what to save."""

    def measure(self, candidate: Candidate) -> Estimate:
        """Return the candidate's value, which must be positive."""
