"""One run, from settings to an output folder."""

import contextlib
import errno
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import define, field

from lpcore import files
from lpcore.config import options
from lpcore.config.settings import Settings
from lpcore.config.units import format_figure
from lpcore.contracts.space import Progress
from lpcore.contracts.study import Strategy, Trial
from lpcore.errors import InputError, LpcoreError
from lpcore.registry import Registry
from lpcore.report import page as report
from lpcore.report.summary import trial_line
from lpcore.result import Result
from lpcore.tuning import (
    chain,
    folder,
    identity,
    ledger,
    locations,
    prepare,
    recipes,
    record,
    rounds,
    sampling,
    soundness,
    verdict,
)
from lpcore.tuning.chain import Search
from lpcore.tuning.details import Ending, Facts, details
from lpcore.tuning.goal import Aim, Limits
from lpcore.tuning.intervals import FEWEST_SAMPLES
from lpcore.tuning.job import Job
from lpcore.tuning.journal import FORMAT_VERSION, Journal
from lpcore.tuning.oracle import Clock, Oracle
from lpcore.tuning.split import ROLES
from lpcore.tuning.stages import Interface
from lpcore.tuning.study import Study
from lpcore.tuning.workers import OutOfTime

log = logging.getLogger("lpcore")

CHECKING_SECONDS = 6.0  # for timing the winner afresh, beside what grows with the model
MADE_UP = "There is no data, so the loss was measured on made-up inputs, and says little about real ones."
UNCALIBRATED = "With no --calib, timing uses made-up inputs and activations are not calibrated."


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.messages[record.getMessage()] = None


@contextlib.contextmanager
def _collected_warnings() -> Iterator[dict[str, None]]:
    handlers: list[logging.Handler] = [warnings := _Warnings()]
    if not log.hasHandlers():  # adding ours would silence the fallback that prints warnings
        handlers.append(logging.StreamHandler())
        handlers[-1].setLevel(logging.WARNING)
    for handler in handlers:
        log.addHandler(handler)
    try:
        yield warnings.messages
    finally:
        for handler in handlers:
            log.removeHandler(handler)


@define
class Run:
    model: Any
    settings: Settings
    registry: Registry
    progress: Progress
    on_trial: Callable[[Trial], None] | None = None
    searches: Sequence[Search] = (Search("quantization"),)
    """This run is the last of them. Each one before it is a run of its own, under `stages/`."""
    earlier: recipes.StoredRecipe | None = None
    """A recipe whose trained model stands in for training, if it was made of the same original."""

    _clock: Clock = field(init=False)
    _facts: Facts = field(init=False)
    _stages: list[Mapping[str, Any]] = field(init=False, factory=list)
    """What `recipe.json` lists before this search."""

    def execute(self, out: Path) -> Result:
        *before, search = self.searches
        self.settings = prepare.with_route(self.model, self.settings, search.space, self.registry)
        settings = chain.settings_for(search.space, self.searches, self.settings)
        self._clock = Clock(settings.timeout)
        adaptors = prepare.find_adaptors(self.model, settings, self.registry)
        self._facts = Facts(Aim.of(settings, self.registry), adaptors.loading.exports, self.registry)
        if all(getattr(settings, name) is None for name in ("data", "calib", "eval_fn")) and (
            before or search.space != "runtime"
        ):
            raise InputError("There is nothing to measure accuracy on. Give --data, or --eval-fn.")
        prepare.check_supported(adaptors, search.space, settings)
        strategy = search.strategy or options.create(
            self.registry.find("strategy", settings.strategy or chain.STRATEGIES[search.space]), settings.set
        )
        try:
            with (
                folder.claim(out, resume=settings.resume, overwrite=settings.overwrite) as output,
                _collected_warnings() as warnings,
            ):
                job = prepare.make_job(self.model, adaptors, search.space, output.work, settings)
                outcome, stopped = self._conclude(job, output, strategy)
                ending = Ending(outcome, stopped, self._clock.elapsed, warnings)
                got_somewhere = (
                    bool(self._facts.study and self._facts.study.trials) and outcome.status != "interrupted"
                )
                if folder.is_finished(output.path) and not got_somewhere:  # so the earlier result stands
                    result = details(job, self._facts, ending, None, [], None)
                    folder.remove_work(output.path)
                else:
                    result = self._record(job, output.path, ending)
                if got_somewhere:
                    output.finish()
                return Result(output.path.absolute(), result, self.registry)
        except OSError as error:
            path, place = Path(error.filename or out).absolute(), out.absolute()
            if error.errno is None or not (path.is_relative_to(place) or place.is_relative_to(path)):
                raise
            cure = "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "Mend that"
            raise InputError(
                f"The output folder {out} cannot be written: {error.strerror or error}. "
                f"{cure} or choose another --out; --resume goes on from the finished trials."
            ) from error

    def _conclude(
        self, job: Job, output: folder.OutputFolder, strategy: Strategy
    ) -> tuple[verdict.Verdict, str]:
        journal = Journal(output.path / folder.JOURNAL, Oracle.check)
        is_new = journal.identity is None
        with contextlib.closing(prepare.start_runner(job, self.registry, self.progress)) as runner:
            oracle = Oracle(runner, journal, self._clock, job.settings)
            try:
                stopped = self._open(job, output, oracle)
                if (study := self._facts.study) is None:
                    return verdict.so_far(None), stopped
                stopped = rounds.search(study, oracle, lambda: self._explore(job, study, strategy))
                with self._clock.using_reserve():
                    outcome = verdict.decide(study, oracle, has_holdout=self.settings.holdout is not None)
                    if job.settings.keep_frontier:
                        _build_frontier(study, oracle)
                is_overruled = outcome.status != "met" and stopped == rounds.PASSED
                return outcome, "it had a candidate for the holdout" if is_overruled else stopped
            except KeyboardInterrupt:
                return verdict.so_far(self._facts.study, "interrupted"), "it was interrupted"
            except LpcoreError:
                # So that the mended command needs no --overwrite.
                if is_new and not (self._stages or (self._facts.study and self._facts.study.trials)):
                    ledger.remove(output.path, folder.TRIALS)
                    ledger.remove(output.path, folder.JOURNAL)
                raise

    def _open(self, job: Job, output: folder.OutputFolder, oracle: Oracle) -> str:
        """Opens the study, or says why there is none."""
        try:
            self._take_inputs(job, output, oracle)
            self._facts.study = self._open_study(job, output.path, oracle)
        except chain.FellShort as short:
            return str(short)
        except OutOfTime:
            return "--timeout was reached before the first trial"
        return ""

    def _explore(self, job: Job, study: Study, strategy: Strategy) -> None:
        chain.evaluate_handover(job, self.searches, study)
        strategy.search(study)
        self._round_off(job, study)

    def _round_off(self, job: Job, study: Study) -> None:
        if self.searches[-1].strategy:
            return
        if job.handover.exists() and not study.finalists():  # what the search before gained still stands
            study.evaluate([study.layout.mildest])
        if job.settings.keep_frontier:
            study.evaluate(study.layout.presets)

    def _take_inputs(self, job: Job, output: folder.OutputFolder, oracle: Oracle) -> None:
        def progress(task: str, done: int, total: int) -> None:
            self._clock.check()
            self.progress(task, done, total)

        progress("Loading the model", 0, 0)
        interface: Interface = oracle.afresh("interface").required()
        output.protect(interface.files)
        missing = [job.spool(role) for role in ROLES if not job.spool(role).exists()]
        try:
            data = prepare.spool_data(job, self.settings, interface, self.registry, progress)
            if interface.needs_export:
                interface = oracle.afresh("export").required()
            chosen = self.settings.set
            if oracle.journal.version > 1:
                chosen = locations.stored_options(chosen, output.path, self.registry)
            now = identity.identity(job, self.settings, chosen, interface.digest, data)
            if oracle.journal.identity:
                identity.check_same(oracle.journal.identity, now, order_matters=len(missing) == len(ROLES))
        except BaseException:
            for spool in missing:  # or a later resume would take this data for the run's own
                spool.unlink(missing_ok=True)
            raise
        oracle.journal.identity, self._facts.interface = now, interface
        must_fit = any(search.space != "runtime" for search in self.searches)
        versions = oracle.journal.version, self.earlier.version if self.earlier else FORMAT_VERSION
        samples = self._facts.samples = sampling.assign(job, data, *versions, must_fit=must_fit)
        now["calibrated_on"] = samples.digests if samples else ()

    def _open_study(self, job: Job, place: Path, oracle: Oracle) -> Study:
        settings = job.settings
        assert self._facts.interface is not None
        metric = self._facts.metric = oracle.afresh("check").required()
        if self.settings.data is None and self.settings.calib is None:
            self._facts.made_up = settings.eval_fn is None
            log.warning(MADE_UP if self._facts.made_up else UNCALIBRATED)
        record.restore_model(place, job)
        # Each order shows the likelier faults before the longer work.
        if not (job.trains or self.searches[1:]):
            oracle.ask("layout").required()
        baseline = oracle.ask("baseline")
        soundness.check_baseline(baseline.required(), metric)
        limits = self._facts.limits = Limits(settings, baseline.value.metric, metric.higher_is_better)
        log.info("The original model's %s is %s.", metric.name, format_figure(limits.baseline))
        if limits.baseline == 0 and settings.relative_loss is not None:
            log.warning(
                "The original's metric is 0, so a relative loss allows none. Consider --max-loss-abs."
            )
        if settings.confidence and baseline.value.samples < FEWEST_SAMPLES:
            raise InputError(
                f"--confidence needs a score for each of at least {FEWEST_SAMPLES} samples, and there are "
                f"{baseline.value.samples}. Give more data, or let eval_fn return per-sample scores."
            )
        if job.trains:
            self._train(job, oracle)
        if self.searches[1:]:
            self._search_before(job, place, limits)
        layout = oracle.ask("layout").required()
        if self._facts.aim.can_time:
            self._facts.original_latency = oracle.ask("original_latency").required()
        oracle.expect_trials(baseline.seconds)
        holdout_seconds = 0 if self.settings.holdout is None else 2 * baseline.seconds
        self._clock.reserve(CHECKING_SECONDS + 0.04 * (self._facts.original_latency or 0) + holdout_seconds)

        def on_trial(trial: Trial) -> None:
            record.add_trial(place, trial)
            log.info("%s", trial_line(trial, study.layout, metric.name, limits.baseline))
            if self.on_trial:
                self.on_trial(trial)

        fits = not limits.excess(self._facts.interface.size_bytes, self._facts.original_latency, 0.0)
        doubt = self._facts.samples.objection if self._facts.samples else None
        study = Study(
            job,
            oracle,
            layout,
            self._facts.aim,
            limits,
            original_fits=fits,
            on_trial=on_trial,
            standing_objection=doubt,
        )
        record.write_trials(place, study.trials.values())
        if study.trials:
            log.info("Resuming after %d finished trials.", len(study.trials))
        return study

    def _train(self, job: Job, oracle: Oracle) -> None:
        assert self._facts.interface is not None
        if self.earlier and self.earlier.source_digest == self._facts.interface.digest:
            record.restore_trained(self.earlier, job)
        weights = oracle.ask("train").required()
        self._stages.append({"kind": "train", "weights": weights})
        if weights != oracle.afresh("train").required():
            raise InputError(f"{job.trained} is not the model that this run trained. Use --overwrite.")

    def _search_before(self, job: Job, place: Path, limits: Limits) -> None:
        def run(settings: Settings, out: Path) -> Result:
            before = self.searches[:-1]
            arguments = (self.model, settings, self.registry, self.progress, self.on_trial)
            return Run(*arguments, before, self.earlier).execute(out)

        seconds_left = self._clock.deadline - time.monotonic()
        found = chain.search_before(job, self.settings, self.searches, limits, seconds_left, place, run)
        self._facts.stages, self._stages = found

    def _record(self, job: Job, place: Path, ending: Ending) -> dict[str, Any]:
        saved, names = record.save_model(place, job, ending.verdict)
        facts, frontier = self._facts, None
        if facts.study and facts.interface:
            record.write_trials(place, facts.study.trials.values())
            digest = facts.interface.digest
            recipes.write_recipe(
                place, job, self.settings, self.registry, digest, self._stages, ending.verdict, self.earlier
            )
            if self.settings.keep_frontier:
                built = {recipe: scored.built.name for recipe, scored in facts.study.scored.items()}
                frontier = record.save_frontier(place, job, facts.study.frontier(), built)
        result = details(job, facts, ending, saved, names, frontier)
        if facts.study or not (place / folder.RESULT).exists():  # a resume that got nowhere changes nothing
            files.write_json(place / folder.RESULT, result)
            report.write_quietly(place)
        return result


def _build_frontier(study: Study, oracle: Oracle) -> None:
    """A resume, or the winner's fresh timing, can put a trial on the frontier whose build was discarded."""
    try:
        for trial in study.frontier():
            if failure := oracle.afresh("build", recipe=trial.recipe).failure:
                log.warning(
                    "The frontier's trial %d could not be built again: %s", trial.number, failure.message
                )
    except OutOfTime:
        log.warning("Time ran out, so the frontier may lack some models. Add --resume to build them.")
