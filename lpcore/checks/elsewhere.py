"""Holds a model to the limit as another processor computes it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import fmean

from lpcore import Batch, CheckRequest, Grade, Model, Runs
from lpcore.checks.drift import DriftMeter, LedDriftMeter, drift_meter
from lpcore.checks.sizes import squared_errors
from lpcore.data.binding import forward

SAME = 1e-10  # as a squared error: what another order of float32 sums makes
UNBOUNDED = 1e30  # for NaN and infinity, which the journal cannot hold
COMPARED_BATCHES = 8


def difference(one: Model, other: Model, samples: Sequence[Batch]) -> float:
    """The squared error of the other's outputs, plus the share of those whose shapes, integers or texts differ."""
    batches = samples[:COMPARED_BATCHES]
    seen, found = [(batch, forward(one, batch)) for batch in batches], [forward(other, b) for b in batches]
    if seen[0][1].keys() != found[0].keys():
        return 1.0
    pairs = (
        (ours[name], theirs[name]) for (_, ours), theirs in zip(seen, found, strict=True) for name in ours
    )
    unlike = [a.shape != b.shape or (a.dtype.kind != "f" and bool((a != b).any())) for a, b in pairs]
    return min(fmean(squared_errors(seen, found)), UNBOUNDED) + fmean(unlike)


class Elsewhere:
    def __init__(self, request: CheckRequest) -> None:
        self._request = request

    def judge(
        self, variant: Model, grade: Grade, regrade: Callable[[Runs], Grade] | None
    ) -> tuple[Grade, str | None]:
        """The variant's grade, and any objection to it.

        That is by the metric. Where that is an `eval_fn` or may hide a loss, it is by the original's answers.
        """
        runs = self._request.runs
        if regrade and not (grade := regrade(lambda _, data, order: runs(variant, data, order))).within:
            return grade, f"its loss is {grade.loss:.2%}"
        if self._request.data and (grade.coarse or not regrade):
            drift = self._meter.measure(variant, None)
            return grade, drift.words if drift.loss > grade.tolerance else None
        return grade, None

    @cached_property
    def _meter(self) -> DriftMeter | LedDriftMeter:
        return drift_meter(self._request)
