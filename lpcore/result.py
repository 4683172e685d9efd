"""What a run returns, and its `result.json`."""

import json
import logging
from collections.abc import Callable, Container, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from lpcore.config.options import Options, create
from lpcore.config.values import plain, typed
from lpcore.contracts import STOP_WORDS, EarlierSearch, Model, Outcome, Report, Runtime, Status
from lpcore.errors import InputError, describe
from lpcore.output.folder import RESULT
from lpcore.output.journal import check_version
from lpcore.registry import Registry

log = logging.getLogger("lpcore")


def to_details(outcome: Outcome) -> dict[str, Any]:
    """An outcome as `result.json` holds it."""

    details = plain(outcome)
    for search in (details, *details["stages"]):
        if (description := search.pop("description")) or search is not details:
            search[search["space"]] = description
        for figures in (search["best"], search.get("baseline")):
            if figures and not (figures["percentiles_ms"] or figures["requests_per_second"]):  # not served
                del figures["percentiles_ms"], figures["requests_per_second"]
    return dict(details)


def ask_reports(registry: Registry, chosen: Options, ask: Callable[[Report], str | None]) -> list[str]:
    """What each report says. One that fails costs only a warning."""
    texts = []
    for report in registry.descriptors("report"):
        try:
            texts.append(ask(create(report, chosen)))
        except Exception as error:
            log.warning("A part of the %s report was not written: %s", report.name, describe(error))
    return list(filter(None, texts))


def to_outcome(details: Mapping[str, Any]) -> Outcome:
    """Reads the content of a `result.json` of any version. Version 1 has only the words for why it stopped."""

    def read(search: Mapping[str, Any], kind: type) -> dict[str, Any]:
        known = {key: value for key, value in search.items() if key in attrs.fields_dict(kind)}
        return known | {"description": search.get(search.get("space", ""))}

    stop = {words: stop for stop, words in STOP_WORDS.items()}.get(details.get("stopped_because", ""))
    stages = [read(stage, EarlierSearch) for stage in details.get("stages", ())]
    fields = {"stop": stop or "fell_short"} | read(details, Outcome) | {"stages": stages}
    outcome: Outcome = typed(fields, Outcome, RESULT)
    return outcome


class Result:
    """A finished or stopped run. `str(result)` is the closing summary."""

    def __init__(self, folder: Path, details: Mapping[str, Any], registry: Registry, chosen: Options) -> None:
        self._registry, self._chosen = registry, chosen
        self.folder: Path = folder
        """The output folder."""
        self.details: Mapping[str, Any] = details
        """The content of `result.json`."""

    @cached_property
    def outcome(self) -> Outcome:
        """The same as `details`, with types."""
        return to_outcome(self.details)

    @property
    def status(self) -> Status:
        """How the run ended: `met`, `no_gain`, `not_met` or `interrupted`."""
        return self.outcome.status

    @property
    def path(self) -> Path | None:
        """The saved model's path. None unless the goal was met."""
        return self.folder / self.outcome.model if self.outcome.model else None

    @cached_property
    def model(self) -> Model | None:
        """The saved model, loaded, or None. `model.native` is the framework's own object."""
        if self.path is None:
            return None
        adaptor = self._registry.find("adaptor", (outcome := self.outcome).backend).create()
        model: Model = adaptor.load(self.path, Runtime(outcome.threads, outcome.target, True, outcome.device))
        return model

    def summary(self, without: Container[str] = ()) -> str:
        """Returns the closing summary, leaving out the warnings in `without`."""
        warnings = tuple(warning for warning in self.outcome.warnings if warning not in without)
        told = attrs.evolve(self.outcome, warnings=warnings), self.folder, self._registry.spaces
        return "\n".join(ask_reports(self._registry, self._chosen, lambda report: report.summary(*told)))

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<lpcore.Result {self.status} in {self.folder}>"


def read_result(folder: Path, registry: Registry) -> Result:
    try:
        details = json.loads((folder / RESULT).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is not the output folder of a run: {error}") from error
    check_version(details, folder / RESULT)
    return Result(folder, details, registry, {})
