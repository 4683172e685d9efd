"""Several backends compete for one search.

Each sketches its likeliest models, whose speed bounds what it can gain. They are then searched, the most promising
first, until no bound is above what has been achieved. Those that pass meet in one timing.
"""

import contextlib
import logging
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from attrs import evolve

from lpcore.contracts import Layout, RouteOutcome, Trial
from lpcore.errors import InputError, LpcoreError
from lpcore.measure.job import Job, ModelReference
from lpcore.measure.readings import Reading
from lpcore.output import folder, ledger
from lpcore.process.failures import OutOfTime
from lpcore.run import record
from lpcore.run.backends import Backends, Entry
from lpcore.run.route import CHECKING_SECONDS, Route
from lpcore.search import questions, ranking, verdict
from lpcore.search.asking import Answers
from lpcore.search.oracle import Clock, Oracle
from lpcore.search.runner import Runner

log = logging.getLogger("lpcore")

HEADROOM = 1.03  # by which a search may better its sketch
TIME_SHARE = 0.6  # of the budget that is left, for a route that another may follow


def _link(source: str | Path, target: str | Path) -> None:
    """Files under `work` are replaced and never changed, so routes can share them."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # a file system without links
        shutil.copyfile(source, target)


def _best_trial(route: Route) -> Trial | None:
    return verdict.leader(route.facts.study) if route.facts.study else None


class Contest:
    def __init__(self, home: Route, entries: Sequence[Entry], new_runner: Callable[[], Runner]) -> None:
        """`home` has the original under its own backend, and is prepared by the time that the contest is run."""
        self._home, self._entries, self._new_runner = home, entries, new_runner
        self._routes: dict[str, Route] = {}
        self._sketches: dict[str, Reading] = {}
        self._obstacles = {entry.name: entry.obstacle for entry in entries if entry.obstacle}

    def run(self) -> None:
        home, start = self._home, self._home.job.start
        if start and not home.search.space.changes_weights:  # that model is one backend's already
            self._entries = [entry for entry in self._entries if entry.name == start.backend]
        able = {entry.name: entry.backends for entry in self._entries if entry.backends}
        for name, backends in able.items():
            with self._skipping(name):
                self._enter(name, backends, must_sketch=len(able) > 1)
        waiting = sorted(
            self._routes.keys() - self._obstacles.keys(), key=lambda name: (-self._bound(name), name)
        )
        for number, name in enumerate(waiting, 1):
            if self._bound(name) > self._achieved():
                with self._skipping(name):
                    self._search(name, 1 if number == len(waiting) else TIME_SHARE)
            if self._routes[name] is not self.leader() and self._routes[name].job.baseline:
                self._routes[name].oracle.runner.close()  # its lab would only hold memory
        if self.leader() is None and all(name in self._obstacles for name in able):
            causes = (f"\n  {name}: {why}" for name, why in self._obstacles.items())
            raise InputError(f"No backend could search this model.{''.join(causes)}")
        self._meet()
        for route in self._routes.values():  # the winner may use all the time that is left
            route.oracle.clock = home.oracle.clock

    @contextlib.contextmanager
    def _skipping(self, name: str) -> Iterator[None]:
        """Notes a route's failure as the reason why it is skipped. That of an only route ends the run."""
        try:
            yield
        except LpcoreError as error:
            if len(self._entries) == 1:
                raise
            self._obstacles[name] = str(error)
            log.info("%s is skipped: %s", name, error)

    def _enter(self, name: str, backends: Backends, *, must_sketch: bool) -> None:
        """Gives a backend a lab of its own, with the data and the original's outputs that the run has already."""
        home = self._home
        is_home = (name, backends.via) == (home.job.backend, home.job.settings.via)
        job, runner = (
            (home.job, home.oracle.runner) if is_home else (self._job(name, backends), self._new_runner())
        )
        journal = home.place / folder.ROUTES / name / folder.JOURNAL
        ledger.record(home.place, [journal.parent.parent, journal.parent, journal])
        journal.parent.mkdir(parents=True, exist_ok=True)
        oracle = Oracle(job, runner, Answers(journal), home.oracle.clock)
        oracle.journal.identity = home.oracle.journal.identity
        order = evolve(home.order, settings=evolve(home.order.settings, backend=name, via=backends.via))
        facts = evolve(home.facts, recipe_stages=list(home.facts.recipe_stages))
        self._routes[name] = evolve(home, order=order, oracle=oracle, facts=facts)
        record.restore_model(home.place, job, order.registry)
        if not is_home and oracle.ask_uncached(questions.interface()).required().needs_export:
            oracle.ask_uncached(questions.export()).required()
        if job.settings.eval_fn is not None and not is_home:  # which may take only another backend's objects
            oracle.ask(questions.baseline()).required()
        else:
            oracle.assume(questions.baseline(), home.oracle.ask(questions.baseline()))
        if must_sketch and facts.aim.cost_unit != "macs":
            oracle.expect_trials(oracle.ask(questions.baseline()).seconds)
            if (sketch := oracle.ask(questions.sketch()).required()) is None:
                raise LpcoreError("Its models do not answer with numbers.")
            self._sketches[name] = sketch
            log.info("A sketch with %s gains %.2f× in %s.", name, sketch.gain.value, facts.aim.gained_in)

    def _job(self, name: str, backends: Backends) -> Job:
        home, interface = self._home.job, self._home.facts.interface
        assert interface and interface.file  # noqa: PT018
        job = evolve(
            home,
            adaptor=backends.loading.name,
            backend=name,
            work=home.work / folder.ROUTES / name,
            shared=home.work,
            settings=evolve(home.settings, backend=name, via=backends.via),
            baseline=ModelReference(home.backend, interface.file),
        )
        self._share(job)
        return job

    def _share(self, job: Job) -> None:
        job.work.mkdir(parents=True, exist_ok=True)
        for path in self._home.job.work.iterdir():
            is_own = job.settings.eval_fn is not None and path.name.endswith(".rows.npz")
            if path.suffix in (".npz", ".json") and not is_own:
                _link(path, job.work / path.name)
        for other in (
            route.job
            for name, route in [("", self._home), *self._routes.items()]
            if name not in self._obstacles
        ):
            if other.settings.via == job.settings.via and other.exported.exists():
                shutil.copytree(other.exported, job.exported, copy_function=_link, dirs_exist_ok=True)

    def _bound(self, name: str) -> float:
        """About the most that a route can gain."""
        return HEADROOM * self._sketches[name].gain.value if name in self._sketches else math.inf

    def _achieved(self) -> float:
        """The gain that a route must be able to beat. It is 0 where all are wanted, or the gain does not decide."""
        settings, trial = self._home.job.settings, (leader := self.leader()) and _best_trial(leader)
        if settings.keep_routes or settings.amount or self._home.facts.aim.seeks_accuracy:
            return 0.0
        return trial.measurement.gain.value if trial and trial.passed else 0.0

    def _search(self, name: str, share: float) -> None:
        route, left = self._routes[name], self._home.oracle.clock.deadline - time.monotonic()
        if len(self._routes) > 1:
            log.info("Searching with %s.", name)
            left -= min(CHECKING_SECONDS, left / 6)  # for the meeting
        route.oracle.clock = Clock(max(share * left, 0.001) if math.isfinite(left) else None)
        try:
            route.explore()
        except OutOfTime:
            self._obstacles[name] = "Time ran out before its first trial."
            if share == 1 and self.leader() is None:
                raise

    def _searched(self) -> list[tuple[Route, Trial]]:
        return [(route, trial) for route in self._routes.values() if (trial := _best_trial(route))]

    def leader(self) -> Route | None:
        """The route with the best trial that passes, or else with the closest."""
        if not (searched := self._searched()):
            return next(
                (
                    route
                    for route in self._routes.values()
                    if route.facts.study and route.job.backend not in self._obstacles
                ),
                None,
            )
        facts, trials = self._home.facts, [trial for _, trial in searched]
        assert facts.limits
        by_loss = facts.aim.seeks_accuracy or bool(self._home.job.settings.amount)
        passed = ranking.finalists(trials, Layout(()), by_loss=by_loss)
        changing = {
            trial.recipe
            for route, trial in searched
            if route.facts.study and route.facts.study.changes(trial.recipe)
        }
        best = passed[0] if passed else ranking.closest(trials, facts.limits, changing.__contains__)
        return next(route for route, trial in searched if trial is best)

    def _meet(self) -> None:
        """Times the routes that passed together, and makes that the final timing of each."""
        finalists = [(route, trial) for route, trial in self._searched() if trial.passed]
        if len(finalists) < 2 or self._home.facts.aim.cost_unit == "macs":
            return
        built = {
            route: verdict.so_far(route.facts.study, route.oracle).built
            for route, _ in finalists
            if route.facts.study
        }
        digests = {route.job.backend: each.digest for route, each in built.items() if each}
        models = [
            ModelReference(route.job.backend, route.job.candidate(trial.recipe) / each.name)
            for route, trial in finalists
            if (each := built[route])
        ]
        try:
            readings = self._home.oracle.insist(questions.meet(digests, models=models)).required()
        except (OutOfTime, LpcoreError) as error:
            log.warning(
                "The backends' best models were timed apart, and not together: %s",
                str(error) or "time ran out.",
            )
            return
        for (route, trial), reading in zip(finalists, readings, strict=True):
            assert route.facts.study
            route.facts.study.adopt(trial, reading)

    def outcomes(self, *, saves: bool) -> tuple[RouteOutcome, ...]:
        """A row for each backend, the best first. If it `saves`, the models that `--keep-routes` asks for are kept."""
        rows = [self._outcome(entry, saves) for entry in self._entries]
        return tuple(
            sorted(rows, key=lambda row: (row.status != "chosen", -row.gain.value if row.gain else 0))
        )

    def _outcome(self, entry: Entry, saves: bool) -> RouteOutcome:
        name, route = entry.name, self._routes.get(entry.name)
        row = RouteOutcome(backend=name, via=entry.backends.via if entry.backends else None, status="skipped")
        if route and (trial := _best_trial(route)):
            found, is_leader = trial.measurement, route is self.leader()
            is_met = route.facts.verdict.status == "met" if is_leader else trial.passed
            is_kept = saves and is_met and not is_leader and route.job.settings.keep_routes
            return evolve(
                row,
                status="missed" if not is_met else "chosen" if is_leader else "beaten",
                reason=trial.objection or self._obstacles.get(name),
                trials=route.facts.trials,
                gain=found.gain,
                speedup=found.speedup,
                size_bytes=found.size_bytes,
                loss=trial.loss,
                model=self._keep(route) if is_kept else None,
            )
        if name in self._sketches and name not in self._obstacles and self._bound(name) <= self._achieved():
            sketch = self._sketches[name]
            speedup = sketch.timing.speedup if sketch.timing else None
            return evolve(
                row, status="dropped", gain=sketch.gain, speedup=speedup, size_bytes=sketch.size_bytes
            )
        return evolve(row, reason=self._obstacles.get(name, "The run ended before its first trial."))

    def _keep(self, route: Route) -> str:
        assert route.facts.study
        route.facts.verdict = verdict.so_far(route.facts.study, route.oracle)
        return record.save_route(route.place, route.job, route.order, route.facts)
