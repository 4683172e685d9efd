"""What an output folder says of its run, whether that finished, is still going or was killed."""

import contextlib
import json
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore import InputError, Layout, Outcome, Trial
from lpcore.config.settings import Settings
from lpcore.config.values import typed
from lpcore.measure.goal import COUNTED, Limits, loss_scale
from lpcore.measure.readings import Reading
from lpcore.output import folder
from lpcore.output.journal import check_version
from lpcore.report import words
from lpcore.result import to_outcome
from lpcore.search import questions
from lpcore.search.asking import Answers

UNNAMED_METRIC = "score"  # only the result says which metric was picked by default
GOAL_SETTINGS = (
    *("max_loss", "max_loss_abs", "min_metric", "objective", "max_latency", "max_size"),
    *("ratio", "threshold", "sparsity"),
)


class StoredRun:
    """A run, as read from its output folder."""

    def __init__(self, place: Path) -> None:
        if not any((place / name).is_file() for name in (folder.RESULT, folder.JOURNAL)):
            raise InputError(
                f"{place} is not the output folder of a run: it has no {folder.RESULT} and no {folder.JOURNAL}. "
                "Give the folder that --out named."
            )
        self.place, self.journal = place, Answers(place / folder.JOURNAL)
        self.identity = self.journal.identity or {}
        self.settings: Mapping[str, Any] = self.identity.get("settings", {})
        details = self._document(folder.RESULT)
        self.result: Outcome | None = to_outcome(details) if details else None
        """None after a kill."""
        # Where several backends were tried, the trials are those of the winner, or of the latest to be at work.
        routes = sorted(
            place.glob(f"{folder.ROUTES}/*/{folder.JOURNAL}"), key=lambda path: path.stat().st_mtime
        )
        if own := [path for path in routes if not self.result or path.parent.name == self.result.backend]:
            self.journal = Answers(own[-1])
        stated = {**self.settings, **self.identity, **{key: value for key, value in details.items() if value}}
        self.space: str = stated.get("space", "")
        self.objective: str = stated.get("objective", "latency")
        self.metric: str = stated.get("metric") or UNNAMED_METRIC
        self.description: Mapping[str, Any] = details.get(self.space) or {}
        """What the space says of the winner."""
        self.reasons: Mapping[str, str] = details.get("reasons") or {}
        """Why each site has its option, where the strategy says."""
        if (
            (result := self.result) and not result.limits.loss_set_by and (limits := self._limits)
        ):  # version 1
            named = evolve(result.limits, loss_set_by=limits.tightest, min_metric=self._goal.min_metric)
            self.result = evolve(result, limits=named)

    @property
    def name(self) -> str:
        place = self.place.resolve()
        return (place.parent if place.name == folder.REPLACEMENT else place).name

    @cached_property
    def source(self) -> str | None:
        """The original model's file name."""
        source = self._document(folder.RECIPE).get("source")
        return Path(source).name if source else None

    @cached_property
    def model_digest(self) -> str | None:
        """Of the saved model, or of the closest candidate."""
        return self._document(folder.RECIPE).get("model_digest")

    @property
    def batch_size(self) -> float | None:
        """The mean number of samples in the timed batches."""
        return (self.reading and self.reading.batch_size) or self.settings.get("batch_size")

    @property
    def conditions(self) -> str:
        """What the latencies are, and what they were timed with."""
        statistic = self.reading.timing.statistic if self.reading and self.reading.timing else None
        return words.conditions(statistic, self.batch_size, self.settings.get("threads"))

    @property
    def amount(self) -> dict[str, Any]:
        """The `ratio`, `threshold` or `sparsity` that was asked for. A resume may change a ratio."""
        stated = {name: self.settings.get(name) for name in ("ratio", "threshold", "sparsity")}
        stated["ratio"] = (self.result and self.result.limits.ratio) or stated["ratio"]
        return {name: value for name, value in stated.items() if value}

    @property
    def scorer(self) -> str:
        """The metric, with the user's functions and the options that make it what it is."""
        stated = self.settings
        options = [
            f"{name}={value}"
            for name, value in stated.get("set", {}).items()
            if name.startswith(f"{self.metric}.")
        ]
        function = next(
            (text for key in ("eval_fn", "metric") if "(code " in (text := str(stated.get(key)))), self.metric
        )
        return " with ".join(filter(None, [function, stated.get("postprocess"), *options]))

    def data(self, role: str) -> str | None:
        """The size and a digest of the `data`, `calib` or `holdout`, if there was such."""
        found = self.identity.get("data", {}).get(role)
        return found and f"{words.count(found['samples'], 'sample')} ({found['content'][:6]})"

    @cached_property
    def layout(self) -> Layout:
        return self.journal.recall(questions.layout()) or Layout(())

    @cached_property
    def trials(self) -> list[Trial]:
        trials = []
        with contextlib.suppress(FileNotFoundError):
            content = (self.place / folder.TRIALS).read_bytes()
            for line in content[: content.rfind(b"\n") + 1].splitlines():  # a kill can leave half a line
                known = {key: value for key, value in json.loads(line).items() if value is not None}
                check_version(known, self.place / folder.TRIALS)
                del known["format_version"]
                trials.append(typed(known, Trial, folder.TRIALS))
        return trials

    @cached_property
    def chosen(self) -> Trial | None:
        """The trial that was saved; after a kill, the best that passed."""
        if self.result:
            number = self.result.best.trial if self.result.best else None
            return next((trial for trial in self.trials if trial.number == number), None)
        passed = [trial for trial in self.trials if trial.passed]
        by_loss = self.objective == "accuracy" or self._goal.amount
        return max(passed, key=lambda t: -t.loss if by_loss else t.measurement.gain.value, default=None)

    @cached_property
    def baseline(self) -> float | None:
        """The original's score."""
        found = self.result.baseline if self.result else self.journal.recall(questions.baseline())
        return found.metric if found else None

    @cached_property
    def allowed_loss(self) -> float | None:
        if self.result:
            return self.result.limits.loss
        return self._limits.allowed_loss if self._limits and self._limits.tightest else None

    @cached_property
    def loss_scale(self) -> float | None:
        """What losses are shown as shares of. None where the limit was stated in the metric's own units."""
        return loss_scale(self._loss_set_by, self.baseline)

    @property
    def limits(self) -> list[str]:
        """Each limit in words, as it was stated."""
        stated, allowed = self.settings, self.allowed_loss
        loss = None if allowed is None else f"a loss of at most {self.loss(allowed)}"
        if self._loss_set_by == "min_metric":
            loss = f"{self.metric} at {words.score(stated['min_metric'])} or better"
        limits = [
            loss,
            stated.get("confidence") and f"{100 * stated['confidence']:g}% confidence in that",
            stated.get("max_latency") and f"a latency of at most {words.milliseconds(stated['max_latency'])}",
            stated.get("max_size") and f"a size of at most {words.size(stated['max_size'])}",
        ]
        return list(filter(None, limits))

    @cached_property
    def stages(self) -> list["StoredRun"]:
        """The searches before this one. They are found on disk, since a killed run lists none."""
        journals = sorted((self.place / folder.STAGES).glob(f"*/{folder.JOURNAL}"))
        return [StoredRun(journal.parent) for journal in journals]

    @cached_property
    def reading(self) -> Reading | None:
        """The latest measurement of the chosen trial."""
        asked = (
            (questions.measure(self.chosen.recipe, final) for final in (True, False)) if self.chosen else ()
        )
        return next(filter(None, map(self.journal.recall, asked)), None)

    @cached_property
    def illustration(self) -> Mapping[str, Any]:
        """What the space's `illustrate` gave for the chosen trial."""
        return (
            self.journal.recall(questions.illustration(self.chosen.recipe)) if self.chosen else None
        ) or {}

    @property
    def job(self) -> str:
        return ", then ".join([*(stage.space for stage in self.stages), self.space]).capitalize()

    @cached_property
    def gained_in(self) -> str:
        """What a trial's gain is a gain in."""
        if any(found and found.objective is None for _, found in self.journal.each(questions.measure)):
            return COUNTED
        limited = "latency" if self.settings.get("max_latency") else "size"
        return limited if self.objective == "accuracy" else self.objective

    def loss(self, value: float) -> str:
        """A loss in words, in the terms in which its limit was stated."""
        return re.sub("^-", "−", words.loss(value, self.loss_scale))

    def gain(self, value: float) -> str:
        """A gain in words, with what it is a gain in."""
        return words.gain(value, self.gained_in)

    @property
    def _loss_set_by(self) -> str | None:
        if self.result:
            return self.result.limits.loss_set_by
        return self._limits.tightest if self._limits else None

    @cached_property
    def _limits(self) -> Limits | None:
        """As the journal has them."""
        if self.baseline is None:
            return None
        scored = (trial for trial in self.trials if trial.metric is not None and trial.loss)
        higher = next(((t.loss > 0) == ((t.metric or 0) < self.baseline) for t in scored), None)
        if higher is None and self._goal.min_metric is not None:  # nothing tells which side of it is good
            return None
        return Limits(self._goal, self.baseline, bool(higher))

    @cached_property
    def _goal(self) -> Settings:
        return Settings(**{name: self.settings[name] for name in GOAL_SETTINGS if name in self.settings})

    def _document(self, name: str) -> dict[str, Any]:
        if not (path := self.place / name).exists():
            return {}
        check_version(document := json.loads(path.read_bytes()), path)
        return dict(document)
