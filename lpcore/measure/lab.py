"""What measuring a job takes. Each part is set up when it is first needed.

A lab decides nothing, and can be killed and started again at any moment.
"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import attrs

from lpcore import files, usercode
from lpcore.cache.shelf import Shelf
from lpcore.config import options
from lpcore.contracts.check import Check, CheckRequest
from lpcore.contracts.data import Batch
from lpcore.contracts.device import call_here
from lpcore.contracts.metric import Metric, Observation
from lpcore.contracts.model import Follows, Model, Outputs, Runtime
from lpcore.contracts.pool import Pool, PoolRequest, Remote
from lpcore.contracts.recipe import Recipe
from lpcore.contracts.space import OpensSpace, Progress, Space, SpaceRequest
from lpcore.contracts.timer import Device, Timer, TimerRequest, TimesItself, Timing
from lpcore.data.binding import forward
from lpcore.descriptors import Descriptor
from lpcore.errors import LpcoreError
from lpcore.measure import scoring
from lpcore.measure.baseline import Baseline
from lpcore.measure.candidates import Candidates
from lpcore.measure.evaluation import DataEvaluator, FunctionEvaluator, Mean, Score
from lpcore.measure.goal import Aim
from lpcore.measure.hosted import HostedModel
from lpcore.measure.inputs import Inputs
from lpcore.measure.job import Job, ModelReference
from lpcore.measure.joining import joining
from lpcore.measure.observing import Leader, Observer, Prober, postprocessing
from lpcore.measure.originals import Originals, loader
from lpcore.measure.remembering import Memory
from lpcore.measure.stops import stops
from lpcore.registry import Registry

LEAST_ROOM = 2**24


class Lab:
    def __init__(self, job: Job, registry: Registry, progress: Progress, call: Callable[[Path], Any]) -> None:
        """`call` returns the model that a FILE.py:FUNCTION makes."""
        self.job, self.settings, self.registry, self.progress = job, job.settings, registry, progress
        self.originals = Originals(job, registry, progress, call)
        self.aim = Aim.of(job.settings, registry.find("timer", job.timer), job.backend, registry)
        self.residents, self._place = self.originals.residents, (self.originals.load, job.work, progress)
        self.anticipated: dict[Recipe, Score] = {}
        self._timers: dict[str, Timer] = {}
        self._opened = ExitStack()

    def close(self) -> None:
        self._opened.close()

    @property
    def original(self) -> Model:
        return self.originals.original

    @cached_property
    def baseline(self) -> Model:
        """The model to beat: the original, as the user runs it."""
        return self.hosted(self.job.baseline) if self.job.baseline else self.originals.timed

    @cached_property
    def device(self) -> Device | None:
        if self.job.device is None:
            return None
        timer = self.registry.find("timer", self.job.timer)
        device: Device = timer.imported(timer.connect)(self.job.device, self.progress)
        return self._opened.enter_context(closing(device))

    def on_device(self, model: Model) -> Model:
        assert self.device
        return self.device.model(model, self.job.runtime, self.job.work)

    def hosted(self, model: ModelReference, *, exactly: bool = False) -> HostedModel:
        """A model in a process of its own, until it or the lab is closed. With `exactly`, for its outputs."""
        load = loader(model.backend, self.registry, self.settings.set, exactly=exactly)
        runtime = self.job.working if exactly else self.job.timing
        return self._opened.enter_context(closing(HostedModel(load, model.path, runtime)))

    @cached_property
    def _room(self) -> int:
        """The bytes of one model's outputs that are kept: no more than the model and the data take themselves."""
        data = sum(spool.stored_bytes for spool in self.inputs.spools.values())
        return LEAST_ROOM + data + files.total_size(self.original.files)

    @cached_property
    def memory(self) -> Memory:
        memory = self._opened.enter_context(closing(Memory(self.job, self.registry, self._room)))
        original, source, job = self.original, self.originals.source, self.job
        memory.add(original, key := memory.key(original, job.backend, "exact"))
        if source is not original:  # its export stands for whatever code it is
            memory.add(source, memory.key(source, job.adaptor, "source", key))
        return memory

    def remembering(self, model: Model) -> Model:
        return cast(Model, self.memory.of(model) or model)

    @cached_property
    def reference(self) -> Model:
        """The model whose answers count: the user's own, under its own backend. What an export loses counts too."""
        source, home = self.originals.source, self.job.baseline
        if not (home and source is self.original):
            return source
        self.memory.add(
            hosted := self.hosted(home, exactly=True), self.memory.key(hosted, home.backend, "exact")
        )
        return hosted

    @cached_property
    def inputs(self) -> Inputs:
        return self._opened.enter_context(closing(Inputs(self.job, self.original.inputs)))

    @cached_property
    def space(self) -> Space:
        return self.open_space(self.originals.start, self.space_request(self.job.space))

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        """Has the backend open the space, or else the space's own plugin."""
        backend = self.registry.find("adaptor", self.job.backend)
        owner = backend if request.kind in backend.spaces else self.registry.find("space", request.kind)
        self.residents.keep_only(model)
        opener: OpensSpace = options.create(owner, self.settings.set)
        key = functools.partial(self.memory.lasting_key, model, self.job.backend)
        return opener.open_space(model, attrs.evolve(request, model_key=key))

    def space_request(self, folder: str) -> SpaceRequest:
        job, settings = self.job, self.settings
        of_backend = self.registry.find("adaptor", job.backend).spaces
        options_class = of_backend.get(job.space, self.registry.find("space", job.space).options)
        train_fn = settings.train_fn and usercode.function(settings.train_fn, "--train-fn")
        (job.work / folder).mkdir(exist_ok=True)
        return SpaceRequest(
            kind=job.space,
            options=options.instance(job.space, options_class, settings.set),
            work=job.work / folder,
            calibration=self.inputs.calibration,
            samples=self.inputs.samples,
            resources=self.aim.resources,
            approach="qat" if job.trains else settings.approach,
            target=settings.target,
            overrides=settings.sites,
            threads=job.runtime.threads,
            seed=settings.seed,
            progress=self.progress,
            objective=settings.objective,
            amount=settings.amount,
            train_fn=train_fn and usercode.blamed("train_fn")(train_fn),
            source=self.originals.source,
            cores=job.cores,
            device=settings.device_facts,
            call=self.device.call if self.device and self.aim.can_time else call_here,
        )

    @cached_property
    def candidates(self) -> Candidates:
        def load(path: Path, runtime: Runtime) -> Model:
            model = self.originals.opened(path, runtime)
            if runtime == self.job.working:
                self.memory.add(model, self.memory.key(model, self.job.backend))
            return model

        return Candidates(self.job, self.space, load, self.residents)

    def first_observation(self, role: str) -> Observation:
        """The original's outputs on a source's first batch."""
        return self._observer.of_original(self.original, self.inputs.to_score(role), 1)[0]

    @cached_property
    def metric(self) -> tuple[Metric, scoring.MetricFacts]:
        several = functools.partial(self._observer.of_original, self.originals.source, self.inputs.samples)
        return scoring.create_metric(self.job, self.registry, self.first_observation("data"), several)

    @cached_property
    def evaluator(self) -> DataEvaluator | FunctionEvaluator:
        if self.settings.eval_fn is None:
            return self.data_evaluator("data")
        eval_fn = usercode.function(self.settings.eval_fn, "--eval-fn")
        mean = Mean(not self.settings.lower_is_better)
        return FunctionEvaluator(self.original, eval_fn, mean, self.job.work / "data")

    def data_evaluator(self, role: str) -> DataEvaluator:
        job, data, metric = self.job, self.inputs.to_score(role), self.metric[0]
        order, references = data.shuffled(self.settings.seed), None
        if metric.needs_reference:
            path = (job.shared or job.work) / f"{role}.outputs.sqlite"
            references = self._opened.enter_context(closing(Shelf(path, self._room)))
        rows = job.work / f"{role}.original.npz"
        running = self._observer, functools.partial(self._runs, joins=True)
        baseline = Baseline(lambda: self.reference, data, order, metric, *running, rows, references)
        ends = stops(data.sizes[order], self.settings) if role == "data" else [len(data)]
        baseline.prepare(ends[0])
        return DataEvaluator(baseline, ends, lambda score: scoring.is_telling(score, metric.higher_is_better))

    @cached_property
    def prober(self) -> Prober | Leader:
        if isinstance(start := self.originals.start, Follows):
            return Leader(start, self.inputs.samples, self.progress)
        metric = self.metric[0] if self.settings.eval_fn is None else None
        fidelity = self.registry.find("metric", "fidelity").create()
        return Prober(start, self.inputs.samples, metric, fidelity, self._observer)

    def timer(self, name: str | None = None) -> Timer:
        """The job's timer, or the one that is named."""
        if (name := name or self.job.timer) not in self._timers:
            wishes = ("objective", "max_latency", "percentile", "concurrency")
            stated = {wish: getattr(self.settings, wish) for wish in wishes}
            request = TimerRequest(
                self.job.runtime, *self._place, self.inputs.samples, device=self.device, **stated
            )
            self._timers[name] = self._create(self.registry.find("timer", name), request)
        return self._timers[name]

    def timings(self, models: Sequence[Model], *, final: bool, to_beat: float = 0.0) -> list[Timing]:
        self.residents.make_room(max(files.total_size(model.files) for model in models), *models)
        found = list(self.timer().compare(models, final=final, to_beat=to_beat))
        figures = [x for t in found if isinstance(t, Timing) for x in (t.latency_ms, t.speedup.value)]
        if not (len(found) == len(models) == len(figures) / 2 and all(0 < x < math.inf for x in figures)):
            raise LpcoreError(f"The timer {self.job.timer} must give one positive Timing for each model.")
        return found

    @cached_property
    def checks(self) -> list[Check]:
        data, running = self.inputs.in_random_order(), attrs.asdict(self._observer)
        request = CheckRequest(
            original=self.original,
            samples=self.inputs.samples,
            data=data,
            remembering=self.remembering,
            on_device=self.on_device if self.device else None,
            **running,
        )
        return [self._create(check, request) for check in self.registry.descriptors("check")]

    @cached_property
    def pool(self) -> Pool:
        """The last pool that accepts the settings, so that a plugin's goes before lpcore's own."""
        stated = {wish: getattr(self.settings, wish) for wish in ("scheduler", "eval_fn", "trial_timeout")}
        request = PoolRequest(self.job.working, *self._place, workers=self.settings.workers or 1, **stated)
        pool: Pool = self._create(self.registry.accepting("pool", request)[-1], request)
        return pool

    @cached_property
    def _observer(self) -> Observer:
        return Observer(postprocessing(self.settings.postprocess), self._runs, self.progress)

    def _create(self, descriptor: Descriptor, request: object) -> Any:
        part = options.create(descriptor, self.settings.set, request)
        return self._opened.enter_context(closing(part)) if hasattr(part, "close") else part

    def _runs(
        self, model: Model, data: Sequence[Batch], order: Sequence[int], *, joins: bool = False
    ) -> Outputs:
        remembered = self.memory.of(model)
        runs = functools.partial(joining, self._computed) if joins else self._computed
        return remembered.each(runs, data, order) if remembered else runs(model, data, order)

    def _computed(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        self.residents.make_room(files.total_size(model.files), model)
        own = self.originals  # a worker loads a file under the defaults of the job's backend
        is_others = model is own.source or model is own.original or isinstance(model, TimesItself)
        if (model.files and (model is own.as_run or not is_others)) or not isinstance(self.pool, Remote):
            return self.pool.outputs(model, data, order)
        return ((batch, forward(model, batch)) for batch in map(data.__getitem__, order))
