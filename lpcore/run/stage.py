"""One search, in the order in which it happens: open, prepare, search and save."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve

from lpcore import files
from lpcore.cache.folder import Cache
from lpcore.config import options
from lpcore.config.settings import ROLES
from lpcore.contracts import GPU_TARGETS, DeviceRequest
from lpcore.descriptors import TimerDescriptor
from lpcore.errors import InputError, LpcoreError
from lpcore.measure import scoring
from lpcore.measure.goal import Aim, why_untimed
from lpcore.measure.job import Job, ModelReference
from lpcore.output import folder, ledger, locations
from lpcore.output.journal import FORMAT_VERSION
from lpcore.process.failures import Stopped
from lpcore.result import Result, to_details
from lpcore.run import backends, devices, identity, migration, plan, prepare, record, sampling, shipping
from lpcore.run.contest import Contest
from lpcore.run.facts import Facts, Saved, collected_warnings
from lpcore.run.plan import Order, Search
from lpcore.run.room import Room
from lpcore.run.route import Route
from lpcore.search import questions, verdict
from lpcore.search.asking import Answers
from lpcore.search.oracle import Clock, Oracle
from lpcore.search.runner import Runner

log = logging.getLogger("lpcore")

MADE_UP = "There is no data, so the loss was measured on made-up inputs, and says little about real ones."
UNCALIBRATED = "With no --calib, timing uses made-up inputs and activations are not calibrated."


class Stage:
    def __init__(self, order: Order, search: Search) -> None:
        self.order, self._search, self.clock = order, search, Clock(order.settings.timeout)
        self._labs = contextlib.ExitStack()
        self._runner = self._new_runner()
        self._needs_data = any(each.space.changes_weights for each in order.searches)
        self._early_stop: BaseException | None = None

    def _new_runner(self) -> Runner:
        order, in_process = self.order, prepare.holds_objects(self.order.settings, self.order.registry)
        runner = Runner(order.registry, order.progress, self.clock.patience(), in_process)
        return self._labs.enter_context(contextlib.closing(runner))

    @property
    def job(self) -> Job:
        """The job of the original's own backend, also where the run tries others."""
        return self._home.job

    @property
    def facts(self) -> Facts:
        return self._home.facts

    @property
    def _leader(self) -> Route:
        """The route whose result is the run's, as things stand."""
        return (self._contest and self._contest.leader()) or self._home

    @contextlib.contextmanager
    def opened(self, out: Path) -> Iterator["Stage"]:
        """Refuses settings that the backend or the strategy cannot act on, and then claims the folder."""
        with self._labs, collected_warnings() as self._warnings:
            (chosen, entries), registry = self._choose_backends(), self.order.registry
            space, settings = self._search.space, plan.settings_for(self._search, self.order)
            if self._needs_data and all(getattr(settings, s) is None for s in ("data", "calib", "eval_fn")):
                raise InputError("There is nothing to measure accuracy on. Give --data, or --eval-fn.")
            if not entries:
                backends.check_supported(chosen, space, settings)
            name, bound = settings.strategy or space.strategy, self._search.strategy
            strategy = bound or options.create(registry.find("strategy", name), settings.set)
            timer, device = backends.choose_timer(space.timer, settings, registry), None
            if settings.device and not self._early_stop:
                device, chosen, entries = self._visit(timer, chosen, entries)
                settings = plan.settings_for(self._search, self.order)
            aim = Aim.of(settings, timer, chosen.searching.name, registry)
            if settings.device_facts and not (aim.can_time or space.changes_weights):
                why = why_untimed(settings.target, settings.device_facts)
                raise InputError(f"Runtime settings are chosen by timing, and {why}.")
            facts = Facts(
                aim, () if chosen.via or entries else chosen.loading.exports, self.order.shows_shares
            )
            with folder.claim(out, resume=settings.resume, overwrite=settings.overwrite) as self._output:
                job = prepare.make_job(self.order.model, chosen, self._output.work, settings)
                job, self.place = (
                    prepare.for_space(evolve(job, device=device), space, timer),
                    self._output.path,
                )
                journal = Answers(self.place / folder.JOURNAL)
                self._oracle = Oracle(
                    identity.as_begun(job, journal.identity), self._runner, journal, self.clock
                )
                self._home = Route(self.order, self._search, strategy, self._oracle, facts, self.place)
                self._contest = Contest(self._home, entries, self._new_runner) if entries else None
                yield self

    def _visit(
        self, timer: TimerDescriptor, chosen: backends.Backends, entries: list[backends.Entry]
    ) -> tuple[DeviceRequest, backends.Backends, list[backends.Entry]]:
        """Reaches the device, adds its facts to the settings, and keeps the backends that it can run."""
        order, wanted = (
            self.order,
            [each.searching for each in (chosen, *(e.backends for e in entries)) if each],
        )
        visit = self._labs.enter_context(devices.visiting(order.settings, timer, wanted, order.progress))
        chosen, entries = visit.fitted(chosen, entries)
        self.order = evolve(order, settings=evolve(order.settings, device_facts=visit.facts, via=chosen.via))
        return visit.request, chosen, entries

    def _choose_backends(self) -> tuple[backends.Backends, list[backends.Entry]]:
        """The backends for the original, and the routes that compete with it, if the run has such."""
        order, space, takers = self.order, self._search.space, functools.cache(self._runner.takers)
        entries: list[backends.Entry] = []
        try:
            own = plan.settings_for(self._search, order)
            if contest := backends.contest(order.model, space, own, order.registry, takers):
                chosen, entries = contest
            else:
                chosen = backends.choose(order.model, space, order.settings, order.registry, takers)
        except (KeyboardInterrupt, Stopped) as stop:  # while a function made the model
            self._early_stop, chosen = (
                stop,
                backends.Backends(backends.NONE, backends.NONE, order.settings.via),
            )
        self.order = evolve(order, settings=evolve(order.settings, via=chosen.via))
        return chosen, entries

    @contextlib.contextmanager
    def stoppable(self) -> Iterator[None]:
        """Notes an early end in the facts. An error in a run that got nowhere removes that run."""
        is_new = self._oracle.journal.identity is None
        try:
            yield
        except KeyboardInterrupt:
            facts, oracle = self._leader.facts, self._leader.oracle
            found = verdict.so_far(facts.study, oracle) if facts.study else facts.verdict
            facts.verdict, facts.stop = evolve(found, status="interrupted"), "interrupted"
        except Stopped as stopped:
            self._leader.facts.stop = "no_time" if stopped.reason == "timeout" else stopped.reason
        except LpcoreError:
            # So that the mended command needs no --overwrite.
            if is_new and not (self.facts.recipe_stages or self._leader.facts.trials):
                for name in (folder.ROUTES, folder.TRIALS, folder.JOURNAL):
                    ledger.remove(self.place, name)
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
        if not (job.trains or self._contest) and len(self.order.searches) == 1:
            oracle.ask(questions.layout()).required()
        baseline = oracle.ask(questions.baseline()).required()
        facts.limits = scoring.limits_from(baseline, metric, job.settings)
        facts.metric_figures = baseline.figures

    def _take_inputs(self) -> None:
        """Spools the data, holds a resumed run to its first inputs, and divides the samples."""
        job, order, journal = self.job, self.order, self._oracle.journal

        def progress(task: str, done: int, total: int) -> None:
            self.clock.check()
            order.progress(task, done, total)

        progress("Loading the model", 0, 0)
        room, space = Room(job.work), self._search.space
        room.check(job.model.stat().st_size if job.model.is_file() else 0, space)
        interface = self._oracle.ask_uncached(questions.interface()).required()
        room.check(interface.size_bytes, space)
        self._output.protect(interface.files)
        migration.convert_spools(job)
        missing = [job.spool(role) for role in ROLES if not job.spool(role).exists()]
        try:
            data = prepare.spool_data(
                job, order.settings, interface, order.registry, progress, lent=order.lent
            )
            self._output.make_room(shipping.gathered(job))
            if interface.needs_export:
                interface = self._oracle.ask_uncached(questions.export()).required()
                room.check(interface.size_bytes, space)
            chosen = order.settings.set
            if journal.version > 1:
                chosen = locations.stored_options(chosen, self.place, order.registry)
            now = identity.identity(job, order.settings, chosen, interface.digest, data)
            now["on_gpu"] = job.settings.target in GPU_TARGETS and self.facts.aim.can_time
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
        self._home.start_from(start)
        if self._contest:
            self._contest.run()
        else:
            self._home.explore()
            self._home.decide()

    def save(self) -> Result:
        """Saves the model, the recipe, the result and the report, unless a finished run's are better left."""
        self._labs.close()
        Cache.of_user().trim()
        route, registry, warnings = self._leader, self.order.registry, tuple(self._warnings)
        facts, job = route.facts, route.job
        got_somewhere = facts.trials and facts.verdict.status != "interrupted"
        if keeps_earlier := folder.is_finished(self.place) and not got_somewhere:
            folder.remove_work(self.place)
        saved = Saved() if keeps_earlier else record.save_models(self._output, job, route.order, facts)
        routes = self._contest.outcomes(saves=not keeps_earlier) if self._contest else ()
        outcome = facts.outcome(job, saved, self.clock.elapsed, warnings, registry)
        details = to_details(backends.introduced(outcome, routes, self.job, self.order.settings, registry))
        # A resume that got nowhere changes nothing.
        if not keeps_earlier and (facts.study or not (self.place / folder.RESULT).exists()):
            files.write_json(self.place / folder.RESULT, details)
            route.ask_reports(lambda report: report.write(self.place, registry.spaces))
        if got_somewhere:
            self._output.finish()
        return Result(self._output.path.absolute(), details, registry, self.order.settings.set)
