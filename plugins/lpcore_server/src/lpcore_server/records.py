"""What the database keeps, and the API shows."""

import json
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

State = Literal["queued", "running", "finished", "failed", "cancelled"]


class File(BaseModel):
    """Something that a job can be given."""

    reference: str
    name: str
    is_folder: bool
    size_bytes: int | None
    is_model: bool
    backend: str | None = Field(description="The installed backend that loads it.")


class Upload(BaseModel):
    id: str
    name: str
    created: float
    size_bytes: int
    reference: str = Field(description="Of the file, or of the folder that an archive became.")
    files: list[File]
    left_out: list[str] = Field(description="An archive's *.runtime.json files, which are never kept.")


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")

    command: str = Field(default="tune", description="convert, or the command of an installed space.")
    model: str = Field(description="A reference, such as uploads/ID/model.onnx or library/net.pt2.")
    name: str = Field(default="", max_length=200, description="It gets a number if another job has it.")
    config: str | None = Field(
        default=None, description="The reference of a config file, which `settings` override."
    )
    settings: dict[str, Any] = Field(
        default={}, description="As in a config file, with references for paths."
    )


class Budgets(BaseModel):
    """Those that are given replace the job's, and null lifts one."""

    model_config = ConfigDict(extra="forbid")

    timeout: str | float | None = Field(default=None, description="It counts from when the job goes on.")
    max_trials: str | int | None = Field(default=None, description="It includes the finished trials.")
    trial_timeout: str | float | None = None


class Figures(BaseModel):
    speedup: float | None
    times_smaller: float | None
    relative_loss: float | None


class Job(BaseModel):
    id: str
    name: str
    has_own_name: bool = Field(default=True, description="False where the server named it after its goal.")
    command: str
    model: str
    settings: dict[str, Any]
    state: State = "queued"
    created: float = Field(description="Seconds since 1970, like the other times.")
    started: float | None = None
    ended: float | None = None
    seconds: float = Field(default=0, description="How long it has run, over all its starts.")
    runs: int = Field(
        default=0, description="How often it was started. More than 1 means that it was resumed."
    )
    status: str | None = Field(default=None, description="Once finished: met, no_gain, not_met or converted.")
    error: str | None = None
    has_bad_input: bool = Field(default=False, description="It failed on its model, data or settings.")
    is_stopping: bool = Field(default=False, description="It was cancelled, and is writing its report.")
    figures: Figures | None = None
    output: str | None = Field(default=None, description="The reference of the model that it made.")

    @model_validator(mode="after")
    def _count_unrecorded_time(self) -> "Job":
        if self.started and self.ended and "seconds" not in self.model_fields_set:
            self.seconds = self.ended - self.started
        return self

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def sources(self) -> set[str]:
        """The uploads and jobs whose files it takes, as uploads/ID and jobs/ID."""
        return set(re.findall(r'"((?:uploads|jobs)/[0-9a-f]{12})\b', json.dumps([self.model, self.settings])))


class JobSummary(Job):
    achieved: str | None = Field(description="Its gain in its objective, such as 2.10× as fast.")
    loss: str | None
    can_resume: bool = Field(description="Whether resuming it can bring it further.")


class Tile(BaseModel):
    label: str
    figure: str
    note: str


class Progress(BaseModel):
    text: str
    done: int | None = None
    total: int | None = None


class JobDetails(JobSummary):
    ahead: int = Field(description="The jobs that will end before a queued one starts.")
    source_names: dict[str, str] = Field(description="Of the uploads and jobs whose files it takes.")
    progress: Progress | None
    trials: list[dict[str, Any]] = Field(description="The lines of trials.jsonl, without their recipes.")
    log: str = Field(description="The end of the log.")
    result: dict[str, Any] | None = Field(description="result.json, or what `lpcore convert --json` prints.")
    files: list[str] = Field(description="The references of its output files.")
    download: str | None = Field(description="The file name of its model's download.")
    tiles: list[Tile] = Field(description="Its main figures.")
    verdict: str | None = Field(description="Which limit it missed.")
    advice: str | None
    warnings: list[str]
    routes: list[dict[str, str | None]] = Field(description="The backends that competed.")
