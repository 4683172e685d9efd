"""Jobs as the API shows them: with their figures in lpcore's words, and their messages in the form's."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lpcore import Best, InputError, Outcome, report
from lpcore.report import words
from lpcore_server import installed
from lpcore_server.jobs import naming
from lpcore_server.jobs.folder import JobFolder, progress_in
from lpcore_server.records import Job, JobDetails, JobSummary, Progress, Tile
from lpcore_server.store import Store
from lpcore_server.wording import Wording
from lpcore_server.workspace import Workspace

OUT_OF_BUDGET = ("timeout", "no_time", "max_trials")
WHOLE_UPLOAD = re.compile(r"\buploads/[0-9a-f]{12}(?![\w/])")


@functools.lru_cache(maxsize=4096)
def _stored(out: Path, _version: object) -> tuple[Outcome | None, str]:
    """A run's outcome, and what its trials' gains are in. It is read once for each version of the folder."""
    with contextlib.suppress(InputError, OSError, ValueError):  # a conversion, or a run that has not begun
        run = report.StoredRun(out)
        return run.result, run.gained_in
    return None, "latency"


def _tiles(outcome: Outcome, after: Best) -> Iterator[Tile]:
    """The objective's comes first, and has the figure that the list of jobs shows."""
    before, gained_in = outcome.baseline, words.gained_in(outcome)

    def change(old: float | None, new: float | None, show: Callable[[float | None], object]) -> str:
        return "" if old is None or new is None else f"{show(old)} → {show(new)}"

    slower = after.latency_ms * after.speedup.value if after.speedup and after.latency_ms else None
    notes = {
        "latency": change(slower, after.latency_ms, words.milliseconds),
        "size": change(before.size_bytes, after.size_bytes, words.size),
        "memory": change(before.objective, after.objective, words.size),
    }
    if rates := change(before.requests_per_second, after.requests_per_second, words.score):
        notes["throughput"] = f"{rates} requests a second"
    label = gained_in.capitalize()
    yield Tile(label=label, figure=words.gain(after.gain.value, gained_in), note=notes.get(gained_in, ""))
    if gained_in not in ("latency", "throughput") and after.speedup:
        yield Tile(label="Latency", figure=words.gain(after.speedup.value, "latency"), note=notes["latency"])
    elif not outcome.speed_measured:
        yield Tile(label="Latency", figure="Not measured", note=f"The server cannot time {outcome.target}")
    if gained_in != "size" and before.size_bytes and after.size_bytes:
        smaller = words.gain(before.size_bytes / after.size_bytes, "size")
        yield Tile(label="Size", figure=smaller, note=notes["size"])
    allowed = "" if outcome.limits.loss is None else f"; {words.lost(outcome, outcome.limits.loss)} allowed"
    note = change(before.metric, after.metric, words.score) + allowed
    yield Tile(label=f"Loss in {outcome.metric}", figure=words.lost(outcome, after.loss), note=note)


class Shown:
    """Adds to a stored job what its folder holds."""

    def __init__(self, workspace: Workspace, store: Store, wording: Wording) -> None:
        self._workspace, self._store, self._wording = workspace, store, wording

    def outcome(self, job: Job) -> Outcome | None:
        return _stored(JobFolder(self._workspace, job).out, job.ended)[0] if job.state == "finished" else None

    def is_out_of_budget(self, job: Job) -> bool:
        """Time may also run out after the search, on the holdout or the frontier."""
        if not (outcome := self.outcome(job)):
            return False
        is_unfinished = outcome.objection_kind == "time" or any(
            "--resume" in each for each in outcome.warnings
        )
        return outcome.stop in OUT_OF_BUDGET or is_unfinished

    def summary(self, job: Job) -> JobSummary:
        outcome, has_stopped = self.outcome(job), job.state in ("cancelled", "failed")
        return JobSummary(
            **job.model_dump(exclude={"error"}),
            error=job.error and self._say(job, job.error),
            achieved=words.achieved(outcome) if outcome else None,
            loss=f"{words.lost(outcome, outcome.best.loss)} in {outcome.metric}"
            if outcome and outcome.best
            else None,
            can_resume=(has_stopped and not job.has_bad_input) or self.is_out_of_budget(job),
        )

    def details(self, job: Job, ahead: int) -> JobDetails:
        folder, outcome = JobFolder(self._workspace, job), self.outcome(job)
        say = functools.partial(self._say, job)
        log, has_missed = say(folder.log()), outcome and outcome.status != "met"
        advice = outcome and report.advice(outcome, installed.registry().spaces)
        progress = Progress(text="Stopping") if job.is_stopping else progress_in(log)
        return JobDetails(
            **dict(self.summary(job)),
            ahead=ahead,
            source_names={source: naming.of_source(source, self._store) for source in job.sources},
            progress=progress if job.state == "running" else None,
            trials=self._trials(job, folder),
            log=log,
            result=None if job.is_active else folder.result(),
            files=[]
            if job.is_active
            else [self._workspace.reference(path) or "" for path in folder.outputs()],
            download=self.download_name(job) if job.state == "finished" and job.output else None,
            tiles=list(_tiles(outcome, outcome.best)) if outcome and outcome.best else [],
            verdict=say(report.verdict(outcome)) if outcome and has_missed else None,
            advice=say(advice) if advice else None,
            warnings=list(map(say, outcome.warnings)) if outcome else [],
            routes=self._routes(job, outcome) if outcome else [],
        )

    def download_name(self, job: Job) -> str:
        files = JobFolder(self._workspace, job).model_files()
        return naming.file_stem(job.name) + (files[0].suffix if len(files) == 1 else ".zip")

    def _say(self, job: Job, text: str) -> str:
        text = self._workspace.shorten(text)
        text = WHOLE_UPLOAD.sub(lambda found: naming.of_source(found[0], self._store), text)
        return self._wording.text(text, job.id)

    def _trials(self, job: Job, folder: JobFolder) -> list[dict[str, Any]]:
        trials = folder.trials()
        for trial in trials:
            gained_in = _stored(folder.out, job.ended or job.started)[1]
            trial["error"] = trial.get("error") and self._say(job, trial["error"])
            trial["achieved"] = (
                None if trial["error"] else words.gain(trial["measurement"]["gain"]["value"], gained_in)
            )
        return trials

    def _routes(self, job: Job, outcome: Outcome) -> list[dict[str, str | None]]:
        tried = next((search.routes for search in (outcome, *outcome.stages) if len(search.routes) > 1), ())
        return [
            {
                "backend": route.backend,
                "status": route.status,
                "reason": route.reason and self._say(job, route.reason),
                "achieved": words.gain(route.gain.value, words.gained_in(outcome)) if route.gain else None,
                "size": words.size(route.size_bytes),
                "loss": None if route.loss is None else words.lost(outcome, route.loss),
            }
            for route in tried
        ]
