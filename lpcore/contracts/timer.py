"""Timers: ways to time models, and to measure their memory."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from attrs import frozen

from lpcore.contracts.data import Arrays, Batch
from lpcore.contracts.device import DeviceFacts
from lpcore.contracts.model import Load, Model, Runtime, Serves, workload
from lpcore.contracts.objective import Estimate
from lpcore.contracts.space import Progress
from lpcore.stopwatch import steady_seconds


def timed(model: Model, feeds: Sequence[Arrays]) -> tuple[float, list[Mapping[str, float]]]:
    """The `steady_seconds` of a model's workload, and the figures of each call if it `Serves`."""
    if not isinstance(model, Serves):
        return steady_seconds(workload(model), feeds), []
    figures: list[Mapping[str, float]] = []
    return steady_seconds(lambda feed: lambda: figures.append(model.serve(feed)), feeds), figures


@frozen
class Timing:
    """One model's measured time, beside that of the first model."""

    latency_ms: float
    speedup: Estimate
    """Over the first model."""
    sample_ms: tuple[float, ...] = ()
    """Some of the measured times, for the report."""
    percentiles: Mapping[str, float] | None = None
    """Of single requests, in milliseconds, where a model was served: `mean`, `p50`, `p95`, `p99` and others."""
    rate: Estimate | None = None
    """Requests a second, where that was sought."""
    figures: Mapping[str, float] | None = None
    """Further ones, such as those of a model that `Serves`."""
    statistic: str | None = None
    """What `latency_ms` is of those requests' times, such as `mean` or `p99`."""

    @property
    def latency(self) -> Estimate:
        """The latency with the speed-up's interval. The first model is the baseline, and counts as exact."""
        return self.speedup.inverse(self.latency_ms * self.speedup.value)


@frozen
class DeviceRequest:
    """How to reach a device."""

    command: str
    """The value of `--device`."""
    folder: str
    """A name for the search's files there, which all of its connections share."""
    trial_timeout: float | None = None
    has_gpu: bool = False


class Device(Protocol):
    """A connection to the machine that will run the model. It is opened when it is first used."""

    def describe(self) -> DeviceFacts:
        """Its facts, but for `runtimes`."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns what a driver's function does there."""

    def model(self, model: Model, runtime: Runtime, work: Path) -> Model:
        """A model that `Travels`, as it runs there."""

    def close(self) -> None:
        """Ends this connection."""

    def leave(self) -> None:
        """Removes the search's files, and ends the connection."""


@frozen
class TimerRequest:
    """The job that a timer is made for. The four after `batches` are the user's settings."""

    runtime: Runtime
    load: Load
    work: Path
    progress: Progress
    batches: Sequence[Batch]
    objective: str = "latency"
    max_latency: float | None = None
    percentile: float | None = None
    concurrency: int | None = None
    device: Device | None = None
    """What its descriptor's `connect` returned."""


class Timer(Protocol):
    """Times models. If it has `close()`, that is called when the run is through with it."""

    def compare(self, models: Sequence[Model], *, final: bool, to_beat: float) -> Sequence[Timing]:
        """Times saved models in alternation. A `final` timing decides the result, and deserves more rounds.

        It may stop early once the last model's speed-up is plainly below `to_beat`.
        """


@runtime_checkable
class TimesItself(Protocol):
    """A model that runs in another process, and reads the clock there."""

    def seconds(self, batches: Sequence[Batch]) -> float:
        """The time that it takes for all the batches, without their way to its process."""

    @property
    def figures(self) -> Sequence[Mapping[str, float]]:
        """Of each of the last batches that were timed, if it `Serves`."""


@runtime_checkable
class Hosted(TimesItself, Protocol):
    """A model of another backend, which runs in a process of its own. Only a timer that `crosses` gets one."""

    @property
    def load(self) -> Load:
        """What loads its file, in place of the request's."""


@runtime_checkable
class MeasuresMemory(Protocol):
    """A timer that measures memory where it times. For any other, the timer `in-process` does."""

    def peak_memory(self, model: Model) -> Estimate:
        """The most bytes that loading and running a saved model takes."""
