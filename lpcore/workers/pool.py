"""Shares the running of a model among workers. The outputs come back in order, so any metric scores as if alone."""

import functools
import logging
import shutil
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from lpcore import Array, Arrays, Batch, InputError, LpcoreError, Model, PoolRequest, Recipe, files, usercode
from lpcore.contracts import ENGINE_SECONDS, Outputs
from lpcore.data.binding import forward
from lpcore.data.spool import key_of
from lpcore.process import machine
from lpcore.process.child import Child
from lpcore.process.failures import Lost
from lpcore.workers.lanes import Copies, in_lanes
from lpcore.workers.peer import Parcel, Peer, same
from lpcore.workers.state import WorkerState
from lpcore.workers.tasks import Task, TaskGroup

if TYPE_CHECKING:
    from lpcore.workers.cluster import Cluster

log = logging.getLogger("lpcore")

TURNS = 16  # shares for each worker, so that a slow one holds nobody up and an early stop wastes little
SHARE_SECONDS, SHARE_BYTES = 0.2, 2**24
AHEAD = 3  # shares under way for each worker
SMALL_MODEL, BYTES_A_SECOND = 2**20, 2**25  # a rough price of sending a model and loading it
LEAST_PATIENCE, PATIENCE_FACTOR = 60.0, 10


class Workers:
    def __init__(self, request: PoolRequest) -> None:
        self._request, self._progress = request, request.progress
        self._cluster: Cluster | None = None
        self._copies = Copies()
        self._peers: list[Peer] = []
        # Each entry holds its source, so that no other can come to have the same id.
        self._keys: dict[int, tuple[Sequence[Batch], dict[int, bytes]]] = {}
        self._eval_fn = usercode.split_reference(request.eval_fn)
        if request.eval_fn is not None and not self._eval_fn:
            log.warning(
                "Workers cannot call an eval_fn that is a Python object. Name it as FILE.py:FUNCTION."
            )
        if request.scheduler is not None:
            from lpcore.workers import cluster

            self._cluster = cluster.Cluster(request.scheduler)
        else:
            count, folder = request.workers, request.work / "workers"
            shutil.rmtree(folder, ignore_errors=True)  # what those of a lab that was killed have left
            folder.mkdir(exist_ok=True)
            cores = max(1, machine.cores() // count)
            self._peers = [Peer(f"#{n + 1}", Child(WorkerState, folder), cores) for n in range(count)]

    def close(self) -> None:
        for peer in self._peers:
            peer.close()
        if self._cluster:
            self._cluster.close()

    def check(self) -> None:
        """Refuses a cluster that is of no use at the start of a run. Later, the run goes on without it."""
        if self._cluster:
            self._peers += self._cluster.newcomers()
            if not self._peers:
                raise InputError("The cluster has no workers. Start some with `dask worker`, then run again.")

    def _present(self) -> list[Peer]:
        if self._cluster:
            try:
                self._peers += self._cluster.newcomers()
            except InputError as error:
                log.warning("%s The run goes on without it.", error)
                self.close()
                self._cluster = None
        self._peers = [peer for peer in self._peers if not peer.is_gone]
        return self._peers

    def _patience(self, expected_seconds: float) -> float:
        building = ENGINE_SECONDS * (self._request.runtime.target == "tensorrt")
        return building + (self._request.trial_timeout or LEAST_PATIENCE + PATIENCE_FACTOR * expected_seconds)

    def _keyed(self, data: Sequence[Batch], number: int) -> tuple[bytes, Batch]:
        """A batch with its key, which goes by content, since probes run on batches of the data."""
        keys, batch = self._keys.setdefault(id(data), (data, {}))[1], data[number]
        if number not in keys:
            keys[number] = key_of(batch)
        return keys[number], batch

    def outputs(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        # The last bits of a sum depend on the number of threads, so workers take what this process would.
        runtime = self._request.runtime
        shared = self._copies.for_lanes(model, data, len(order), runtime.threads)
        here, lanes = (shared, runtime.threads) if shared else (model, 1)
        first, start = data[order[0]], time.perf_counter()
        answer = forward(here, first)
        seconds, rest = time.perf_counter() - start, order[1:]
        yield first, answer
        pays = files.total_size(model.files) < SMALL_MODEL + BYTES_A_SECOND * seconds * len(rest)
        if not (pays and (peers := self._present())):
            yield from in_lanes(here, (data[number] for number in rest), lanes)
            return
        parcel = Parcel.of(
            self._request.load, model, evolve(runtime, threads=1) if shared else runtime, first, answer
        )
        held = sum(array.nbytes for array in (*first.inputs.values(), *answer.values()))
        most = min(
            len(rest) / (TURNS * len(peers)), SHARE_SECONDS / (seconds or 1), SHARE_BYTES / (held or 1)
        )
        size = max(int(most), max(peer.cores for peer in peers) if shared else 1)

        def there(share: Sequence[tuple[bytes, Batch]], peer: Peer) -> list[Arrays]:
            return peer.run(share, peer.cores if shared else 1, self._patience(size * seconds))

        def collect(batches: Sequence[Batch], task: Task) -> Iterable[tuple[Batch, Arrays]]:
            found = group.result(task, lambda: [outputs for _, outputs in in_lanes(here, batches, lanes)])
            return zip(batches, found, strict=True)

        running: deque[tuple[list[Batch], Task]] = deque()
        with TaskGroup(
            peers, lambda peer: peer.admit(parcel, self._patience(seconds)), self._progress
        ) as group:
            for at in range(0, len(rest), size):
                share = [self._keyed(data, number) for number in rest[at : at + size]]
                running.append(([batch for _, batch in share], group.submit(functools.partial(there, share))))
                if len(running) > AHEAD * len(peers):
                    yield from collect(*running.popleft())
            while running:
                yield from collect(*running.popleft())

    def _parcel(self, model: Model, batch: Batch) -> Parcel:
        return Parcel.of(self._request.load, model, self._request.runtime, batch, forward(model, batch))

    def _call_eval_fn(self, peer: Peer, seconds: float) -> tuple[Array, bool]:
        assert self._eval_fn is not None
        path, name = self._eval_fn
        return peer.call(self._patience(seconds), "evaluate", path, path.read_bytes(), name)  # type: ignore[no-any-return]

    def _vet(self, original: Model, batch: Batch, scores: Array, seconds: float) -> None:
        """Has each new machine repeat the original's scores, since its `eval_fn` may find other files there."""
        if not (self._cluster and self._eval_fn and (new := [p for p in self._present() if not p.is_vetted])):
            return
        parcel = self._parcel(original, batch)

        def examine(peer: Peer) -> None:
            peer.admit(parcel, self._patience(seconds))
            if not same(self._call_eval_fn(peer, seconds)[0], scores):
                raise LpcoreError("there, eval_fn gives the original other scores than on this machine")
            peer.is_vetted = True

        with TaskGroup(new, examine, self._progress) as group:
            group.finish()

    def evaluate(
        self, known: tuple[Model, Array], models: Iterable[tuple[Recipe, Model]], batch: Batch, seconds: float
    ) -> dict[Recipe, tuple[Array, bool]]:
        """Calls the `eval_fn` on a model for each worker. One that fails is left out, for the caller to repeat."""
        self._vet(known[0], batch, known[1], seconds)
        peers = [
            p for p in self._peers if self._eval_fn and not p.is_gone and (p.is_vetted or not self._cluster)
        ]
        dealt = {p: (key, self._parcel(model, batch)) for p, (key, model) in zip(peers, models, strict=False)}
        returned: dict[Recipe, tuple[Array, bool]] = {}

        def score(peer: Peer) -> None:
            key, parcel = dealt[peer]
            peer.admit(parcel, self._patience(seconds))
            try:
                returned[key] = self._call_eval_fn(peer, seconds)
            except LpcoreError as error:
                if isinstance(error, Lost):  # any other is more likely the model's fault than the worker's
                    raise

        with TaskGroup(list(dealt), score, self._progress) as group:
            group.finish()
        return returned
