"""Compares a model's outputs on the device with this machine's, and scores it there if they differ."""

from collections.abc import Callable, Sequence

from lpcore import Batch, CheckRequest, Finding, Grade, Model, Objection, OnDevice, Runs
from lpcore.checks.elsewhere import SAME, Elsewhere, difference

NEGLIGIBLE = 0.01  # of the model's own squared error


def compared(original: Model, model: Model, remote: Model, samples: Sequence[Batch]) -> tuple[float, bool]:
    """The difference between a model here and on the device, and whether it has to be scored there."""
    found, own = difference(model, remote, samples), difference(original, model, samples)
    return found, found > max(SAME, NEGLIGIBLE * min(own, NEGLIGIBLE)) or getattr(remote, "on_gpu", False)


class OnDeviceCheck:
    def __init__(self, request: CheckRequest) -> None:
        self._request, self._elsewhere = request, Elsewhere(request)

    def examine(self, model: Model, grade: Grade, regrade: Callable[[Runs], Grade] | None) -> Finding:
        request = self._request
        if request.on_device is None or not grade.within:
            return Finding()
        request.progress("Comparing on the device", 0, 0)
        original, here = map(request.remembering, (request.original, model))
        found, is_telling = compared(original, here, remote := request.on_device(model), request.samples)
        if not is_telling:
            return Finding(on_device=OnDevice(found))
        there, words = self._elsewhere.judge(remote, grade, regrade)
        return Finding(
            Objection(f"on the device {words}") if words else None,
            OnDevice(found, there.metric, there.loss) if regrade else OnDevice(found),
            unchecked=() if regrade or request.data else ("on the device",),
        )

    def damage(self, model: Model) -> float:
        request = self._request
        if request.on_device is None:
            return 0.0
        return difference(request.remembering(request.original), request.on_device(model), request.samples)
