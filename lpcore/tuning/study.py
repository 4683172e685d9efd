"""The study: a strategy's view of a run, and the record of its trials."""

import functools
import itertools
import math
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from attrs import evolve

from lpcore.config.convert import convert, plain
from lpcore.contracts.objective import Estimate
from lpcore.contracts.space import Layout, Recipe, SiteCost
from lpcore.contracts.study import Measurement, Trial
from lpcore.errors import InputError, LpcoreError
from lpcore.tuning import vetting
from lpcore.tuning.evaluation import Score
from lpcore.tuning.frontier import frontier
from lpcore.tuning.goal import LEAST_GAIN, Aim, Limits
from lpcore.tuning.job import Job
from lpcore.tuning.lab import Reading, Scored
from lpcore.tuning.oracle import Answer, Oracle
from lpcore.tuning.workers import BudgetSpent, OutOfTime

FINALISTS = 3
SAME_GAIN = 0.03  # gains further apart than this differ, however wide their intervals are
RECENT_BUILDS = 3
MOST_ANTICIPATED = 64
MOST_REPEATS = 100_000  # trials asked for again in a row, before a strategy counts as stuck


class OutOfTrials(BudgetSpent):
    pass


class Stuck(BudgetSpent):
    pass


def _is_gain(gain: Estimate) -> bool:
    return gain.low > 1 and gain.value >= LEAST_GAIN


class Study:
    def __init__(
        self,
        job: Job,
        oracle: Oracle,
        layout: Layout,
        aim: Aim,
        limits: Limits,
        *,
        original_fits: bool,
        on_trial: Callable[[Trial], None],
        standing_objection: str | None = None,
    ) -> None:
        presets = tuple(dict.fromkeys(map(layout.complete, layout.presets))) or (layout.strongest,)
        self.layout = evolve(layout, presets=presets)
        self.seed, self.allowed_loss = job.settings.seed, limits.allowed_loss
        self.seeks_accuracy = aim.seeks_accuracy
        self.keeps_improving = job.settings.timeout is not None or aim.seeks_accuracy
        self.currency: Literal["seconds", "bytes", "macs"] = aim.currency
        self.original_fits = original_fits
        self.limits, self.amount = limits, job.settings.amount
        self.reasons: dict[Recipe, Mapping[str, str]] = {}
        self._continues = job.handover.exists()
        self._job, self._oracle, self._on_trial = job, oracle, on_trial
        self._recent: deque[Recipe] = deque(maxlen=RECENT_BUILDS)
        self._ahead: list[Recipe] = []
        self._repeats, self._tidy = 0, False
        self.trials: dict[Recipe, Trial] = {}
        self.scored: dict[Recipe, Scored] = {}
        self.strained = False
        self._straining: set[Recipe] = set()
        self._rechecked: dict[Recipe, Measurement] = {}
        self._standing_objection = standing_objection
        # Earlier trials count from the start, so the best of them survives any budget.
        for entry in oracle.journal.asked("score"):
            with suppress(OutOfTime):  # one whose checks were cut short
                self._run_trial(convert(entry["arguments"]["recipe"], Recipe, "recipe"), abandon=False)
        self._tidy = True

    def evaluate(self, recipes: Sequence[Recipe], *, abandon: bool = False) -> list[Trial]:
        trials = [self._trial(self._complete(recipe), abandon) for recipe in recipes]
        # Only once the strategy has seen the trial, so that a resumed run asks what the first one did.
        self.strained |= any(trial.recipe in self._straining for trial in trials)
        return trials

    def anticipate(self, recipes: Iterable[Recipe]) -> None:
        """Only an `eval_fn` needs it: any other evaluation is itself shared among the workers."""
        settings = self._job.settings
        if settings.eval_fn is None or not (settings.workers or settings.scheduler):
            return
        named = list(dict.fromkeys(map(self._complete, itertools.islice(recipes, MOST_ANTICIPATED))))
        room = settings.max_trials - len(self.trials)
        if named and named[0] not in self.trials and room > 0:  # a replay starts nothing
            self._ahead = [recipe for recipe in named if recipe not in self.trials][:room]
            seconds = self._oracle.ask("baseline").seconds
            self._oracle.afresh("anticipate", recipes=self._ahead, expected_seconds=seconds)

    def estimate(self, recipes: Sequence[Recipe]) -> list[float]:
        metrics = (self._ask("estimate", self._complete(recipe)).value for recipe in recipes)
        scale = abs(self.limits.baseline) or 1
        return [math.inf if metric is None else self.limits.loss(metric) / scale for metric in metrics]

    def explain(self, recipe: Recipe, reasons: Mapping[str, str]) -> None:
        self.reasons[self._complete(recipe)] = dict(reasons)

    def changes(self, recipe: Recipe) -> bool:
        """If not, the recipe's model is the original, whatever two timings of it may say."""
        return self._continues or bool(self.layout.changed(recipe))

    def probe(self, recipes: Sequence[Recipe], *, rough: bool = False) -> list[float]:
        return [self._probe(self._complete(recipe), rough) for recipe in recipes]

    def _probe(self, recipe: Recipe, rough: bool) -> float:
        answers = [
            self._ask("probe", recipe, rough=rough),
            *([self._ask("strain", recipe)] if self.strained else []),
        ]
        return sum(math.inf if answer.value is None else answer.value for answer in answers)

    def measure(self, recipes: Sequence[Recipe]) -> list[Measurement]:
        complete = map(self._complete, recipes)
        return [self._rechecked.get(recipe) or self.measurement(recipe, final=False) for recipe in complete]

    def recheck(self, trial: Trial) -> Trial:
        """The trial with a fresh measurement, which strategies see from then on."""
        self._rechecked[trial.recipe] = self.measurement(trial.recipe, final=True)
        return self.with_measurement(trial, self._rechecked[trial.recipe])

    def recall(self, question: str, recipe: Recipe, **more: object) -> Any:
        """What is known already, without any work."""
        entry = self._oracle.journal.find(question, plain({"recipe": recipe, **more}))
        return entry and self._oracle.decode(entry).value

    @property
    def looks(self) -> int:
        """How many models the metric has judged on the same samples, of which the best flatters itself."""
        estimates = sum(1 for _ in self._oracle.journal.asked("estimate"))
        return max(1, estimates + sum(map(self.changes, self.scored)))

    def site_costs(self, recipe: Recipe) -> Mapping[str, SiteCost] | None:
        costs: Mapping[str, SiteCost] | None = self._ask("site_costs", self._complete(recipe)).value
        return costs

    def site_errors(self, recipe: Recipe) -> Mapping[str, float] | None:
        errors: Mapping[str, float] | None = self._ask("site_errors", self._complete(recipe)).value
        return errors

    def _complete(self, recipe: Recipe) -> Recipe:
        self._oracle.clock.check()
        try:
            return self.layout.complete(recipe)
        except InputError as error:
            raise LpcoreError(f"The strategy proposed a recipe outside the space. {error}") from error

    def _ask(
        self, question: str, recipe: Recipe, hints: dict[str, object] | None = None, **more: object
    ) -> Answer:
        if recipe not in self._recent:
            self._recent.append(recipe)
            self._discard_builds()
        return self._oracle.ask(question, hints, recipe=recipe, **more)

    def _discard_builds(self) -> None:
        if not (self._tidy and self._job.candidates.exists()):
            return
        trades = self.frontier() if self._job.settings.keep_frontier else []
        contenders = [*self.finalists(), self.closest(), *trades]
        kept = {r.key for r in (*self._recent, *self._ahead)} | {t.recipe.key for t in contenders if t}
        for folder in self._job.candidates.iterdir():
            if folder.is_dir() and folder.name not in kept:
                folder.with_suffix(".json").unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)

    def measurement(self, recipe: Recipe, *, final: bool) -> Measurement:
        if final:
            self._oracle.insist("measure", {"to_beat": self._speed_to_beat()}, recipe=recipe, final=True)
        answer = self._ask("measure", recipe, {"to_beat": self._speed_to_beat()}, final=final)
        if answer.failure:
            return Measurement(error=answer.failure.message)
        reading: Reading = answer.value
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
        if self.currency != "seconds" or self.seeks_accuracy or not self.original_fits:
            return 0.0
        return max((t.measurement.gain.value for t in self.trials.values() if t.passed), default=1.0)

    def _leads(self, recipe: Recipe) -> bool:
        """After another search, a gain over the original says nothing of the runtime settings themselves."""
        defaults = self.trials.get(self.layout.mildest)
        is_rival = defaults and defaults.passed and defaults.recipe != recipe
        if not (is_rival and self._continues and self._job.space == "runtime"):
            return True
        lead = self._ask("lead", recipe).value
        return lead is not None and _is_gain(lead)

    def _trial(self, recipe: Recipe, abandon: bool) -> Trial:
        if recipe in self.trials:
            self._repeats += 1
            if self._repeats > MOST_REPEATS:
                raise Stuck
            return self.trials[recipe]
        if len(self.trials) >= self._job.settings.max_trials:
            raise OutOfTrials
        self._repeats = 0
        trial = self._run_trial(recipe, abandon)
        self._on_trial(trial)
        return trial

    def _run_trial(self, recipe: Recipe, abandon: bool) -> Trial:
        """Every trial ends with a `score` in the journal, which is how a resumed run finds it."""
        trial = Trial(
            number=len(self.trials) + 1, recipe=recipe, measurement=self.measurement(recipe, final=False)
        )
        if trial.measurement.error:
            self._oracle.forgo("score", self._ask("measure", recipe, final=False), recipe=recipe)
        elif (probe := self._ask("probe", recipe, rough=False)).value is not None:
            trial = evolve(trial, divergence=probe.value)
        elif probe.failure and probe.failure.kind == "resources":  # scoring would only hang once more
            self._oracle.forgo("score", probe, recipe=recipe)
        abandon &= not self._job.settings.keep_frontier  # a model that is kept needs its whole score
        limit = self.allowed_loss if abandon and math.isfinite(self.allowed_loss) else None
        self.trials[recipe] = self.judged(trial, self._ask("score", recipe, {"allowed_loss": limit}))
        return self.trials[recipe]

    def judged(self, trial: Trial, answer: Answer) -> Trial:
        if answer.failure:
            return evolve(trial, error=answer.failure.message, seconds=answer.seconds, passed=False)
        self.scored[trial.recipe] = answer.value
        score = answer.value.score
        if score.metric is None:
            return evolve(
                trial, error="the metric is not a finite number", seconds=answer.seconds, passed=False
            )
        is_within = not score.abandoned and self.limits.accurate(score.metric, score.spread, trial.number)
        objection = self._objection(trial.recipe, score) if is_within else None
        trial = evolve(
            trial,
            metric=score.metric,
            loss=self.limits.loss(score.metric),
            accurate=is_within and not objection,
            objection=objection,
            abandoned=score.abandoned,
            seconds=answer.seconds,
        )
        trial = self.with_measurement(trial, trial.measurement)
        if trial.passed:  # now, since the result must say what it is even if time runs out
            self._ask("describe", trial.recipe)
        return trial

    def _objection(self, recipe: Recipe, score: Score) -> str | None:
        if not self.changes(recipe):
            return None
        if score.ignored_model and score.metric == self.limits.baseline:
            raise InputError(
                "eval_fn never ran the model that it was given, so it measures no loss. It must run its "
                "argument, and not a model of its own."
            )
        found = vetting.objection(score, self.limits, functools.partial(self._oracle.insist, recipe=recipe))
        if found and found.is_about_use:
            self._straining.add(recipe)
        return found.words if found else self._standing_objection

    def with_measurement(self, trial: Trial, measurement: Measurement) -> Trial:
        # The original is a rival only while it keeps to the limits itself, and no amount is asked for.
        beats_original = trial.loss < 0 if self.seeks_accuracy else measurement.improves
        is_enough = beats_original if self.original_fits and not self.amount else self.changes(trial.recipe)
        passed = trial.accurate and measurement.fits and is_enough
        error = trial.error or measurement.error
        return evolve(trial, measurement=measurement, passed=passed and not error, error=error)

    def finalists(self) -> list[Trial]:
        """The best passing trials. Of those equal within noise, the closest to the original leads."""
        passed = [trial for trial in self.trials.values() if trial.passed]
        if self.seeks_accuracy or self.amount or not passed:
            return sorted(passed, key=lambda trial: (trial.loss, trial.divergence))[:FINALISTS]
        best = max((trial.measurement.gain for trial in passed), key=lambda gain: gain.value)

        def rank(trial: Trial) -> tuple[float, ...]:
            gain = trial.measurement.gain
            tied = gain.high >= best.low and gain.value >= best.value * (1 - SAME_GAIN)
            changed = len(self.layout.changed(trial.recipe))
            return (0, trial.divergence, trial.loss, changed) if tied else (1, -gain.value)

        return sorted(passed, key=rank)[:FINALISTS]

    def frontier(self) -> list[Trial]:
        return frontier(self.trials.values())

    def closest(self) -> Trial | None:
        """The trial that misses the limits by least, or of those that keep them, the one that gains most."""

        def distance(trial: Trial) -> tuple[bool, float, bool, float]:
            miss = max(0.0, trial.loss - self.allowed_loss) / (abs(self.limits.baseline) or 1)
            measured = trial.measurement
            miss += self.limits.excess(measured.size_bytes, measured.latency_ms, measured.removed)
            return not self.changes(trial.recipe), miss, not trial.accurate, -measured.gain.value

        return min((trial for trial in self.trials.values() if not trial.error), key=distance, default=None)
