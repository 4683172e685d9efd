"""The content of `result.json`, and the reports that tell of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from attrs import Factory, frozen

from lpcore.contracts.check import OnDevice
from lpcore.contracts.device import DeviceFacts
from lpcore.contracts.objective import Estimate
from lpcore.contracts.recipe import Amount, Layout
from lpcore.contracts.space import Coverage
from lpcore.contracts.study import Trial
from lpcore.descriptors import SpaceDescriptor

Status: TypeAlias = Literal["met", "no_gain", "not_met", "interrupted"]
Stop: TypeAlias = Literal[
    "passed", "exhausted", "stuck", "holdout", "max_trials", "timeout", "no_time", "fell_short", "interrupted"
]
STOP_WORDS: Mapping[Stop, str] = {
    "passed": "a candidate passed",
    "exhausted": "the strategy had nothing more to try",
    "stuck": "the strategy kept asking for the same trials",
    "holdout": "it had a candidate for the holdout",
    "max_trials": "--max-trials was reached",
    "timeout": "--timeout was reached",
    "no_time": "--timeout was reached before the first trial",
    "fell_short": "the search before it did not reach its amount within the limits; see stages/",
    "interrupted": "it was interrupted",
}


@frozen(kw_only=True)
class Figures:
    """What was measured of one model."""

    metric: float | None = None
    latency_ms: float | None = None
    size_bytes: int | None = None
    objective: float | None = None
    percentiles_ms: Mapping[str, float] | None = None
    requests_per_second: float | None = None
    further: Mapping[str, float] | None = None
    """What the metric, the timer and the model add, such as `cer`, `real_time_factor` or `kl`."""


@frozen(kw_only=True)
class Best(Figures):
    """The figures of the result, or of the closest candidate."""

    trial: int
    loss: float
    estimated: bool
    gain: Estimate
    speedup: Estimate | None
    removed: float | None = None
    """The share of multiply-adds that is gone, where a ratio was asked for."""
    loss_bound: float | None = None
    """With a `confidence`, the upper bound of the loss, which had to be within the limit too."""


@frozen
class NearMiss:
    """A trial that only one kind of limit kept from passing."""

    trial: int
    loss: float
    loss_bound: float | None
    estimated: bool
    gain: Estimate
    latency_ms: float | None
    size_bytes: int | None
    removed: float | None


@frozen(kw_only=True)
class StatedLimits(Amount):
    """The limits that a run was held to."""

    loss: float | None
    """The tightest limit on the loss, in the metric's units."""
    loss_set_by: str | None = None
    """Which of the next three states it."""
    max_loss: float | None = None
    max_loss_abs: float | None = None
    min_metric: float | None = None
    latency_ms: float | None
    size_bytes: int | None
    confidence: float | None


@frozen
class SampleCounts:
    calibrated: int
    scored: int | None
    """None where an `eval_fn` has its own."""
    shared: bool = False
    """Some did both."""
    unscored: int = 0
    """Those that were not needed, since the goal was decided before them."""


@frozen
class Certainty:
    interval: tuple[float, float]
    samples: int
    confirmed: bool
    samples_needed: int | None
    models_scored: int = 1


@frozen
class Holdout:
    baseline: float
    metric: float
    loss: float
    within_limit: bool
    interval: tuple[float, float] | None


@frozen
class FrontierModel:
    trial: int
    model: str
    metric: float | None
    loss: float
    gain: Estimate
    size_bytes: int | None
    within_limits: bool


@frozen(kw_only=True)
class RouteOutcome:
    """What one backend came to, in a run that tried several."""

    backend: str
    via: str | None
    status: Literal["chosen", "beaten", "missed", "dropped", "skipped"]
    """A route is `dropped` for the speed of a sketch of its models, and `skipped` when it cannot be run."""
    reason: str | None = None
    trials: int = 0
    gain: Estimate | None = None
    speedup: Estimate | None = None
    size_bytes: int | None = None
    loss: float | None = None
    model: str | None = None


@frozen(kw_only=True)
class Searched:
    """What any search came to."""

    space: str
    status: Status
    trials: int
    best: Best | None
    description: Mapping[str, Any] | None = None
    """What the space says of the winner. Its key in the file is the space's name."""
    routes: tuple[RouteOutcome, ...] = ()


@frozen(kw_only=True)
class EarlierSearch(Searched):
    """A search whose model the next one starts from."""

    folder: str
    limits: StatedLimits | None = None
    near_miss: NearMiss | None = None
    coverage: Coverage | None = None


@frozen(kw_only=True)
class Outcome(Searched):
    """A run's result. A field has a default where an earlier format lacks it."""

    format_version: int
    model: str | None
    closest: str | None
    files: tuple[str, ...]
    stop: Stop
    stopped_because: str = Factory(lambda outcome: STOP_WORDS[outcome.stop], takes_self=True)
    seconds: float
    backend: str
    baseline_backend: str | None = None
    """The one that ran the original, where the run had `routes`."""
    loading: str | None = None
    """Python that loads the model in its folder, without lpcore."""
    loading_in_javascript: str | None = None
    companions: tuple[str, ...] = ()
    """The files that went into the folder with the model."""
    faster_backend: str | None = None
    """One that was not tried, and that is likely to be much faster on this CPU."""
    timer: str | None = None
    converts_to: tuple[str, ...]
    threads: int
    batch_size: float | None = None
    """The mean number of samples in the timed batches."""
    latency_statistic: str | None = None
    """What `latency_ms` is of single requests' times, such as `mean` or `p99`, where the model was served."""
    target: str
    metric: str | None
    higher_is_better: bool | None = None
    compared: str | None = None
    samples: SampleCounts | None = None
    made_up: bool
    objective: str
    objective_unit: str
    speed_measured: bool
    limits: StatedLimits
    baseline: Figures
    near_miss: NearMiss | None = None
    """Of the trials that failed only by their loss, the one that lost least."""
    accurate_miss: NearMiss | None = None
    """Of those that failed only by their latency, size or ratio, the closest."""
    certainty: Certainty | None
    objection: str | None = None
    objection_kind: str | None = None
    closeness_checked: bool = False
    unchecked: tuple[str, ...] = ()
    holdout: Holdout | None
    coverage: Coverage | None
    batch_dependence: float | None
    reasons: Mapping[str, str] | None
    stages: tuple[EarlierSearch, ...]
    frontier: tuple[FrontierModel, ...] | None
    machine: Mapping[str, Any]
    device: DeviceFacts | None = None
    on_device: OnDevice | None = None
    versions: Mapping[str, str]
    warnings: tuple[str, ...]


class Report(Protocol):
    """Tells of a run. A text may be empty."""

    def trial_line(
        self, trial: Trial, layout: Layout, metric: str, loss_scale: float | None, gained_in: str
    ) -> str:
        """Returns what is logged when a trial ends.

        Losses are shown as shares of `loss_scale`, or in the metric's units if it is None. `gained_in` names the
        objective that the gain is on.
        """

    def summary(self, outcome: Outcome, folder: Path, spaces: Mapping[str, SpaceDescriptor]) -> str:
        """Returns what is printed when the run ends."""

    def write(self, folder: Path, spaces: Mapping[str, SpaceDescriptor]) -> None:
        """Writes the report's files, once `result.json` is saved. A failure costs the run only a warning."""
