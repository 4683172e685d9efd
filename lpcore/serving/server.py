"""One model in a process of its own, which takes turns with others."""

import math

from attrs import evolve

from lpcore import Deployed, Deployment, Hosted, LpcoreError, Model, TimerRequest
from lpcore.process.child import Child
from lpcore.process.failures import Lost
from lpcore.serving import queueing
from lpcore.serving.host import Host

SPOOL = "served.spool"
TURN_SECONDS = 0.06
LOAD_SECONDS, LONGEST_LOAD = 0.5, 10.0


class Server:
    def __init__(self, request: TimerRequest, model: Model) -> None:
        self.plan = model.deployment if isinstance(model, Deployed) else Deployment()
        load = model.load if isinstance(model, Hosted) else request.load
        loading = load, model.files[0], evolve(request.runtime, alone=True)
        self._child = Child(
            Host, *loading, request.work / SPOOL, environment=self.plan.environment, pausable=True
        )
        self.close = self._child.close

    def busy(self, threads: int, batch: int, turn: int, seconds: float = TURN_SECONDS) -> list[float]:
        """The latencies of a turn in which `threads` never pause."""
        return self._turn("busy", threads, batch, seconds, turn)

    def queued(self, rate: float, fewest: int, turn: int) -> list[float]:
        """The latencies of requests that arrive at random."""
        seconds = min(LONGEST_LOAD, max(LOAD_SECONDS, fewest / rate))
        arrivals = queueing.arrivals(rate, math.ceil(rate * seconds), turn)
        return self._turn("queued", arrivals, self.plan.workers, self.plan.batch)

    def _turn(self, method: str, *arguments: object) -> list[float]:
        try:
            latencies: list[float] = self._child.call(method, *arguments)
        except Lost as error:
            raise LpcoreError(f"A model could not be timed: {error}.") from error
        self._child.pause()  # or its spinning threads would slow its rival down, and so flatter it
        return latencies
