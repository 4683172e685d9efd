"""What a run is after: the objective, and the limits."""

import math
from typing import Literal

from attrs import frozen

from lpcore.config import options
from lpcore.config.settings import Settings
from lpcore.contracts.objective import Estimate, Objective
from lpcore.contracts.space import Resource
from lpcore.errors import InputError
from lpcore.objectives import Accuracy, Latency, Size
from lpcore.registry import Registry
from lpcore.tuning import machine
from lpcore.tuning.intervals import Spread

LEAST_GAIN = 1.01  # below this, a few bytes of metadata could pass for a result
RATIO_TOLERANCE = 0.02  # of the ratio, since channels go in whole multiples


@frozen
class Aim:
    """The objective, as far as this machine can measure it."""

    objective: Objective
    seeks_accuracy: bool
    resources: frozenset[Resource]
    can_time: bool

    @classmethod
    def of(cls, settings: Settings, registry: Registry) -> "Aim":
        objective = options.create(registry.find("objective", settings.objective), settings.set)
        limits: dict[Resource, object] = {"seconds": settings.max_latency, "bytes": settings.max_size}
        limited = {resource for resource, limit in limits.items() if limit is not None}
        can_time = machine.runs(settings.target)
        if "seconds" in limited and not can_time:
            raise InputError(f"--max-latency cannot be checked: this machine is not {settings.target}.")
        if seeks_accuracy := isinstance(objective, Accuracy):
            objective = Latency() if "seconds" in limited else Size()
        return cls(objective, seeks_accuracy, frozenset({objective.resource, *limited}), can_time)

    @property
    def counts_cost(self) -> bool:
        return self.objective.resource == "seconds" and not self.can_time

    @property
    def currency(self) -> Literal["seconds", "bytes", "macs"]:
        if self.objective.resource != "seconds":
            return "bytes"
        return "seconds" if self.can_time else "macs"

    def gain(self, before: Estimate, after: Estimate) -> Estimate:
        top, bottom = (after, before) if self.objective.higher_is_better else (before, after)
        tiny = 1e-12  # keeps the ratio finite for an objective that reaches zero
        pairs = ((top.value, bottom.value), (top.low, bottom.high), (top.high, bottom.low))
        return Estimate(*(max(a, tiny) / max(b, tiny) for a, b in pairs))


@frozen
class Limits:
    settings: Settings
    baseline: float
    higher_is_better: bool

    def loss(self, metric: float) -> float:
        return self.baseline - metric if self.higher_is_better else metric - self.baseline

    @property
    def allowed_loss(self) -> float:
        """The tightest of the limits on accuracy, in the metric's units."""
        relative, floor = self.settings.relative_loss, self.settings.min_metric
        limits = (
            None if relative is None else relative * abs(self.baseline),
            self.settings.max_loss_abs,
            None if floor is None else self.loss(floor),
        )
        return min((limit for limit in limits if limit is not None), default=math.inf)

    def within(self, loss: float) -> bool:
        # The limit is inclusive, so rounding must not decide a loss that lies exactly on it.
        return loss <= self.allowed_loss + 1e-12 * abs(self.baseline)

    def accurate(self, metric: float, spread: Spread | None, looks: int) -> bool:
        """`looks` counts the models scored so far, each of which had its chance to pass by luck."""
        confidence = self.settings.confidence
        sure = confidence is None or (
            spread is not None and self.within(spread.bound(1 - (1 - confidence) / looks))
        )
        return sure and self.within(self.loss(metric))

    def excess(self, size_bytes: int | None, latency_ms: float | None, removed: float | None) -> float:
        """By what shares the limits on size and latency are exceeded and the ratio is missed, added up."""
        pairs = ((size_bytes, self.settings.max_size), (latency_ms, self.settings.max_latency))
        over = sum(max(0.0, (math.inf if got is None else got) / limit - 1) for got, limit in pairs if limit)
        ratio = self.settings.ratio
        return over + (max(0.0, 1 - RATIO_TOLERANCE - (removed or 0) / ratio) if ratio else 0)
