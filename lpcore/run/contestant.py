"""One of several backends in a run: its route, its sketch, and what became of it."""

import contextlib
import logging
import shutil
from collections.abc import Callable, Iterable

from attrs import define, evolve

from lpcore import files
from lpcore.contracts import RouteOutcome, Trial
from lpcore.errors import InputError
from lpcore.measure.goal import Aim
from lpcore.measure.job import Job, ModelReference
from lpcore.measure.readings import Reading
from lpcore.output import folder, ledger
from lpcore.process.failures import OutOfTime
from lpcore.run import record
from lpcore.run.backends import Backends
from lpcore.run.route import Route
from lpcore.search import questions, verdict
from lpcore.search.asking import Answers
from lpcore.search.oracle import Clock, Oracle
from lpcore.search.runner import Runner

log = logging.getLogger("lpcore")


def _job_beside(home: Route, backends: Backends, others: Iterable[Job]) -> Job:
    """A job for another backend, with the data, the original's outputs and any export that the run has already."""
    name, own, interface = backends.searching.name, home.job, home.facts.interface
    assert interface and interface.file  # noqa: PT018
    job = evolve(
        own,
        adaptor=backends.loading.name,
        backend=name,
        work=own.work / folder.ROUTES / name,
        shared=own.work,
        settings=evolve(own.settings, via=backends.via),
        baseline=ModelReference(own.backend, interface.file),
    )
    job.work.mkdir(parents=True, exist_ok=True)
    for path in own.work.iterdir():
        is_scored_anew = job.settings.eval_fn is not None and path.name.endswith(".rows.npz")
        if path.suffix in (".spool", ".npz", ".json") and not is_scored_anew:
            files.link(path, job.work / path.name)
    for other in (own, *others):
        if other.settings.via == job.settings.via and other.exported.exists():
            shutil.copytree(other.exported, job.exported, copy_function=files.link, dirs_exist_ok=True)
    return job


def _journal(home: Route, name: str) -> Answers:
    path = home.place / folder.ROUTES / name / folder.JOURNAL
    if path.exists() and path not in ledger.recorded(home.place):
        raise ledger.in_the_way(path)
    ledger.record(home.place, [path.parent.parent, path.parent, path])
    path.parent.mkdir(parents=True, exist_ok=True)
    (journal := Answers(path)).identity = home.oracle.journal.identity
    return journal


@define(eq=False)
class Contestant:
    name: str
    backends: Backends | None
    obstacle: str | None
    """Why it is skipped."""
    route: Route | None = None
    sketch: Reading | None = None
    is_dropped: bool = False
    is_decided: bool = False

    def enter(self, home: Route, others: Iterable[Job], new_runner: Callable[[], Runner]) -> None:
        """Opens its route. The original's own backend keeps the run's lab, and any other gets one."""
        assert self.backends
        job, runner, registry = home.job, home.oracle.runner, home.order.registry
        aim = Aim.of(job.settings, registry.find("timer", job.timer), self.name, registry)
        if aim.can_time != home.facts.aim.can_time:
            able, unable = (self.name, job.backend)[:: 1 if aim.can_time else -1]
            raise InputError(f"Here {able} can run --target {job.settings.target}, and {unable} cannot.")
        if (self.name, self.backends.via) != (job.backend, job.settings.via):
            job, runner = _job_beside(home, self.backends, others), new_runner()
        oracle = Oracle(job, runner, _journal(home, self.name), home.oracle.clock)
        record.restore_model(home.place, job, home.order.registry)
        if job.baseline:
            interface = oracle.ask_uncached(questions.interface()).required()
            optional = home.facts.interface.optional_inputs if home.facts.interface else ()
            lost = [name for name in optional if name not in interface.optional_inputs]
            if lost and home.order.settings.backend != self.name:  # unless it was asked for alone
                oracle.runner.close()
                raise InputError(f"Its model would lack the optional input {', '.join(lost)}.")
            if interface.needs_export:
                oracle.ask_uncached(questions.export()).required()
        if job.baseline and job.settings.eval_fn is not None:  # which may take only another backend's objects
            oracle.ask(questions.baseline()).required()
        oracle.assume(questions.baseline(), scored := home.oracle.ask(questions.baseline()))
        oracle.expect_trials(scored)
        order = evolve(home.order, settings=evolve(home.order.settings, backend=self.name))
        facts = evolve(home.facts, recipe_stages=list(home.facts.recipe_stages))
        self.route = evolve(home, order=order, oracle=oracle, facts=facts)

    def draw_sketch(self, clock: Clock) -> None:
        """It stays without one if time runs out or its hasty models fail, which a search may get around."""
        assert self.route
        self.route.oracle.clock = clock
        with contextlib.suppress(OutOfTime):
            answer = self.route.oracle.ask(questions.sketch())
            if answer.failure and answer.failure.kind in ("input", "disk"):
                raise answer.failure.error()
            if sketch := answer.value:
                self.sketch, unit = sketch, self.route.facts.aim.gained_in
                log.info("At a first look, %s is %.2f× better on %s.", self.name, sketch.gain.value, unit)

    @property
    def has_begun(self) -> bool:
        """Whether its journal has a trial, as from before a resume."""
        return bool(self.route and any(self.route.oracle.journal.asked(questions.score.name)))

    @property
    def best(self) -> Trial | None:
        """Its best trial, which no longer counts as passed once the holdout has refused it."""
        if self.obstacle or not (self.route and (study := self.route.facts.study)):
            return None
        trial, objection = verdict.leader(study), self.route.facts.verdict.objection
        return evolve(trial, passed=False, objection=objection.words) if trial and objection else trial

    def finalist(self) -> tuple[ModelReference, str]:
        """The model of its best trial, and that model's digest."""
        trial = self.best
        assert self.route and self.route.facts.study and trial  # noqa: PT018
        built = self.route.facts.study.scored[trial.recipe].built
        return ModelReference(self.name, self.route.job.candidate(trial.recipe) / built.name), built.digest

    def outcome(self, *, leads: bool, saves: bool) -> RouteOutcome:
        """If it `saves`, a model that `--keep-routes` asks for is put in the output folder."""
        row = RouteOutcome(
            backend=self.name, via=self.backends.via if self.backends else None, status="skipped"
        )
        if self.route and (trial := self.best):
            route, found = self.route, trial.measurement
            is_kept = saves and trial.passed and self.is_decided and not leads
            return evolve(
                row,
                status="missed" if not trial.passed else "chosen" if leads else "beaten",
                reason=trial.objection,
                trials=route.facts.trials,
                gain=found.gain,
                speedup=found.speedup,
                size_bytes=found.size_bytes,
                loss=trial.loss,
                model=record.save_route(route.place, route.job, route.order, route.facts)
                if is_kept
                else None,
            )
        if self.is_dropped and (sketch := self.sketch):
            speedup = sketch.timing.speedup if sketch.timing else None
            return evolve(
                row, status="dropped", gain=sketch.gain, speedup=speedup, size_bytes=sketch.size_bytes
            )
        return evolve(row, reason=self.obstacle or "The run ended before its first trial.")
