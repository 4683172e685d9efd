"""Holds a model to the limit as other CPUs would compute it, where its runtime picks the float type by the CPU."""

from collections.abc import Callable

from lpcore import CheckRequest, Finding, Grade, Model, Objection, Runs, Varies
from lpcore.checks.elsewhere import SAME, Elsewhere, difference


class OtherCpus:
    def __init__(self, request: CheckRequest) -> None:
        self._request, self._elsewhere = request, Elsewhere(request)

    def examine(self, model: Model, grade: Grade, regrade: Callable[[Runs], Grade] | None) -> Finding:
        variants = model.variants() if isinstance(model, Varies) else {}
        unchecked = [where for where, variant in variants.items() if variant is None]
        for where, variant in variants.items():
            if (
                variant is None
                or not grade.within
                or difference(model, variant, self._request.samples) <= SAME
            ):
                continue
            if words := self._elsewhere.judge(variant, grade, regrade)[1]:
                return Finding(Objection(f"{where} {words}"))
            if not (regrade or self._request.data):
                unchecked.append(where)
        return Finding(unchecked=tuple(unchecked))

    def damage(self, model: Model) -> float:
        variants = filter(None, model.variants().values() if isinstance(model, Varies) else ())
        original, samples = self._request.original, self._request.samples
        return max((difference(original, variant, samples) for variant in variants), default=0.0)
