"""What the database keeps, and the API shows."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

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
    name: str = Field(default="", max_length=200)
    config: str | None = Field(
        default=None, description="The reference of a config file, which `settings` override."
    )
    settings: dict[str, Any] = Field(
        default={}, description="As in a config file, with references for paths."
    )


class Figures(BaseModel):
    speedup: float | None
    times_smaller: float | None
    relative_loss: float | None


class Job(BaseModel):
    id: str
    name: str
    command: str
    model: str
    settings: dict[str, Any]
    state: State = "queued"
    created: float = Field(description="Seconds since 1970, like the other times.")
    started: float | None = None
    ended: float | None = None
    runs: int = Field(
        default=0, description="How often it was started. More than 1 means that it was resumed."
    )
    status: str | None = Field(default=None, description="Once finished: met, no_gain, not_met or converted.")
    error: str | None = None
    figures: Figures | None = None
    output: str | None = Field(default=None, description="The reference of the model that it made.")

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


class Progress(BaseModel):
    text: str
    done: int | None = None
    total: int | None = None


class JobDetails(Job):
    ahead: int = Field(description="The jobs that will end before a queued one starts.")
    progress: Progress | None
    trials: list[dict[str, Any]] = Field(description="The lines of trials.jsonl, without their recipes.")
    log: str = Field(description="The end of the log.")
    result: dict[str, Any] | None = Field(description="result.json, or what `lpcore convert --json` prints.")
    files: list[str] = Field(description="The references of its output files.")
