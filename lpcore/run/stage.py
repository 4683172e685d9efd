"""One search, in the order in which it happens: open, prepare, search and save."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from attrs import evolve

from lpcore import files
from lpcore.config import options
from lpcore.contracts import Report, Trial
from lpcore.errors import InputError, LpcoreError
from lpcore.measure import scoring
from lpcore.measure.goal import Aim
from lpcore.measure.job import ModelReference
from lpcore.measure.split import ROLES
from lpcore.output import folder, ledger, locations
from lpcore.output.journal import FORMAT_VERSION
from lpcore.process.failures import Stopped
from lpcore.result import Result, ask_reports, to_details
from lpcore.run import backends, identity, plan, prepare, record, sampling
from lpcore.run.facts import Facts, Saved, collected_warnings
from lpcore.run.plan import Order, Search
from lpcore.search import questions, verdict
from lpcore.search.asking import Answers
from lpcore.search.oracle import Clock, Oracle
from lpcore.search.runner import Runner
from lpcore.search.study import Study

log = logging.getLogger("lpcore")

CHECKING_SECONDS = 6.0  # for timing the winner afresh, beside what grows with the model
MADE_UP = "There is no data, so the loss was measured on made-up inputs, and says little about real ones."
UNCALIBRATED = "With no --calib, timing uses made-up inputs and activations are not calibrated."


class Stage:
    def __init__(self, order: Order, search: Search) -> None:
        self.order, self._search, self.clock = order, search, Clock(order.settings.timeout)
        in_process = prepare.holds_objects(order.settings, order.registry)
        self._runner = Runner(order.registry, order.progress, self.clock.patience(), in_process)
        self._needs_data = any(each.space.changes_weights for each in order.searches)
        self._early_stop: BaseException | None = None

    @contextlib.contextmanager
    def opened(self, out: Path) -> Iterator["Stage"]:
        """Refuses settings that the backend or the strategy cannot act on, and then claims the folder."""
        with contextlib.closing(self._runner), collected_warnings() as self._warnings:
            chosen, registry = self._choose_backends(), self.order.registry
            space, settings = self._search.space, plan.settings_for(self._search, self.order)
            if self._needs_data and all(getattr(settings, s) is None for s in ("data", "calib", "eval_fn")):
                raise InputError("There is nothing to measure accuracy on. Give --data, or --eval-fn.")
            backends.check_supported(chosen, space, settings)
            name, bound = settings.strategy or space.strategy, self._search.strategy
            self._strategy = bound or options.create(registry.find("strategy", name), settings.set)
            timer = registry.find("timer", settings.timer or space.timer)
            self.facts = Facts(
                Aim.of(settings, timer, registry), () if chosen.via else chosen.loading.exports
            )
            with folder.claim(out, resume=settings.resume, overwrite=settings.overwrite) as self._output:
                job = prepare.make_job(self.order.model, chosen, self._output.work, settings)
                self.job, self.place = prepare.for_space(job, space, timer), self._output.path
                journal = Answers(self.place / folder.JOURNAL)
                self._oracle = Oracle(self.job, self._runner, journal, self.clock)
                yield self

    def _choose_backends(self) -> backends.Backends:
        model, settings, registry = self.order.model, self.order.settings, self.order.registry
        try:
            chosen = backends.choose(model, self._search.space, settings, registry, self._runner.takers)
        except (KeyboardInterrupt, Stopped) as stop:  # while a function made the model
            self._early_stop, chosen = stop, backends.Backends(backends.NONE, backends.NONE, settings.via)
        self.order = evolve(self.order, settings=evolve(settings, via=chosen.via))
        return chosen

    @contextlib.contextmanager
    def stoppable(self) -> Iterator[None]:
        """Notes an early end in the facts. An error in a run that got nowhere removes that run."""
        facts, is_new = self.facts, self._oracle.journal.identity is None
        try:
            yield
        except KeyboardInterrupt:
            found = verdict.so_far(facts.study, self._oracle) if facts.study else facts.verdict
            facts.verdict, facts.stop = evolve(found, status="interrupted"), "interrupted"
        except Stopped as stopped:
            facts.stop = "no_time" if stopped.reason == "timeout" else stopped.reason
        except LpcoreError:
            # So that the mended command needs no --overwrite.
            if is_new and not (facts.recipe_stages or facts.trials):
                ledger.remove(self.place, folder.TRIALS)
                ledger.remove(self.place, folder.JOURNAL)
            raise

    def prepare(self) -> None:
        """Loads the model, reads the data and scores the original. The likelier faults show before longer work."""
        job, facts, oracle, given = self.job, self.facts, self._oracle, self.order.settings
        if self._early_stop:
            raise self._early_stop
        self._take_inputs()
        metric = facts.metric = oracle.ask_uncached(questions.first_look()).required()
        if given.data is None and given.calib is None:
            facts.made_up = given.eval_fn is None
            log.warning(MADE_UP if facts.made_up else UNCALIBRATED)
        record.restore_model(self.place, job, self.order.registry)
        if not job.trains and len(self.order.searches) == 1:
            oracle.ask(questions.layout()).required()
        baseline = oracle.ask(questions.baseline()).required()
        facts.limits = scoring.limits_from(baseline, metric, job.settings)

    def _take_inputs(self) -> None:
        """Spools the data, holds a resumed run to its first inputs, and divides the samples."""
        job, order, journal = self.job, self.order, self._oracle.journal

        def progress(task: str, done: int, total: int) -> None:
            self.clock.check()
            order.progress(task, done, total)

        progress("Loading the model", 0, 0)
        interface = self._oracle.ask_uncached(questions.interface()).required()
        self._output.protect(interface.files)
        missing = [job.spool(role) for role in ROLES if not job.spool(role).exists()]
        try:
            data = prepare.spool_data(job, order.settings, interface, order.registry, progress)
            if interface.needs_export:
                interface = self._oracle.ask_uncached(questions.export()).required()
            chosen = order.settings.set
            if journal.version > 1:
                chosen = locations.stored_options(chosen, self.place, order.registry)
            now = identity.identity(job, order.settings, chosen, interface.digest, data)
            if journal.identity:
                identity.check_same(journal.identity, now, order_matters=len(missing) == len(ROLES))
        except BaseException:
            for spool in missing:  # or a later resume would take this data for the run's own
                spool.unlink(missing_ok=True)
            raise
        journal.identity, self.facts.interface = now, interface
        versions = journal.version, order.applied.version if order.applied else FORMAT_VERSION
        samples = self.facts.samples = sampling.assign(job, data, *versions, must_fit=self._needs_data)
        now["calibrated_on"] = samples.digests if samples else ()

    def search(self, start: ModelReference | None) -> None:
        """Searches from the original, a trained copy or the model of the search before, and decides."""
        facts, oracle = self.facts, self._oracle
        if start:
            self.job = oracle.job = evolve(self.job, start=start)
            facts.recipe_stages = list(start.stages)
        if self.job.trains:
            self._train()
        study = facts.study = self._open_study()
        facts.stop = verdict.search(study, oracle, lambda: self._explore(study))
        with self.clock.using_reserve():
            facts.verdict = verdict.decide(study, oracle, has_holdout=self.order.settings.holdout is not None)
            if self.job.settings.keep_frontier:
                verdict.build_frontier(study, oracle)
        if facts.verdict.status != "met" and facts.stop == "passed":
            facts.stop = "holdout"

    def _train(self) -> None:
        applied, interface = self.order.applied, self.facts.interface
        if applied and interface and applied.source_digest == interface.digest:
            record.restore_trained(applied, self.job)
        weights = self._oracle.ask(questions.train()).required()
        self.facts.recipe_stages.append({"kind": "train", "weights": weights})
        if weights != self._oracle.ask_uncached(questions.train()).required():
            raise InputError(f"{self.job.trained} is not the model that this run trained. Use --overwrite.")

    def _open_study(self) -> Study:
        facts, oracle, order = self.facts, self._oracle, self.order
        assert facts.limits and facts.metric and facts.interface  # noqa: PT018
        layout = oracle.ask(questions.layout()).required()
        if facts.aim.can_time:
            facts.original_latency = oracle.ask(questions.original_latency()).required()
        oracle.expect_trials(seconds := oracle.ask(questions.baseline()).seconds)
        holdout_seconds = 0 if order.settings.holdout is None else 2 * seconds
        self.clock.reserve(CHECKING_SECONDS + 0.04 * (facts.original_latency or 0) + holdout_seconds)
        context = facts.metric.name, facts.limits.baseline, facts.aim.gained_in

        def on_trial(trial: Trial) -> None:
            record.add_trial(self.place, trial)
            for line in self._ask_reports(lambda report: report.trial_line(trial, study.layout, *context)):
                log.info("%s", line)
            if order.on_trial:
                order.on_trial(trial)

        study = Study(
            oracle,
            layout,
            facts.aim,
            facts.limits,
            original_fits=not facts.limits.excess(facts.interface.size_bytes, facts.original_latency, 0.0),
            rivals_start=self._rivals_start,
            on_trial=on_trial,
            standing_objection=facts.samples.objection if facts.samples else None,
        )
        record.write_trials(self.place, study.trials.values())
        if study.trials:
            log.info("Resuming after %d finished trials.", len(study.trials))
        return study

    @property
    def _rivals_start(self) -> bool:
        """Whether this search only chooses how to run an earlier one's model, which is then the one to beat."""
        return self.job.start is not None and not self._search.space.changes_weights

    def _explore(self, study: Study) -> None:
        is_free = self._search.strategy is None  # and not bound to one recipe
        if is_free and self._rivals_start:  # first, so that it stands if time runs out
            study.evaluate([study.layout.mildest])
        try:
            self._strategy.search(study)
        except Stopped:
            with self.clock.using_reserve():
                self._fall_back(study)
            raise
        self._fall_back(study)
        if is_free and self.job.settings.keep_frontier:
            study.evaluate(study.layout.presets)

    def _fall_back(self, study: Study) -> None:
        """Tries the model of the search before if nothing has passed, since what that gained still stands."""
        if self._search.strategy is None and self.job.start and not study.finalists():
            study.evaluate([study.layout.mildest])

    def save(self) -> Result:
        """Saves the model, the recipe, the result and the report, unless a finished run's are better left."""
        self._runner.close()
        facts, registry, warnings = self.facts, self.order.registry, tuple(self._warnings)
        got_somewhere = facts.trials and facts.verdict.status != "interrupted"
        if keeps_earlier := folder.is_finished(self.place) and not got_somewhere:
            folder.remove_work(self.place)
        saved = Saved() if keeps_earlier else record.save_models(self.place, self.job, self.order, facts)
        details = to_details(facts.outcome(self.job, saved, self.clock.elapsed, warnings, registry))
        # A resume that got nowhere changes nothing.
        if not keeps_earlier and (facts.study or not (self.place / folder.RESULT).exists()):
            files.write_json(self.place / folder.RESULT, details)
            self._ask_reports(lambda report: report.write(self.place, registry.spaces))
        if got_somewhere:
            self._output.finish()
        return Result(self._output.path.absolute(), details, registry, self.order.settings.set)

    def _ask_reports(self, ask: Callable[[Report], str | None]) -> list[str]:
        return ask_reports(self.order.registry, self.order.settings.set, ask)
