"""Builds and measures models. It decides nothing, and can be killed and started again at any moment.

Its public methods are the questions that a runner can put to it.
"""

import functools
import json
import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import astuple, evolve, frozen

from lpcore import files, usercode
from lpcore.config import options
from lpcore.contracts.data import Batch
from lpcore.contracts.metric import Metric, Observation
from lpcore.contracts.model import CountsIntegerOperators, Model
from lpcore.contracts.objective import Estimate
from lpcore.contracts.space import (
    Costed,
    Coverage,
    Describes,
    Explains,
    Illustrates,
    Inspectable,
    Layout,
    Previews,
    Progress,
    Recipe,
    SiteCost,
    Space,
    SpaceRequest,
)
from lpcore.data.binding import forward
from lpcore.data.spool import Spool
from lpcore.errors import InputError, LpcoreError, describe
from lpcore.numerics import normalised_mse
from lpcore.registry import Registry
from lpcore.tuning import timing
from lpcore.tuning.batching import Mixer
from lpcore.tuning.candidate import SavedModel
from lpcore.tuning.drift import Drift, DriftMeter
from lpcore.tuning.evaluation import (
    DataEvaluator,
    Evaluator,
    FunctionEvaluator,
    Mean,
    Observer,
    Prober,
    Score,
    observed,
)
from lpcore.tuning.goal import Aim
from lpcore.tuning.inputs import Inputs
from lpcore.tuning.job import Job
from lpcore.tuning.lanes import Outputs, outputs_over
from lpcore.tuning.pool import Pool
from lpcore.tuning.scoring import MetricFacts, check_metric, create_metric
from lpcore.tuning.serving import Servers
from lpcore.tuning.sizes import OtherSizes
from lpcore.tuning.soundness import check_answers
from lpcore.tuning.stages import Interface, Stages
from lpcore.tuning.timing import Timing


@frozen
class Built:
    name: str
    """The model's path inside its folder."""
    digest: str


@frozen
class Scored:
    score: Score
    built: Built


@frozen
class Reading:
    """A candidate beside the original."""

    gain: Estimate
    size_bytes: int
    objective: float | None
    original_objective: float | None
    timing: Timing | None
    original_timing: Timing | None = None
    removed: float | None = None


class Lab:
    def __init__(self, job: Job, registry: Registry, progress: Progress) -> None:
        self._job, self._settings, self._registry, self._progress = job, job.settings, registry, progress
        self._stages = Stages(job, registry, progress)
        self._aim = Aim.of(job.settings, registry)
        self._loaded: tuple[Recipe, Model] | None = None
        self._anticipated: dict[Recipe, Scored] = {}
        self._open_files = ExitStack()

    def close(self) -> None:
        self._open_files.close()

    def interface(self) -> Interface:
        return self._stages.interface()

    def export(self) -> Interface:
        return self._stages.export_original()

    def train(self) -> str:
        return self._stages.train(self._request("untrained"))

    def check(self) -> MetricFacts:
        """Runs the first batch of each source through the model, before any long work."""
        if self._settings.scheduler is not None and self._pool:
            self._pool.check()
        for role, spool in self._inputs.spools.items():
            try:
                forward(self._original, spool[0])
            except Exception as error:
                raise InputError(
                    f"The model fails on the first batch of --{role}: {describe(error)}"
                ) from error
        if not self._inputs.spools:
            try:
                self._original.run(self._inputs.samples[0].inputs)
            except Exception as error:
                raise InputError(
                    f"The model fails on made-up inputs ({describe(error)}). Give --calib."
                ) from error
        check_answers(self._original, self._inputs.samples[0])
        if self._settings.eval_fn is None:
            metric, facts = self._metric
            if "holdout" in self._inputs.spools:
                first = self._first_observation(self._inputs.to_score("holdout"))
                check_metric(metric, facts.name, first, "--holdout")
            return facts
        return MetricFacts("eval_fn", not self._settings.lower_is_better)

    def baseline(self) -> Score:
        return self.evaluator.baseline()

    def original_latency(self) -> float:
        (timed,) = timing.compare([self._original], self._inputs.samples, timing.SCREENING, self._progress)
        return timed.latency_ms

    def layout(self) -> Layout:
        return self._space.layout

    def build(self, recipe: Recipe) -> Built:
        path, folder = self._path(recipe), self._job.candidate(recipe)
        return Built(path.relative_to(folder).as_posix(), files.digest([folder]))

    def score(self, recipe: Recipe, allowed_loss: float | None) -> Scored:
        if recipe in self._anticipated:
            return self._anticipated.pop(recipe)
        return Scored(self.evaluator.score(self._model(recipe), allowed_loss), self.build(recipe))

    def anticipate(self, recipes: tuple[Recipe, ...], expected_seconds: float) -> None:
        """Has each worker call the `eval_fn` on one recipe, unless the first was scored that way already."""
        if not (recipes and self._pool) or recipes[0] in self._anticipated:
            return
        evaluator, batch = self.evaluator, self._inputs.samples[0]
        assert isinstance(evaluator, FunctionEvaluator)

        def models() -> Iterator[tuple[Recipe, Model]]:
            for recipe in (recipe for recipe in recipes if recipe not in self._anticipated):
                with suppress(Exception):  # it fails again, and is reported, in its own turn
                    yield recipe, self._model(recipe)

        self._pool.vet(self._original, batch, evaluator.original_scores, expected_seconds)
        for recipe, returned in self._pool.evaluate(models(), batch, expected_seconds).items():
            self._anticipated[recipe] = Scored(evaluator.judged(*returned), self.build(recipe))

    def estimate(self, recipe: Recipe) -> float | None:
        return self.evaluator.score(self._preview(recipe)).metric

    def rescore(self, recipe: Recipe, digest: str) -> Scored:
        """A whole evaluation. The file's digest only makes it a question of its own."""
        return self.score(recipe, None)

    def holdout(self, recipe: Recipe) -> tuple[Score, Score]:
        evaluator = self._data_evaluator("holdout")
        return evaluator.baseline(), evaluator.score(self._model(recipe))

    def probe(self, recipe: Recipe, rough: bool) -> float | None:
        return self._prober.divergence(self._preview(recipe), self._progress, rough=rough)

    def measure(self, recipe: Recipe, final: bool, to_beat: float = 0.0) -> Reading:
        """A timing may be cut short where the gain is plainly below `to_beat`."""
        return self._reading(self._original, recipe, final, to_beat)

    def lead(self, recipe: Recipe) -> Estimate:
        """The gain over the mildest recipe, in a final timing."""
        mildest = self._stages.backend.load(self._path(self.layout().mildest), self._job.runtime)
        return self._reading(mildest, recipe, True, 0.0).gain

    def _reading(self, yardstick: Model, recipe: Recipe, final: bool, to_beat: float) -> Reading:
        if final:
            self._loaded = None  # afresh: a session can be lucky in where its memory lies
        samples, effort = self._inputs.samples, timing.FINAL if final else timing.SCREENING
        compare: Callable[..., list[Timing]] = timing.compare
        models = [yardstick]
        if is_served := self._job.space == "runtime":
            compare = functools.partial(self._servers.compare, to_beat=to_beat)
        # Timed against themselves, the defaults would set their rivals a bar that is only noise.
        if not is_served or self._job.handover.exists() or self.layout().changed(recipe):
            models.append(self._model(recipe))
        timings = functools.cache(lambda: compare(models, samples, effort, self._progress))
        original = SavedModel(self._job, yardstick, samples, lambda: timings()[0])
        candidate = SavedModel(self._job, models[-1], samples, lambda: timings()[-1])
        removed = 1 - self._work_left(recipe) if self._settings.ratio else None
        if self._aim.counts_cost:
            gain = Estimate.exact(1 / self._work_left(recipe))
            return Reading(gain, candidate.size_bytes, None, None, None, removed=removed)
        before, after = (self._aim.objective.measure(m) for m in (original, candidate))
        for estimate in (before, after):
            if not (isinstance(estimate, Estimate) and all(0 <= x < math.inf for x in astuple(estimate))):
                raise LpcoreError(f"The objective gave {estimate!r:.80}, which is no positive Estimate.")
        wants_time = self._aim.can_time and (final or self._settings.max_latency is not None)
        is_timed = wants_time or timings.cache_info().currsize
        base, timed = (timings()[0], timings()[-1]) if is_timed else (None, None)
        gain = self._aim.gain(before, after)
        return Reading(gain, candidate.size_bytes, after.value, before.value, timed, base, removed)

    def site_costs(self, recipe: Recipe) -> Mapping[str, SiteCost] | None:
        timed = self._aim.currency == "seconds"
        return self._space.costs(recipe, timed=timed) if isinstance(self._space, Costed) else None

    def site_errors(self, recipe: Recipe) -> Mapping[str, float] | None:
        if not isinstance(self._space, Inspectable):
            return None
        batch = self._inputs.samples[0]
        before, after = (self._space.tensors(r, batch) for r in (self.layout().mildest, recipe))
        shared = (site for site in before if site in after)
        return {s: normalised_mse(batch.unpadded(before[s]), batch.unpadded(after[s])) for s in shared}

    def explain(self, recipe: Recipe) -> Coverage | None:
        if not isinstance(self._space, Explains):
            return None
        model = self._model(recipe)
        count = model.integer_operators() if isinstance(model, CountsIntegerOperators) else None
        return evolve(self._space.explain(recipe), integer_operators=count)

    def describe(self, recipe: Recipe) -> Mapping[str, Any] | None:
        return self._space.describe(recipe) if isinstance(self._space, Describes) else None

    def illustrate(self, recipe: Recipe) -> Mapping[str, Any] | None:
        return self._space.illustrate(recipe) if isinstance(self._space, Illustrates) else None

    def drift(self, recipe: Recipe, mixed: bool) -> Drift | None:
        """None without real inputs."""
        runs = self._mixer.runs if mixed else self._runs
        return self._drift_meter.measure(self._model(recipe), runs) if self._inputs.scored else None

    def other_inputs(self, recipe: Recipe, harmless: float) -> str | None:
        """What goes wrong at other sizes, or on zeros."""
        return self._other_sizes.objection(self._model(recipe), harmless)

    def batch_dependence(self, recipe: Recipe) -> float | None:
        """None where the original takes no mixed batches, or depends on them itself."""
        return self._mixer.dependence(self._model(recipe))

    def mixed_score(self, recipe: Recipe) -> Score:
        assert isinstance(self.evaluator, DataEvaluator)
        return self.evaluator.score(self._model(recipe), runs=self._mixer.runs)

    def strain(self, recipe: Recipe) -> float | None:
        """A probe of the damage in mixed batches and on other inputs."""
        model = self._preview(recipe)
        return self._other_sizes.error(model) + self._mixer.error(model, self._inputs.to_score("data"))

    @cached_property
    def _mixer(self) -> Mixer:
        return Mixer(self._original, self._inputs.samples)

    @cached_property
    def _other_sizes(self) -> OtherSizes:
        return OtherSizes(self._original, self._inputs.samples, self._progress)

    @cached_property
    def _drift_meter(self) -> DriftMeter:
        data = self._inputs.to_score("data")
        batches = (data[number] for number in data.shuffled(self._settings.seed))
        return DriftMeter(self._original, batches, self._observe, self._progress)

    @property
    def _original(self) -> Model:
        return self._stages.original

    @cached_property
    def _inputs(self) -> Inputs:
        return self._open_files.enter_context(closing(Inputs(self._job, self._original.inputs)))

    @cached_property
    def _observe(self) -> Observer:
        postprocess = self._settings.postprocess
        return Observer(postprocess and usercode.function(postprocess, "--postprocess"))

    @cached_property
    def _metric(self) -> tuple[Metric, MetricFacts]:
        first = self._first_observation(self._inputs.to_score("data"))
        several = functools.partial(
            observed, self._stages.source, self._inputs.samples, self._observe, math.inf, self._progress
        )
        return create_metric(self._job, self._registry, first, several)

    @cached_property
    def _servers(self) -> Servers:
        return self._open_files.enter_context(closing(Servers(self._job)))

    @cached_property
    def _pool(self) -> Pool | None:
        if (self._settings.workers or 1) == 1 and self._settings.scheduler is None:
            return None
        return self._open_files.enter_context(closing(Pool(self._job, self._progress)))

    def _runs(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        is_saved = model.files and (model is self._original or model is not self._stages.source)
        if self._pool and is_saved:
            return self._pool.outputs(model, data, order)
        return outputs_over(model, data, order, self._job.runtime.threads)

    def _first_observation(self, spool: Spool) -> Observation:
        outputs = self._observe(self._original, spool[0])
        return Observation(spool[0], outputs, outputs)

    def _data_evaluator(self, role: str) -> DataEvaluator:
        evaluator = DataEvaluator(
            self._stages.source,  # so that what an export loses counts too
            self._inputs.to_score(role),
            self._metric[0],
            self._observe,
            self._job.work / role,
            self._settings.seed,
            self._runs,
            self._progress,
        )
        return self._open_files.enter_context(closing(evaluator))

    @cached_property
    def evaluator(self) -> Evaluator:
        if self._settings.eval_fn is None:
            return self._data_evaluator("data")
        eval_fn = usercode.function(self._settings.eval_fn, "--eval-fn")
        mean = Mean(not self._settings.lower_is_better)
        return FunctionEvaluator(self._original, eval_fn, mean, self._job.work / "data")

    @cached_property
    def _prober(self) -> Prober:
        metric = self._metric[0] if self._settings.eval_fn is None else None
        return Prober(
            self._stages.start, self._inputs.samples, metric, self._observe, self._runs, self._progress
        )

    @cached_property
    def _space(self) -> Space:
        return self._stages.backend.open_space(self._stages.start, self._request(self._job.space))

    def _request(self, folder: str) -> SpaceRequest:
        job, settings = self._job, self._settings
        spaces = self._registry.find("adaptor", job.backend).spaces
        (job.work / folder).mkdir(exist_ok=True)
        return SpaceRequest(
            kind=job.space,
            options=options.instance(job.space, spaces[job.space], settings.set),
            work=job.work / folder,
            calibration=self._inputs.calibration,
            samples=self._inputs.samples,
            resources=self._aim.resources,
            approach="qat" if job.trains else settings.approach,
            target=settings.target,
            overrides=settings.sites,
            threads=job.runtime.threads,
            seed=settings.seed,
            progress=self._progress,
            objective=settings.objective,
            amount=settings.amount,
            train_fn=self._train_fn,
            source=self._stages.source,
        )

    @cached_property
    def _train_fn(self) -> Callable[..., Any] | None:
        if self._settings.train_fn is None:
            return None
        return usercode.blamed("train_fn")(usercode.function(self._settings.train_fn, "--train-fn"))

    def _preview(self, recipe: Recipe) -> Model:
        return self._space.preview(recipe) if isinstance(self._space, Previews) else self._model(recipe)

    def _path(self, recipe: Recipe) -> Path:
        folder = self._job.candidate(recipe)
        note = folder.with_suffix(".json")  # written last, so it marks a whole build
        if not (note.exists() and (folder / json.loads(note.read_text())).exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            files.write_json(note, self._space.build(recipe, folder).relative_to(folder).as_posix())
        return folder / str(json.loads(note.read_text()))

    def _model(self, recipe: Recipe) -> Model:
        path = self._path(recipe)
        if self._loaded is None or self._loaded[0] != recipe:
            self._loaded = None  # so that two candidates are never in memory at once
            self._loaded = recipe, self._stages.backend.load(path, self._job.runtime)
        return self._loaded[1]

    def _work_left(self, recipe: Recipe) -> float:
        floats = {
            s.name: "float" for s in self.layout().sites if s.forced and self._job.space == "quantization"
        }
        return (self._macs(recipe) + 1) / (self._macs(self.layout().mildest.with_choices(floats)) + 1)

    def _macs(self, recipe: Recipe) -> float:
        costs = self.site_costs(recipe)
        if costs is None:
            raise InputError(
                "This space cannot count multiply-adds, which a foreign target or a ratio needs."
            )
        return sum(cost.macs for cost in costs.values())
