"""What a run is after: the objective, and the limits."""

import math
from typing import Literal

from attrs import evolve, frozen

from lpcore.config import options
from lpcore.config.settings import DEFAULT_MAX_LOSS, Settings
from lpcore.contracts import GPU_TARGETS, DeviceFacts, Estimate, Grade, Objective, Resource
from lpcore.descriptors import TimerDescriptor
from lpcore.errors import InputError
from lpcore.measure.evaluation import Score
from lpcore.measure.intervals import Spread
from lpcore.process import machine
from lpcore.registry import Registry

LEAST_GAIN = 1.01  # below this, a few bytes of metadata could pass for a result
WIDEST_REACH = 2  # an interval that reaches more than this many limits above the loss says too little
RATIO_TOLERANCE = 0.02  # of the ratio, since channels go in whole multiples
COUNTED = "counted cost"  # what a gain is in, where this machine cannot time the model


def _can_time(settings: Settings, timer: TimerDescriptor, backend: str, registry: Registry) -> bool:
    if facts := settings.device_facts:
        return settings.device is not None and not facts.emulated
    if settings.target in GPU_TARGETS and settings.target not in timer.targets:
        adaptor = registry.find("adaptor", backend) if backend else None
        return bool(adaptor and adaptor.gpus and settings.target in adaptor.imported(adaptor.gpus)())
    return machine.runs(settings.target) or settings.target in timer.targets


def loss_scale(set_by: str | None, baseline: float | None) -> float | None:
    """What a loss is shown as a share of. None where the user stated its limit in the metric's own units."""
    return None if set_by in ("max_loss_abs", "min_metric") else baseline


def why_untimed(target: str, device: DeviceFacts | None) -> str:
    if device:
        return "the device is emulated" if device.emulated else "--device was not given"
    return f"this machine {'cannot run' if target in GPU_TARGETS else 'is not'} {target}"


@frozen
class Aim:
    """The objective, as far as this machine can measure it."""

    name: str
    """Of the objective that gains are on. For `accuracy`, that is the one which the user limited."""
    objective: Objective
    seeks_accuracy: bool
    resources: frozenset[Resource]
    can_time: bool

    @classmethod
    def of(cls, settings: Settings, timer: TimerDescriptor, backend: str, registry: Registry) -> "Aim":
        limits: dict[Resource, object] = {"seconds": settings.max_latency, "bytes": settings.max_size}
        limited = {resource for resource, limit in limits.items() if limit is not None}
        can_time = _can_time(settings, timer, backend, registry)
        why_not = why_untimed(settings.target, settings.device_facts)
        if "seconds" in limited and not can_time:
            raise InputError(f"--max-latency cannot be checked: {why_not}.")
        seeks_accuracy = (name := settings.objective) == "accuracy"
        name = ("latency" if "seconds" in limited else "size") if seeks_accuracy else name
        objective = options.create(registry.find("objective", name), settings.set)
        if objective.resource == "memory" and settings.target in GPU_TARGETS:
            raise InputError(
                "lpcore does not measure a GPU's memory. Use --objective size, for smaller weights."
            )
        if objective.resource == "memory" and settings.device_facts and not can_time:
            raise InputError(f"Memory cannot be measured: {why_not}.")
        return cls(name, objective, seeks_accuracy, frozenset({objective.resource, *limited}), can_time)

    @property
    def cost_unit(self) -> Literal["seconds", "bytes", "macs"]:
        if self.objective.resource != "seconds":
            return "bytes"
        return "seconds" if self.can_time else "macs"

    @property
    def gained_in(self) -> str:
        return COUNTED if self.cost_unit == "macs" else self.name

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
    def _by_setting(self) -> dict[str, float]:
        relative, floor = self.settings.relative_loss, self.settings.min_metric
        limits = {
            "max_loss": None if relative is None else relative * abs(self.baseline),
            "max_loss_abs": self.settings.max_loss_abs,
            "min_metric": None if floor is None else self.loss(floor),
        }
        return {name: limit for name, limit in limits.items() if limit is not None}

    @property
    def allowed_loss(self) -> float:
        """The tightest of the limits on accuracy, in the metric's units."""
        return min(self._by_setting.values(), default=math.inf)

    @property
    def tightest(self) -> str | None:
        """The name of the setting that states that limit."""
        return min(self._by_setting, key=self._by_setting.__getitem__, default=None)

    def within(self, loss: float) -> bool:
        # The limit is inclusive, so rounding must not decide a loss that lies exactly on it.
        return loss <= self.allowed_loss + 1e-12 * abs(self.baseline)

    def beside(self, score: Score) -> "Limits":
        """The limits on the samples that a score is of."""
        return evolve(self, baseline=score.part.original) if score.part else self

    def accurate(self, metric: float, spread: Spread | None, looks: int) -> bool:
        """Whether a score is within the limits. `looks` counts the models scored so far, which luck may favour."""
        bound = self.bound(spread, looks)
        sure = self.settings.confidence is None or (bound is not None and self.within(bound))
        return sure and self.within(self.loss(metric))

    def bound(self, spread: Spread | None, looks: int) -> float | None:
        """The upper bound of a loss at the stated confidence, if there is one."""
        confidence = self.settings.confidence
        return spread.bound(1 - (1 - confidence) / looks) if spread and confidence else None

    def decides(self, score: Score, looks: int) -> bool:
        """Whether the score's bounds both lie on one side of the limit: at the confidence, and at the interval's."""
        if score.metric is None or not math.isfinite(score.metric):
            return True
        limits, tail = self.beside(score), min(1 - (self.settings.confidence or 0), 0.025) / looks
        if score.spread is None:
            return False
        is_within = limits.within(max(score.spread.bound(1 - tail), limits.loss(score.metric)))
        return is_within or not limits.within(score.spread.bound(tail))

    def grade(self, score: Score) -> Grade:
        """A score as the checks see it. Only an exact copy is within a limit of none, so they get the default."""
        limits = self.beside(score)
        scale = abs(limits.baseline) or 1
        allowed = limits.allowed_loss if limits.allowed_loss > 0 else DEFAULT_MAX_LOSS * scale
        loss = math.inf if score.metric is None or math.isnan(score.metric) else limits.loss(score.metric)
        if score.spread is None:
            coarse = math.isfinite(allowed) and (loss == 0 or score.samples > 1)
        else:
            high = score.spread.interval()[1]
            coarse = high > allowed and max(score.spread.unseen, (high - loss) / WIDEST_REACH) > allowed
        return Grade(loss / scale, allowed / scale, limits.within(loss), coarse, score.metric)

    def excess(self, size_bytes: int | None, latency_ms: float | None, removed: float | None) -> float:
        """By what shares the limits on size and latency are exceeded and the ratio is missed, added up."""
        pairs = ((size_bytes, self.settings.max_size), (latency_ms, self.settings.max_latency))
        over = sum(max(0.0, (math.inf if got is None else got) / limit - 1) for got, limit in pairs if limit)
        ratio = self.settings.ratio
        return over + (max(0.0, 1 - RATIO_TOLERANCE - (removed or 0) / ratio) if ratio else 0)
