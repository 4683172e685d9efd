"""The study: a strategy's view of a run, and the record of its trials."""

import itertools
import math
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from attrs import evolve

from lpcore.contracts import Estimate, Finding, Layout, Measurement, Objection, Recipe, SiteCost, Trial
from lpcore.errors import InputError, LpcoreError
from lpcore.measure.evaluation import Score
from lpcore.measure.goal import LEAST_GAIN, Aim, Limits
from lpcore.measure.job import note_of
from lpcore.measure.readings import Reading
from lpcore.process.failures import OutOfTime, Stopped
from lpcore.search import questions, ranking
from lpcore.search.asking import Answer, Question, T, to_entry
from lpcore.search.oracle import Oracle

RECENT_BUILDS = 3
MOST_ANTICIPATED = 64
FAR_BEHIND = 0.7  # of the best gain that was measured: below this, a rough figure says where a recipe stands
MOST_REPEATS = 100_000  # trials asked for again in a row, before a strategy counts as stuck


def _is_gain(gain: Estimate) -> bool:
    return gain.low > 1 and gain.value >= LEAST_GAIN


class Study:
    def __init__(
        self,
        oracle: Oracle,
        layout: Layout,
        aim: Aim,
        limits: Limits,
        *,
        original_fits: bool,
        rivals_start: bool,
        on_trial: Callable[[Trial], None],
        standing_objection: Objection | None,
    ) -> None:
        """With `rivals_start`, a recipe must beat the model of the search before, and not only the original."""
        job = oracle.job
        presets = list(map(layout.complete, layout.presets)) or [layout.strongest]
        self.prefers_changed = layout.rewrites and job.settings.approach != "auto"
        # Another runtime or an exact rewriting alone may make the model faster.
        is_rival = (job.baseline or layout.rewrites) and not self.prefers_changed
        untouched = [layout.mildest] if is_rival else []
        self.layout = evolve(layout, presets=tuple(dict.fromkeys([*presets, *untouched])))
        self.seed, self.allowed_loss = job.settings.seed, limits.allowed_loss
        self.seeks_accuracy, self.cost_unit = aim.seeks_accuracy, aim.cost_unit
        self.keeps_improving = job.settings.timeout is not None or aim.seeks_accuracy
        self.original_fits = original_fits
        self.limits, self.amount = limits, job.settings.amount
        self.reasons: dict[Recipe, Mapping[str, str]] = {}
        self._job, self._oracle, self._on_trial, self._rivals_start = job, oracle, on_trial, rivals_start
        self._recent: deque[Recipe] = deque(maxlen=RECENT_BUILDS)
        self._ahead: list[Recipe] = []
        self._repeats, self._tidy, self._fastest = 0, False, 0.0
        self.trials: dict[Recipe, Trial] = {}
        self.scored: dict[Recipe, questions.Scored] = {}
        self.objections: dict[Recipe, Objection | None] = {}
        self.strained = False
        self._remeasured: dict[Recipe, Measurement] = {}
        self._standing_objection = standing_objection
        # Earlier trials count from the start, so the best of them survives any budget.
        for asked, _ in oracle.journal.each(questions.score):
            with suppress(OutOfTime):  # one whose checks were cut short
                self._run_trial(asked["recipe"], abandon=False)
        self._tidy = True

    def evaluate(self, recipes: Sequence[Recipe], *, abandon: bool = False) -> list[Trial]:
        trials = [self._trial(self._complete(recipe), abandon) for recipe in recipes]
        # Only once the strategy has seen the trial, so that a resumed run asks what the first one did.
        objections = filter(None, (self.objections.get(trial.recipe) for trial in trials))
        self.strained |= any(objection.kind == "use" for objection in objections)
        return trials

    def anticipate(self, recipes: Iterable[Recipe]) -> None:
        """Starts the workers on an `eval_fn`. Any other evaluation is itself shared among the workers."""
        settings = self._job.settings
        if settings.eval_fn is None or not (settings.workers or settings.scheduler):
            return
        named = list(dict.fromkeys(map(self._complete, itertools.islice(recipes, MOST_ANTICIPATED))))
        room = settings.max_trials - len(self.trials)
        if named and named[0] not in self.trials and room > 0:  # a replay starts nothing
            self._ahead = [recipe for recipe in named if recipe not in self.trials][:room]
            seconds = self._oracle.ask(questions.baseline()).seconds
            self._oracle.ask_uncached(questions.anticipate(self._ahead, seconds))

    def estimate(self, recipes: Sequence[Recipe]) -> list[float]:
        metrics = (self._ask(questions.estimate(self._complete(recipe))).value for recipe in recipes)
        scale = abs(self.limits.baseline) or 1
        return [math.inf if metric is None else self.limits.loss(metric) / scale for metric in metrics]

    def explain(self, recipe: Recipe, reasons: Mapping[str, str]) -> None:
        self.reasons[self.layout.complete(recipe)] = {str(site): str(why) for site, why in reasons.items()}

    def changes(self, recipe: Recipe) -> bool:
        """Whether the recipe alters the model. One that does not is the original, so its timing is noise."""
        return bool(self._job.alters or self.layout.rewrites or self.layout.changed(recipe))

    def probe(self, recipes: Sequence[Recipe], *, rough: bool = False) -> list[float]:
        return [self._probe(self._complete(recipe), rough) for recipe in recipes]

    def _probe(self, recipe: Recipe, rough: bool) -> float:
        asked = [questions.probe(recipe, rough), *[questions.strain(recipe)] * self.strained]
        return sum(math.inf if answer.value is None else answer.value for answer in map(self._ask, asked))

    def measure(self, recipes: Sequence[Recipe]) -> list[Measurement]:
        complete = map(self._complete, recipes)
        return [self._remeasured.get(recipe) or self._measurement(recipe, final=False) for recipe in complete]

    def remeasure(self, trial: Trial) -> Trial:
        """The trial with a fresh measurement, which strategies see from then on."""
        self._remeasured[trial.recipe] = self._measurement(trial.recipe, final=True)
        return self._with_measurement(trial, self._remeasured[trial.recipe])

    def adopt(self, trial: Trial, reading: Reading) -> None:
        """Takes a reading that was made elsewhere as the trial's final one."""
        reading = evolve(reading, removed=trial.measurement.removed)
        self._oracle.journal.add(
            to_entry(questions.measure(trial.recipe, final=True), Answer(reading, None, 0.0))
        )
        self.trials[trial.recipe] = self.remeasure(trial)

    @property
    def deciding(self) -> Limits | None:
        """The limits at whose decision an evaluation may end. The frontier's models are compared on all samples."""
        return None if self._job.settings.keep_frontier else self.limits

    @property
    def looks(self) -> int:
        """How many models the metric has judged on the same samples, of which the best flatters itself."""
        estimates = sum(1 for _ in self._oracle.journal.asked(questions.estimate.name))
        return max(1, estimates + sum(map(self.changes, self.scored)))

    def site_costs(self, recipe: Recipe) -> Mapping[str, SiteCost] | None:
        return self._ask(questions.site_costs(self._complete(recipe))).value

    def site_errors(self, recipe: Recipe) -> Mapping[str, float] | None:
        return self._ask(questions.site_errors(self._complete(recipe))).value

    def _complete(self, recipe: Recipe) -> Recipe:
        self._oracle.clock.check()
        try:
            return self.layout.complete(recipe)
        except InputError as error:
            raise LpcoreError(f"The strategy proposed a recipe outside the space. {error}") from error

    def _ask(self, asked: Question[T]) -> Answer[T]:
        if (recipe := asked.arguments["recipe"]) not in self._recent:
            self._recent.append(recipe)
            self._discard_builds()
        return self._oracle.ask(asked)

    def _discard_builds(self) -> None:
        if not (self._tidy and self._job.candidates.exists()):
            return
        trades = ranking.frontier(self.trials.values()) if self._job.settings.keep_frontier else []
        contenders = [*self.finalists(), self.closest(), *trades]
        kept = {r.key for r in (*self._recent, *self._ahead)} | {t.recipe.key for t in contenders if t}
        for folder in self._job.candidates.iterdir():
            if folder.is_dir() and folder.name not in kept:
                note_of(folder).unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)

    def _measurement(self, recipe: Recipe, *, final: bool) -> Measurement:
        asked = questions.measure(recipe, final, to_beat=self._speed_to_beat())
        if final:
            self._oracle.insist(asked)
        if (answer := self._ask(asked)).failure:
            return Measurement(error=answer.failure.message)
        reading = answer.required()
        self._fastest = max(self._fastest, reading.gain.low)
        latency_ms = reading.timing.latency_ms if reading.timing else None
        return Measurement(
            gain=reading.gain,
            improves=self.changes(recipe) and _is_gain(reading.gain) and (not final or self._leads(recipe)),
            fits=not self.limits.excess(reading.size_bytes, latency_ms, reading.removed),
            removed=reading.removed,
            objective=reading.objective,
            size_bytes=reading.size_bytes,
            latency_ms=latency_ms,
            speedup=reading.timing.speedup if reading.timing else None,
        )

    def _speed_to_beat(self) -> float:
        if self.cost_unit != "seconds" or self.seeks_accuracy or not self.original_fits:
            return 0.0
        passed = (trial.measurement.gain.value for trial in self.trials.values() if trial.passed)
        return max(max(passed, default=1.0), FAR_BEHIND * self._fastest)

    def _leads(self, recipe: Recipe) -> bool:
        """Whether the recipe also beats the model that the search started from, where it has to."""
        start = self.trials.get(self.layout.mildest)
        if not (self._rivals_start and start and start.passed and start.recipe != recipe):
            return True
        lead = self._ask(questions.lead(recipe)).value
        return lead is not None and _is_gain(lead)

    def _trial(self, recipe: Recipe, abandon: bool) -> Trial:
        if recipe in self.trials:
            self._repeats += 1
            if self._repeats > MOST_REPEATS:
                raise Stopped("stuck")
            return self.trials[recipe]
        if len(self.trials) + self._keeps_last_trial(recipe) >= self._job.settings.max_trials:
            raise Stopped("max_trials")
        self._repeats = 0
        trial = self._run_trial(recipe, abandon)
        self._on_trial(trial)
        return trial

    def _keeps_last_trial(self, recipe: Recipe) -> bool:
        """Whether the last trial is kept for the mildest recipe, which may gain alone, as nothing has passed."""
        if self.layout.mildest in (recipe, *self.trials) or self.finalists():
            return False
        is_last = 0 < len(self.trials) == self._job.settings.max_trials - 1
        return bool(self._job.start) or (is_last and self.rewriting_may_win())

    def rewriting_may_win(self) -> bool:
        """Whether the model was rewritten, and measurement says that this alone beats what has passed."""
        best = next(iter(self.finalists()), None)
        if not self.layout.rewrites or (best and (self.prefers_changed or self.seeks_accuracy)):
            return False
        own = self._measurement(self.layout.mildest, final=False)
        if best:
            return own.fits and ranking.outruns(own.gain, best.measurement.gain)
        return own.fits and (own.gain.value >= LEAST_GAIN or not self.original_fits)

    def _run_trial(self, recipe: Recipe, abandon: bool) -> Trial:
        """Measures, probes and scores a recipe. It ends with a `score` in the journal, for a resume to find."""
        measurement = self._measurement(recipe, final=False)
        trial = Trial(number=len(self.trials) + 1, recipe=recipe, measurement=measurement)
        if trial.measurement.error:
            self._oracle.forgo(questions.score(recipe), self._ask(questions.measure(recipe, final=False)))
        elif (probe := self._ask(questions.probe(recipe, rough=False))).value is not None:
            trial = evolve(trial, divergence=probe.value)
        elif probe.failure and probe.failure.kind == "resources":  # scoring would only hang once more
            self._oracle.forgo(questions.score(recipe), probe)
        abandon &= not self._job.settings.keep_frontier  # a model that is kept needs its whole score
        limit = self.allowed_loss if abandon and math.isfinite(self.allowed_loss) else None
        asked = questions.score(recipe, limits=self.deciding, looks=trial.number, allowed_loss=limit)
        self.trials[recipe] = self.judged(trial, self._ask(asked))
        return self.trials[recipe]

    def judged(self, trial: Trial, answer: Answer[questions.Scored]) -> Trial:
        """The trial with its score, and with any objection that the checks have to it."""
        if answer.value is None or (score := answer.value.score).metric is None:
            error = answer.failure.message if answer.failure else "the metric is not a finite number"
            return evolve(trial, error=error, seconds=answer.seconds, passed=False)
        self.scored[trial.recipe] = answer.value
        limits = self.limits.beside(score)
        is_within = not score.abandoned and limits.accurate(score.metric, score.spread, trial.number)
        objection = self._objection(trial.recipe, score) if is_within else None
        self.objections[trial.recipe] = objection
        trial = evolve(
            trial,
            metric=score.metric,
            loss=limits.loss(score.metric),
            accurate=is_within and not objection,
            objection=objection.words if objection else None,
            abandoned=score.abandoned,
            seconds=answer.seconds,
        )
        trial = self._with_measurement(trial, trial.measurement)
        if trial.passed:  # now, since the result must say what it is even if time runs out
            self._ask(questions.description(trial.recipe))
        return trial

    def _objection(self, recipe: Recipe, score: Score) -> Objection | None:
        if not self.changes(recipe):
            return None
        if score.ignored_model and score.metric == self.limits.baseline:
            raise InputError(
                "eval_fn never ran the model that it was given, so it measures no loss. It must run its "
                "argument, and not a model of its own."
            )
        if (answer := self._oracle.insist(self.examination(recipe))).failure:
            return Objection(f"it could not be checked: {answer.failure.message}")
        objections = (finding.objection for finding in answer.required())
        return next(filter(None, objections), self._standing_objection)

    def examination(self, recipe: Recipe) -> Question[tuple[Finding, ...]]:
        """The question that puts a scored recipe to the checks."""
        scored = self.scored[recipe]
        return questions.examine(recipe, scored.built.digest, score=scored.score, limits=self.limits)

    def _with_measurement(self, trial: Trial, measurement: Measurement) -> Trial:
        # The original is a rival only while it keeps to the limits itself, and no amount is asked for.
        beats_original = trial.loss < 0 if self.seeks_accuracy else measurement.improves
        is_enough = beats_original if self.original_fits and not self.amount else self.changes(trial.recipe)
        passed = trial.accurate and measurement.fits and is_enough
        error = trial.error or measurement.error
        return evolve(trial, measurement=measurement, passed=passed and not error, error=error)

    def finalists(self) -> list[Trial]:
        by_loss = self.seeks_accuracy or bool(self.amount)
        return ranking.finalists(
            self.trials.values(), self.layout.changed, by_loss=by_loss, prefers_changed=self.prefers_changed
        )

    def closest(self) -> Trial | None:
        return ranking.closest(self.trials.values(), self.limits, self.changes)
