"""What an output folder says of its run, whether that finished, is still going or was killed."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lpcore.config.convert import convert, plain
from lpcore.config.settings import Settings
from lpcore.contracts.space import Layout
from lpcore.contracts.study import Trial
from lpcore.errors import InputError
from lpcore.tuning import folder
from lpcore.tuning.goal import Limits
from lpcore.tuning.journal import Journal, check_version
from lpcore.tuning.oracle import Oracle

UNNAMED_METRIC = "accuracy"  # only the result says which metric was picked by default
GOAL_SETTINGS = (
    *("max_loss", "max_loss_abs", "min_metric", "objective", "max_latency", "max_size"),
    *("ratio", "threshold", "sparsity"),
)


class StoredRun:
    def __init__(self, place: Path) -> None:
        if not any((place / name).is_file() for name in (folder.RESULT, folder.JOURNAL)):
            raise InputError(
                f"{place} is not the output folder of a run: it has no {folder.RESULT} and no {folder.JOURNAL}. "
                "Give the folder that --out named."
            )
        self.place, self._journal = place, Journal(place / folder.JOURNAL, Oracle.check)
        self.identity = self._journal.identity or {}
        self.settings: Mapping[str, Any] = self.identity.get("settings", {})
        self.result: Mapping[str, Any] = self._document(folder.RESULT)
        """Empty after a kill."""
        self.space: str = self.result.get("space") or self.identity.get("space", "")
        self.objective: str = self.result.get("objective") or self.settings.get("objective", "latency")
        self.metric: str = self.result.get("metric") or self.settings.get("metric") or UNNAMED_METRIC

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
    def layout(self) -> Layout:
        layout: Layout = convert(self.answer("layout") or {"sites": []}, Layout, folder.JOURNAL)
        return layout

    @cached_property
    def trials(self) -> list[Trial]:
        trials = []
        with contextlib.suppress(FileNotFoundError):
            content = (self.place / folder.TRIALS).read_bytes()
            for line in content[: content.rfind(b"\n") + 1].splitlines():  # a kill can leave half a line
                known = {key: value for key, value in json.loads(line).items() if value is not None}
                check_version(known, self.place / folder.TRIALS)
                del known["format_version"]
                trials.append(convert(known, Trial, folder.TRIALS))
        return trials

    @cached_property
    def chosen(self) -> Trial | None:
        """The trial that was saved; after a kill, the best that passed."""
        if self.result:
            number = (self.result["best"] or {}).get("trial")
            return next((trial for trial in self.trials if trial.number == number), None)
        passed = [trial for trial in self.trials if trial.passed]
        by_loss = self.objective == "accuracy" or self._goal.amount
        return max(passed, key=lambda t: -t.loss if by_loss else t.measurement.gain.value, default=None)

    @cached_property
    def baseline(self) -> float | None:
        metric: float | None = (self.result.get("baseline") or self.answer("baseline") or {}).get("metric")
        return metric

    @cached_property
    def allowed_loss(self) -> float | None:
        if self.result or self.baseline is None:
            stated: float | None = self.result.get("limits", {}).get("loss")
            return stated
        scored = (trial for trial in self.trials if trial.metric is not None and trial.loss)
        higher = next(((t.loss > 0) == ((t.metric or 0) < self.baseline) for t in scored), None)
        if higher is None and self._goal.min_metric is not None:  # nothing tells which side of it is good
            return None
        allowed = Limits(self._goal, self.baseline, bool(higher)).allowed_loss
        return allowed if math.isfinite(allowed) else None

    @cached_property
    def stages(self) -> list["StoredRun"]:
        """The searches before this one. They are found on disk, since a killed run lists none."""
        journals = sorted((self.place / folder.STAGES).glob(f"*/{folder.JOURNAL}"))
        return [StoredRun(journal.parent) for journal in journals]

    def answer(self, question: str, **arguments: Any) -> Any:
        return (self._journal.find(question, plain(arguments)) or {}).get("answer")

    def answers(self, question: str) -> Iterator[tuple[Mapping[str, Any], Any]]:
        """The arguments and answer of each time that a question was asked and did not fail."""
        entries = self._journal.asked(question)
        return ((entry["arguments"], entry["answer"]) for entry in entries if entry.get("answer") is not None)

    def about_chosen(self, question: str, **arguments: Any) -> Any:
        return self.chosen and self.answer(question, recipe=self.chosen.recipe, **arguments)

    @cached_property
    def reading(self) -> Mapping[str, Any]:
        """The latest measurement of the chosen trial."""
        return self.about_chosen("measure", final=True) or self.about_chosen("measure", final=False) or {}

    @cached_property
    def _goal(self) -> Settings:
        return Settings(**{name: self.settings[name] for name in GOAL_SETTINGS if name in self.settings})

    def _document(self, name: str) -> dict[str, Any]:
        if not (path := self.place / name).exists():
            return {}
        check_version(document := json.loads(path.read_bytes()), path)
        return dict(document)
