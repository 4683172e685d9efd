"""The timers of this machine, with their models on the device."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from attrs import evolve

from lpcore import Batch, Estimate, Model, TimerRequest, Timing
from lpcore.device.model import RemoteModel
from lpcore.device.remote import RemoteDevice
from lpcore.measure.hosted import deployment_of
from lpcore.serving.server import Server
from lpcore.serving.timer import Served
from lpcore.timing import memory
from lpcore.timing.turns import InProcess


def _device(request: TimerRequest) -> RemoteDevice:
    assert isinstance(request.device, RemoteDevice)
    return request.device


def _alone(request: TimerRequest, model: Model) -> RemoteModel:
    return _device(request).fresh(model, evolve(request.runtime, alone=True), request.work)


def _peak_memory(request: TimerRequest, model: Model) -> Estimate:
    _device(request).keep_only()
    with closing(_alone(request, model)) as remote:
        return memory.with_noise(remote.on(request.batches[: memory.BATCHES], "peak_memory"))


class Turns:
    """Models take turns, each in a process of its own."""

    def __init__(self, request: TimerRequest) -> None:
        self._request, self._turns = request, InProcess(request)

    def compare(self, models: Sequence[Model], *, final: bool, to_beat: float) -> list[Timing]:
        request, device = self._request, _device(self._request)
        remote = [device.model(model, request.runtime, request.work) for model in models]
        device.keep_only(*remote)
        return self._turns.compare(remote, final=final, to_beat=to_beat)

    def peak_memory(self, model: Model) -> Estimate:
        return _peak_memory(self._request, model)


class _RemoteHost:
    def __init__(self, model: RemoteModel, batches: Sequence[Batch]) -> None:
        self._model, self._batches, self.close = model, batches, model.close

    def call(self, method: str, *arguments: Any) -> Any:
        return self._model.on(self._batches, "serve", method, arguments)

    def pause(self) -> None:
        """Does nothing, since the agent pauses a worker after each call."""


class UnderLoad(Served):
    """Each model is served by a process of its own."""

    def __init__(self, request: TimerRequest) -> None:
        batches = list(request.batches)

        def serve(model: Model) -> Server:
            _device(request).keep_only()
            return Server(deployment_of(model), _RemoteHost(_alone(request, model), batches))

        super().__init__(request, serve)

    def peak_memory(self, model: Model) -> Estimate:
        return _peak_memory(self._request, model)
