"""One model in a process of its own, which takes turns with others."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

from attrs import evolve

from lpcore import Deployment, Hosted, Load, LpcoreError, Model, Runtime, TimerRequest, workload
from lpcore.data.spool import Spool, write_spool
from lpcore.measure.hosted import deployment_of
from lpcore.process.child import Child
from lpcore.process.failures import Lost
from lpcore.serving import queueing
from lpcore.serving.host import Host

TURN_SECONDS = 0.06
LOAD_SECONDS, LONGEST_LOAD = 0.5, 10.0


class HostProcess(Protocol):
    """A process that holds a `Host`."""

    def call(self, method: str, *arguments: Any) -> Any: ...

    def pause(self) -> None: ...

    def close(self) -> None: ...


class SpoolHost(Host):
    def __init__(self, load: Load, path: Path, runtime: Runtime, spool: Path) -> None:
        with closing(Spool(spool)) as batches:
            super().__init__(workload(load(path, runtime)), [batch.inputs for batch in batches])


class LocalServers:
    """Starts servers on this machine."""

    def __init__(self, request: TimerRequest) -> None:
        self._request, self._spool = request, request.work / "served.spool"
        write_spool(self._spool, request.batches)

    def __call__(self, model: Model) -> "Server":
        request, plan = self._request, deployment_of(model)
        load = model.load if isinstance(model, Hosted) else request.load
        loading = load, model.files[0], evolve(request.runtime, alone=True), self._spool
        return Server(plan, Child(SpoolHost, *loading, environment=plan.environment, pausable=True))


class Server:
    def __init__(self, plan: Deployment, process: HostProcess) -> None:
        self.plan, self._child, self.close = plan, process, process.close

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
