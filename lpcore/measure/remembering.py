"""Runs a model on each input once. Scoring, probes, checks and later runs then find its outputs."""

import time
import weakref
from collections.abc import Sequence
from contextlib import closing

from lpcore.cache import keys
from lpcore.cache.folder import OUTPUTS, Cache
from lpcore.cache.shelf import Shelf
from lpcore.contracts import GPU_TARGETS, Arrays, Batch, Model, Outputs, Runs
from lpcore.data import raw
from lpcore.data.binding import forward
from lpcore.data.spool import key_of
from lpcore.measure.job import Job
from lpcore.registry import Registry

SHARE_OF_CACHE = 4  # one model's outputs take at most one part in this many


class Remembered:
    """A `Model` that looks its outputs up before it computes them.

    Of an earlier run's outputs, the first is computed all the same. If the two differ, something has changed that
    the shelf's key lacks, such as a variable of the runtime's, and all is forgotten.
    """

    def __init__(self, model: Model, shelf: Shelf) -> None:
        self._model, self._shelf = weakref.ref(model), shelf
        self.inputs, self.outputs, self.files = model.inputs, model.outputs, model.files
        self._seconds = 0.0 if shelf.is_new else None
        self.spared_seconds = 0.0
        """About how long the outputs that it found would have taken."""

    @property
    def model(self) -> Model:
        model = self._model()
        assert model is not None
        return model

    def __getattr__(self, name: str) -> object:
        return getattr(self.model, name)

    def _kept(self, batch: Batch, key: bytes) -> Arrays | None:
        if (kept := self._shelf.get(key)) is None:
            return None
        if self._seconds is None:
            start = time.perf_counter()
            found = forward(self.model, batch)
            self._seconds = time.perf_counter() - start
            if not raw.agree(kept, found):
                self._shelf.clear()
                return None
        self.spared_seconds += self._seconds
        return kept

    def forward(self, batch: Batch) -> Arrays:
        if (outputs := self._kept(batch, key := key_of(batch))) is None:
            self._shelf.put(key, outputs := forward(self.model, batch))
            self._shelf.flush()
        return outputs

    def run(self, inputs: Arrays) -> Arrays:
        return self.forward(Batch(inputs))

    def each(self, runs: Runs, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        """Looks batches up as long as they are found, and leaves the rest to `runs`."""
        for position, number in enumerate(order):
            batch = data[number]
            if (outputs := self._kept(batch, key_of(batch))) is None:
                yield from self._computed(runs(self.model, data, order[position:]))
                return
            yield batch, outputs

    def _computed(self, answers: Outputs) -> Outputs:
        try:
            with closing(answers):
                for batch, outputs in answers:
                    if not self._shelf.is_full:
                        self._shelf.put(key_of(batch), outputs)
                    yield batch, outputs
        finally:
            self._shelf.flush()


class Memory:
    """The models of a lab whose outputs are remembered: in the user's cache, or else for as long as the run."""

    def __init__(self, job: Job, registry: Registry, room: int) -> None:
        """`room` bounds the bytes for one model."""
        self._job, self._registry, self._room = job, registry, room
        self._models: dict[int, Remembered] = {}
        self._closers: list[weakref.finalize[[int, Shelf], Model]] = []
        self._cache = Cache.of_user()
        # No key tells which GPU computed an output, or whether the CPU stood in for it.
        is_keyed = not registry.has_objects and job.settings.target not in GPU_TARGETS
        self._lasts = is_keyed and self._cache.place(OUTPUTS) is not None
        if not self._lasts:
            self._cache = Cache((job.shared or job.work) / "cache", SHARE_OF_CACHE * room)

    def key(self, model: Model, backend: str, *more: object) -> str:
        """All that a saved model's outputs depend on, beside its inputs."""
        job, factory = self._job, self._registry.find("adaptor", backend).factory
        module = factory if isinstance(factory, str) else getattr(factory, "__module__", "lpcore")
        setting = keys.setting(module.partition(":")[0].partition(".")[0])
        content = keys.content_of([*model.files, job.companions])
        target = job.settings.target, job.settings.device_facts
        return keys.key_of(setting, backend, job.settings.set.get(backend), target, content, more)

    def lasting_key(self, model: Model, backend: str) -> str | None:
        """A model's key for results that outlast the run. None where nothing is kept beyond it."""
        return self.key(model, backend) if self._lasts and model.files else None

    def add(self, model: Model, key: str) -> None:
        if id(model) not in self._models and (folder := self._cache.place(OUTPUTS)):
            limit = min(self._room, self._cache.limit // SHARE_OF_CACHE)
            shelf = Shelf(folder / f"{key}.sqlite", limit, self._cache.grew)
            self._models[id(model)] = Remembered(model, shelf)
            self._closers = [closer for closer in self._closers if closer.alive]
            self._closers.append(weakref.finalize(model, self._forget, id(model), shelf))

    def _forget(self, identity: int, shelf: Shelf) -> None:
        del self._models[identity]
        shelf.close()

    def of(self, model: Model) -> Remembered | None:
        return self._models.get(id(model))

    def close(self) -> None:
        for closer in self._closers:
            closer()
