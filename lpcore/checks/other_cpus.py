"""Holds a model to the limit as other CPUs would compute it, where its runtime picks the float type by the CPU."""

from collections.abc import Callable
from functools import cache
from statistics import fmean

from lpcore import CheckRequest, Finding, Grade, Model, Objection, Runs, Varies
from lpcore.checks.drift import drift_meter
from lpcore.checks.sizes import squared_errors
from lpcore.data.binding import forward

SAME = 1e-10  # as a squared error: what another order of float32 sums makes
COMPARED_BATCHES = 8


class OtherCpus:
    def __init__(self, request: CheckRequest) -> None:
        self._request, self._drift = request, cache(lambda: drift_meter(request))

    def examine(self, model: Model, grade: Grade, regrade: Callable[[Runs], Grade] | None) -> Finding:
        variants = model.variants() if isinstance(model, Varies) else {}
        unchecked = [where for where, variant in variants.items() if variant is None]
        for where, variant in variants.items():
            if variant is None or not grade.within or self._difference(model, variant) <= SAME:
                continue
            if words := self._objection(variant, grade, regrade):
                return Finding(Objection(f"{where} {words}"))
            if not (regrade or self._request.data):
                unchecked.append(where)
        return Finding(unchecked=tuple(unchecked))

    def _objection(self, variant: Model, grade: Grade, regrade: Callable[[Runs], Grade] | None) -> str | None:
        """By the metric. Where that is an `eval_fn` or may hide a loss, by the original's answers."""
        runs = self._request.runs
        if regrade and not (grade := regrade(lambda _, data, order: runs(variant, data, order))).within:
            return f"its loss is {grade.loss:.2%}"
        if self._request.data and (grade.coarse or not regrade):
            drift = self._drift().measure(variant, None)
            return drift.words if drift and drift.loss > grade.tolerance else None
        return None

    def damage(self, model: Model) -> float:
        variants = filter(None, model.variants().values() if isinstance(model, Varies) else ())
        return max((self._difference(self._request.original, variant) for variant in variants), default=0.0)

    def _difference(self, one: Model, other: Model) -> float:
        batches = self._request.samples[:COMPARED_BATCHES]
        seen = [(batch, forward(one, batch)) for batch in batches]
        return fmean(squared_errors(seen, [forward(other, batch) for batch in batches]))
