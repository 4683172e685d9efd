"""How far a measured loss may be from the loss on all data of the same kind."""

import math
from statistics import NormalDist
from typing import Literal, Protocol, TypeAlias

import numpy as np
from attrs import evolve, frozen

from lpcore.contracts import Array, Composite
from lpcore.errors import InputError

GROUPS = 50
FEWEST_SAMPLES = 6
LARGEST_EXPONENT = 50
FIRST_LOOK = 500  # samples, before an evaluation may end early

Stopping: TypeAlias = Literal["never", "early", "last"]
"""Whether an evaluation could never have ended early, did so, or went on to the last sample."""


class Aggregate(Protocol):
    """The part of a metric that turns rows into a value."""

    @property
    def higher_is_better(self) -> bool: ...

    def value(self, rows: Array) -> float: ...


@frozen
class Spread:
    """The sampling distribution of a loss, in the metric's units."""

    centre: float
    error: float
    samples: int
    freedom: int
    unseen: float = 0.0
    """For a metric that moves in steps: the loss that could hide behind samples which show none."""
    positive: bool = False
    """The loss is a distance from the original, so it is never below zero, and its long tail points up."""
    stopping: Stopping = "never"

    def _quantile(self, tail: float) -> float:
        """How many standard errors leave this chance. The early looks together get one half of it, and the last one."""
        if self.stopping == "early":
            return anytime_quantile(tail / 2, self.samples)
        return NormalDist().inv_cdf(1 - (tail / 2 if self.stopping == "last" else tail))

    def bound(self, probability: float) -> float:
        """The value that the true loss stays under with this probability."""
        z = math.copysign(self._quantile(min(probability, 1 - probability)), probability - 0.5)
        n = self.freedom
        reach = self.error * (z + (z**3 + z) / (4 * n) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * n**2))
        if self.positive and self.centre > 0 and not self.unseen:
            return self.centre * math.exp(min(reach / self.centre, LARGEST_EXPONENT))
        return max(self.centre + reach, 0.0 if self.positive else -math.inf)

    def interval(self, looks: int = 1) -> tuple[float, float]:
        """The 95% interval, which holds for whichever is picked of `looks` models scored on these samples."""
        tail = 0.025 / max(looks, 1)
        return self.bound(tail), self.bound(1 - tail)


def anytime_quantile(tail: float, samples: int) -> float:
    """The standard errors that a running mean exceeds with this chance, however often it is looked at.

    It is Robbins' one-sided normal mixture, as an asymptotic confidence sequence (arXiv 2103.06476).
    The bound is tightest at about ten times `FIRST_LOOK`.
    """
    growth = 1 + samples / FIRST_LOOK
    return math.sqrt(2 * growth / (growth - 1) * math.log(1 + math.sqrt(growth) / (2 * tail)))


def paired_spread(
    metric: Aggregate, original: Array, candidate: Array, groups: int = GROUPS
) -> Spread | None:
    """The loss's distribution, from two models' rows on the same samples. None when they are too few to tell."""
    if len(original) < FEWEST_SAMPLES or original.shape != candidate.shape:
        return None
    if isinstance(metric, Composite):  # the worst of its parts is bounded by the highest of their bounds
        pairs = zip(metric.split(original), metric.split(candidate), strict=True)
        spreads = [paired_spread(part, before, after, groups) for (part, before), (_, after) in pairs]
        known = [spread for spread in spreads if spread]
        return max(known, key=lambda spread: spread.bound(0.975)) if len(known) == len(spreads) else None
    before, after = (_hits(metric, rows) for rows in (original, candidate))
    if before is not None and after is not None:
        spread: Spread | None = _of_hits(before, after, 1 if metric.higher_is_better else -1)
    else:
        spread = _of_jackknife(metric, original, candidate, min(groups, len(original)))
    is_distance = getattr(metric, "needs_reference", False) and not getattr(metric, "needs_labels", True)
    return evolve(spread, positive=True) if spread and is_distance and spread.centre >= 0 else spread


def early_spread(
    spread: Spread, metric: Aggregate, original: Array, candidate: Array, lengths: Array
) -> Spread | None:
    """The spread of rows that stand for others which were not scored. `lengths` count the rows of each batch.

    Only batches are drawn at random, and in sorted data a batch holds one class. So the error is that between batches,
    with room for about two that lose everything and were not drawn.
    """
    spread, count = evolve(spread, stopping="early"), len(lengths)
    if lengths.max() <= 1:
        return spread
    groups, members = min(GROUPS, count), np.arange(count).repeat(lengths)
    before, after = (_leaving_out(metric, rows, groups, members) for rows in (original, candidate))
    if before is None or after is None or not math.isfinite(variance := _variance(before - after)):
        return None
    allowance = 2 * ((abs(metric.value(original)) or 1) / count) ** 2
    error = math.sqrt(max(spread.error**2, variance) + allowance)
    return evolve(spread, error=error, freedom=groups - 1, unseen=2 * math.sqrt(allowance))


def standard_error(metric: Aggregate, rows: Array) -> float | None:
    """The standard error of one model's own score."""
    values = _leaving_out(metric, rows, min(GROUPS, len(rows))) if len(rows) >= FEWEST_SAMPLES else None
    return None if values is None else math.sqrt(_variance(values))


def _hits(metric: Aggregate, rows: Array) -> Array | None:
    """A 0 or 1 for each sample, if the metric is their mean."""
    hits = rows[:, 0] if rows.shape[1:] == (2,) and (rows[:, 1] == 1).all() else rows
    is_rate = hits.ndim == 1 and np.isin(hits, (0, 1)).all() and math.isclose(metric.value(rows), hits.mean())
    return hits if is_rate else None


def _of_hits(original: Array, candidate: Array, sign: int) -> Spread:
    """Bonett and Price's interval: one more change each way keeps it honest when changes are few."""
    count, changes = len(original), original.astype(np.float64) - candidate
    down, up = ((np.sum(changes == step) + 1) / (count + 2) for step in (1, -1))
    error = math.sqrt((down + up - (down - up) ** 2) / (count + 2))
    return Spread(sign * float(down - up), error, count, count - 1, unseen=2 * math.sqrt(2) / count)


def _leaving_out(metric: Aggregate, rows: Array, groups: int, members: Array | None = None) -> Array | None:
    """Rows with the same number among the `members` are left out together."""
    own = (np.arange(len(rows)) if members is None else members) % groups
    try:
        return np.array([metric.value(rows[own != group]) for group in range(groups)])
    except (InputError, ValueError, ZeroDivisionError):  # a subset that the metric cannot score
        return None


def _variance(values: Array) -> float:
    """The grouped jackknife's variance."""
    return float((len(values) - 1) * np.var(values))


def _of_jackknife(metric: Aggregate, original: Array, candidate: Array, groups: int) -> Spread | None:
    before, after = (_leaving_out(metric, rows, groups) for rows in (original, candidate))
    if before is None or after is None:
        return None
    count, baseline = len(original), metric.value(original)
    variance, allowance = _variance(before - after), 0.0
    if not variance or np.mean((original == candidate).reshape(count, -1).all(axis=1)) > 0.5:
        # These are discrete answers. Allow for about two changes that were not seen, even of a perfect score.
        allowance = max(12 * _variance(before) / count, 2 * ((abs(baseline) or 1) / count) ** 2)
    loss = (1 if metric.higher_is_better else -1) * (baseline - metric.value(candidate))
    if not math.isfinite(loss + variance + allowance):
        return None
    return Spread(loss, math.sqrt(variance + allowance), count, groups - 1, 2 * math.sqrt(allowance))
