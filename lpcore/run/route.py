"""One backend's search: its lab, its journal and its study."""

import logging
from collections.abc import Callable
from pathlib import Path

from attrs import define, evolve

from lpcore.contracts import Report, Strategy, Trial
from lpcore.errors import InputError
from lpcore.measure.goal import loss_scale
from lpcore.measure.job import Job, ModelReference
from lpcore.process.failures import Stopped
from lpcore.result import ask_reports
from lpcore.run import record
from lpcore.run.facts import Facts
from lpcore.run.plan import Order, Search
from lpcore.search import questions, verdict
from lpcore.search.oracle import Oracle
from lpcore.search.study import Study

log = logging.getLogger("lpcore")

CHECKING_SECONDS = 6.0  # for timing the winner afresh, beside what grows with the model


@define(eq=False)
class Route:
    order: Order
    search: Search
    strategy: Strategy
    oracle: Oracle
    facts: Facts
    place: Path
    """The output folder."""

    @property
    def job(self) -> Job:
        return self.oracle.job

    def start_from(self, start: ModelReference | None) -> None:
        """Makes the model of the search before the one to change."""
        if start:
            self.oracle.job = evolve(self.job, start=start)
            self.facts.recipe_stages = list(start.stages)

    def explore(self) -> None:
        """Searches until a trial has stood up to a fresh measurement, or nothing is left to try."""
        if self.job.trains:
            self._train()
        study = self.facts.study = self._open_study()
        self.facts.stop = verdict.search(study, self.oracle, lambda: self._explore(study))

    def decide(self) -> None:
        facts, study, oracle = self.facts, self.facts.study, self.oracle
        assert study
        with oracle.clock.using_reserve():
            facts.verdict = verdict.decide(study, oracle, has_holdout=self.order.settings.holdout is not None)
            if self.job.settings.keep_frontier:
                verdict.build_frontier(study, oracle)
        if facts.verdict.status != "met" and facts.stop == "passed":
            facts.stop = "holdout"

    def _train(self) -> None:
        applied, interface = self.order.applied, self.facts.interface
        if applied and interface and applied.source_digest == interface.digest:
            record.restore_trained(applied, self.job)
        weights = self.oracle.ask(questions.train()).required()
        self.facts.recipe_stages.append({"kind": "train", "weights": weights})
        if weights != self.oracle.ask_uncached(questions.train()).required():
            raise InputError(f"{self.job.trained} is not the model that this run trained. Use --overwrite.")

    def _open_study(self) -> Study:
        facts, oracle, order = self.facts, self.oracle, self.order
        assert facts.limits and facts.metric and facts.interface  # noqa: PT018
        layout = oracle.ask(questions.layout()).required()
        if layout.builds_engines:
            oracle.expect_engines()
        if facts.aim.can_time:
            facts.original_latency = oracle.ask(questions.original_latency()).required()
        seconds = oracle.expect_trials(baseline := oracle.ask(questions.baseline()))
        held = (oracle.journal.identity or {}).get("data", {}).get("holdout")
        holdout_seconds = (
            2 * seconds * max(1, held["samples"] / max(1, baseline.required().samples)) if held else 0
        )
        self.oracle.clock.reserve(CHECKING_SECONDS + 0.04 * (facts.original_latency or 0) + holdout_seconds)
        scale = loss_scale(facts.loss_set_by, facts.limits.baseline)
        context = facts.metric.name, scale, facts.aim.gained_in

        def on_trial(trial: Trial) -> None:
            record.add_trial(self.place, trial)
            for line in self.ask_reports(lambda report: report.trial_line(trial, study.layout, *context)):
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
        return self.job.start is not None and not self.search.space.changes_weights

    def _explore(self, study: Study) -> None:
        is_free = self.search.strategy is None  # and not bound to one recipe
        if is_free and self._rivals_start:  # first, so that it stands if time runs out
            study.evaluate([study.layout.mildest])
        try:
            self.strategy.search(study)
        except Stopped:
            with self.oracle.clock.using_reserve():
                self._fall_back(study)
            raise
        self._fall_back(study)
        if is_free and self.job.settings.keep_frontier:
            study.evaluate(study.layout.presets)

    def _fall_back(self, study: Study) -> None:
        """Tries the mildest recipe, since an earlier search, this runtime or a rewriting may gain alone."""
        if self.search.strategy is not None:
            return
        if (self.job.alters and not study.finalists()) or study.rewriting_may_win():
            study.evaluate([study.layout.mildest])

    def ask_reports(self, ask: Callable[[Report], str | None]) -> list[str]:
        return ask_reports(self.order.registry, self.order.settings.set, ask)
