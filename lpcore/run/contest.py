"""Several backends compete for one search.

Each sketches its likeliest models, whose speed says about what it can gain. They are then searched, the most
promising first, as long as their sketches can match the leader. Those that pass meet in one timing.
"""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence

from lpcore.contracts import RouteOutcome, Trial
from lpcore.errors import InputError, LpcoreError
from lpcore.process.failures import DeviceLost, OutOfTime
from lpcore.run.backends import Entry
from lpcore.run.contestant import Contestant
from lpcore.run.route import CHECKING_SECONDS, Route
from lpcore.search import questions, ranking
from lpcore.search.oracle import Clock
from lpcore.search.runner import Runner

log = logging.getLogger("lpcore")

SETTINGS_HEADROOM = 2  # by which the search of runtime settings may favour one backend more than another
# Shares of the time that is left: for a sketch, and for a route that another may follow.
SKETCH_SHARE, SEARCH_SHARE = 0.15, 0.6


class Contest:
    def __init__(self, home: Route, entries: Sequence[Entry], new_runner: Callable[[], Runner]) -> None:
        """`home` has the original under its own backend, and is prepared by the time that the contest is run."""
        self._home, self._new_runner, self._clock = home, new_runner, home.oracle.clock
        self._all = [Contestant(*entry) for entry in entries]

    def run(self) -> None:
        if (start := self._home.job.start) and not self._home.search.space.changes_weights:
            self._all = [each for each in self._all if each.name == start.backend]  # which made that model
        self._enter()
        waiting = sorted(self._able(), key=lambda each: -each.sketch.gain.value if each.sketch else -1)
        for contestant in waiting:
            contestant.is_dropped = self._is_hopeless(contestant)
            if not contestant.is_dropped:
                self._search(contestant, 1 if contestant is waiting[-1] else SEARCH_SHARE)
            if contestant is not self._leader() and contestant.route and contestant.route.job.baseline:
                contestant.route.oracle.runner.close()  # its lab would only hold memory
        if not self._able():
            causes = (f"\n  {each.name}: {each.obstacle}" for each in self._all)
            raise InputError(f"No backend could search this model.{''.join(causes)}")
        if not self._leader():
            raise OutOfTime
        self._meet()
        self._decide()

    def _able(self) -> list[Contestant]:
        return [each for each in self._all if not each.obstacle]

    @contextlib.contextmanager
    def _skipping(self, contestant: Contestant) -> Iterator[None]:
        """Notes a route's failure as the reason why it is skipped. That of an only route ends the run."""
        try:
            yield
        except LpcoreError as error:
            if len(self._all) == 1 or isinstance(error, DeviceLost):
                raise
            contestant.obstacle = str(error)
            log.info("%s is skipped: %s", contestant.name, error)

    def _share_of_time(self, share: float) -> Clock:
        left = self._clock.deadline - time.monotonic()
        left -= min(CHECKING_SECONDS, left / 6) if self._able()[1:] else 0  # for the meeting
        return Clock(max(share * left, 0.001) if math.isfinite(left) else None)

    def _enter(self) -> None:
        for contestant in self._able():
            with self._skipping(contestant):
                entered = [each.route.job for each in self._able() if each.route]
                contestant.enter(self._home, entered, self._new_runner)
                if self._able()[1:] and self._home.facts.aim.cost_unit != "macs":
                    contestant.draw_sketch(self._share_of_time(SKETCH_SHARE))

    def _is_hopeless(self, contestant: Contestant) -> bool:
        """Whether its sketch gains less than both the leader's sketch and the leader's result."""
        leader, settings = self._leader(), self._home.job.settings
        are_all_wanted = settings.keep_routes or self._by_loss or contestant.has_begun
        if are_all_wanted or not (contestant.sketch and leader and (best := leader.best) and best.passed):
            return False
        headroom = 1 if self._home.search.space.changes_weights else SETTINGS_HEADROOM
        bar = min(best.measurement.gain.value, leader.sketch.gain.value if leader.sketch else math.inf)
        return headroom * contestant.sketch.gain.value <= bar

    def _search(self, contestant: Contestant, share: float) -> None:
        assert contestant.route
        if self._able()[1:]:
            log.info("Searching with %s.", contestant.name)
        contestant.route.oracle.clock = self._share_of_time(share)
        with self._skipping(contestant), contextlib.suppress(OutOfTime):
            contestant.route.explore()
        contestant.route.oracle.clock = self._clock

    @property
    def _by_loss(self) -> bool:
        return self._home.facts.aim.seeks_accuracy or bool(self._home.job.settings.amount)

    def _standings(self) -> list[tuple[Contestant, Trial]]:
        return [(each, trial) for each in self._all if (trial := each.best)]

    def _leader(self) -> Contestant | None:
        """The one with the best trial that passes, or else with the closest, or else one that is at work."""
        standings, limits = self._standings(), self._home.facts.limits
        if not (standings and limits):
            return next((each for each in self._able() if each.route and each.route.facts.study), None)
        trials = [trial for _, trial in standings]
        studies = {t.recipe: c.route.facts.study for c, t in standings if c.route and c.route.facts.study}
        passed = ranking.finalists(
            trials,
            lambda recipe: studies[recipe].layout.changed(recipe),
            by_loss=self._by_loss,
            prefers_changed=any(study.prefers_changed for study in studies.values()),
        )
        best = passed[0] if passed else ranking.closest(trials, limits, lambda r: studies[r].changes(r))
        return next(contestant for contestant, trial in standings if trial is best)

    def leader(self) -> Route | None:
        """The route whose result is the run's, as things stand."""
        return leader.route if (leader := self._leader()) else None

    def _meet(self) -> None:
        """Times the routes that passed together, and makes that the final timing of each."""
        passed = [(contestant, trial) for contestant, trial in self._standings() if trial.passed]
        if len(passed) < 2 or self._home.facts.aim.cost_unit == "macs":
            return
        models, digests = zip(*(contestant.finalist() for contestant, _ in passed), strict=True)
        asked = questions.meet(
            dict(zip((model.backend for model in models), digests, strict=True)), models=models
        )
        try:
            readings = self._home.oracle.insist(asked).required()
        except (OutOfTime, LpcoreError) as error:
            log.warning(
                "The best models were timed apart, and not together: %s", str(error) or "time ran out."
            )
            return
        for (contestant, trial), reading in zip(passed, readings, strict=True):
            assert contestant.route and contestant.route.facts.study  # noqa: PT018
            contestant.route.facts.study.adopt(trial, reading)

    def _decide(self) -> None:
        """Gives the leader its verdict, and the next if the holdout refuses that one. So too any that is kept."""

        def decide(contestant: Contestant) -> None:
            assert contestant.route
            contestant.route.decide()
            contestant.is_decided = True

        while (leader := self._leader()) and not leader.is_decided:
            decide(leader)
        for contestant, trial in self._standings() if self._home.job.settings.keep_routes else ():
            if trial.passed and not contestant.is_decided:
                decide(contestant)

    def outcomes(self, *, saves: bool) -> tuple[RouteOutcome, ...]:
        """A row for each backend, the best first. If it `saves`, the models that `--keep-routes` asks for are kept."""
        saves &= self._home.job.settings.keep_routes
        rows = [each.outcome(leads=each is self._leader(), saves=saves) for each in self._all]
        return tuple(
            sorted(rows, key=lambda row: (row.status != "chosen", -row.gain.value if row.gain else 0))
        )
