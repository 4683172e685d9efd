"""What measuring a job takes. Each part is set up when it is first needed.

A lab decides nothing, and can be killed and started again at any moment.
"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from lpcore import usercode
from lpcore.config import options
from lpcore.contracts.check import Check, CheckRequest
from lpcore.contracts.data import Batch
from lpcore.contracts.metric import Metric, Observation
from lpcore.contracts.model import Follows, Model, Outputs
from lpcore.contracts.pool import Pool, PoolRequest, Remote
from lpcore.contracts.recipe import Recipe
from lpcore.contracts.space import OpensSpace, Progress, Space, SpaceRequest
from lpcore.contracts.timer import Timer, TimerRequest, Timing
from lpcore.data.binding import forward
from lpcore.descriptors import Descriptor
from lpcore.errors import LpcoreError
from lpcore.measure import scoring
from lpcore.measure.candidates import Candidates
from lpcore.measure.evaluation import DataEvaluator, FunctionEvaluator, Mean, Score
from lpcore.measure.goal import Aim
from lpcore.measure.hosted import HostedModel
from lpcore.measure.inputs import Inputs
from lpcore.measure.job import Job, ModelReference
from lpcore.measure.observing import Leader, Observer, Prober, postprocessing
from lpcore.measure.originals import Originals, loader
from lpcore.registry import Registry


class Lab:
    def __init__(self, job: Job, registry: Registry, progress: Progress, call: Callable[[Path], Any]) -> None:
        """`call` returns the model that a FILE.py:FUNCTION makes."""
        self.job, self.settings, self.registry, self.progress = job, job.settings, registry, progress
        self.originals = Originals(job, registry, progress, call)
        self.aim = Aim.of(job.settings, registry.find("timer", job.timer), registry)
        self._place = job.runtime, self.originals.load, job.work, progress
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
        return self.hosted(self.job.baseline) if self.job.baseline else self.originals.as_run

    def hosted(self, model: ModelReference) -> HostedModel:
        """A model in a process of its own, until it or the lab is closed."""
        load = loader(model.backend, self.registry, self.settings.set)
        return self._opened.enter_context(closing(HostedModel(load, model.path, self.job.runtime)))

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
        opener: OpensSpace = options.create(owner, self.settings.set)
        return opener.open_space(model, request)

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
        )

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.job, self.space, self.originals.load)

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
        source, data = self.originals.source, self.inputs.to_score(role)  # what an export loses counts too
        cache, seed = self.job.work / role, self.settings.seed
        evaluator = DataEvaluator(source, data, self.metric[0], self._observer, cache, seed)
        return self._opened.enter_context(closing(evaluator))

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
            request = TimerRequest(*self._place, batches=self.inputs.samples, **stated)
            self._timers[name] = self._create(self.registry.find("timer", name), request)
        return self._timers[name]

    def timings(self, models: Sequence[Model], *, final: bool, to_beat: float = 0.0) -> list[Timing]:
        found = list(self.timer().compare(models, final=final, to_beat=to_beat))
        figures = [x for t in found if isinstance(t, Timing) for x in (t.latency_ms, t.speedup.value)]
        if not (len(found) == len(models) == len(figures) / 2 and all(0 < x < math.inf for x in figures)):
            raise LpcoreError(f"The timer {self.job.timer} must give one positive Timing for each model.")
        return found

    @cached_property
    def checks(self) -> list[Check]:
        data, running = self.inputs.in_random_order(), attrs.asdict(self._observer)
        request = CheckRequest(original=self.original, samples=self.inputs.samples, data=data, **running)
        return [self._create(check, request) for check in self.registry.descriptors("check")]

    @cached_property
    def pool(self) -> Pool:
        """The last pool that accepts the settings, so that a plugin's goes before lpcore's own."""
        stated = {wish: getattr(self.settings, wish) for wish in ("scheduler", "eval_fn", "trial_timeout")}
        request = PoolRequest(*self._place, workers=self.settings.workers or 1, **stated)
        pool: Pool = self._create(self.registry.accepting("pool", request)[-1], request)
        return pool

    @cached_property
    def _observer(self) -> Observer:
        return Observer(postprocessing(self.settings.postprocess), self._runs, self.progress)

    def _create(self, descriptor: Descriptor, request: object) -> Any:
        part = options.create(descriptor, self.settings.set, request)
        return self._opened.enter_context(closing(part)) if hasattr(part, "close") else part

    def _runs(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        own = self.originals  # a worker loads a file under its runtime's defaults
        is_saved = model.files and (
            model is own.as_run or (model is not own.source and model is not own.original)
        )
        if is_saved or not isinstance(self.pool, Remote):
            return self.pool.outputs(model, data, order)
        return ((batch, forward(model, batch)) for batch in map(data.__getitem__, order))
