"""What a lab needs to know to start from nothing, and where it finds the run's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from lpcore.config.settings import Settings
from lpcore.contracts import DeviceRequest, Recipe, Runtime
from lpcore.output import folder
from lpcore.process import machine


@frozen
class ModelReference:
    """A saved model, with the stages of the recipe that makes it."""

    backend: str
    path: Path
    stages: Sequence[Mapping[str, Any]] = ()


@frozen
class Job:
    model: Path
    adaptor: str
    """The one that loads `model`."""
    backend: str
    """The one that searches. With `--via`, it is another."""
    work: Path
    settings: Settings
    """Without its data sources, which are spooled by the time a lab reads them."""
    space: str = ""
    timer: str = "in-process"
    joins_requests: bool = False
    """The timer makes its own batches."""
    changes_weights: bool = False
    trains: bool = False
    """The model is trained before the search."""
    start: ModelReference | None = None
    """The model of the search before, which this one changes in place of the original."""
    baseline: ModelReference | None = None
    """The original under another backend, which is then the model to beat."""
    shared: Path | None = None
    """For one of several routes: the run's own `work`, from which it has the data and perhaps the export."""
    in_memory: Any = None
    """In place of `model`: one that is code, which no file can stand for."""
    device: DeviceRequest | None = None

    @property
    def runtime(self) -> Runtime:
        """How the model will be deployed, and so how it is timed."""
        settings, facts = self.settings, self.settings.device_facts
        threads = settings.threads or (facts.cores if facts else machine.cores())
        return Runtime(threads, settings.target, device=facts)

    @property
    def cores(self) -> int:
        """The cores for the search's own work."""
        return machine.cores() if self.settings.device_facts else max(self.runtime.threads, machine.cores())

    @property
    def working(self) -> Runtime:
        """How models are run for their outputs. Workers have `--threads` each."""
        has_workers = self.settings.workers or self.settings.scheduler
        is_own = self.settings.device_facts or (self.changes_weights and not has_workers)
        return evolve(self.runtime, threads=self.cores) if is_own else self.runtime

    @property
    def timing(self) -> Runtime:
        """How models are loaded for the timer. One that times on a device loads them there again."""
        return self.working if self.device else self.runtime

    @property
    def alters(self) -> bool:
        """Whether even the mildest recipe gives another model than the one to beat."""
        return bool(self.start or self.baseline)

    @property
    def exported(self) -> Path:
        return self.work / "exported"

    def spool(self, role: str) -> Path:
        return self.work / f"{role}.spool"

    @property
    def trained(self) -> Path:
        """The trained model's folder. It cannot be made again, so it outlasts `work`."""
        return self.work.parent / folder.TRAINED

    @property
    def split(self) -> Path:
        """A note of which samples calibrate and which score, where lpcore does both."""
        return self.work / "split.json"

    @property
    def suggested_metric(self) -> Path:
        """A note of the metric that the data's reader suggests."""
        return self.work / "metric.json"

    @property
    def companions(self) -> Path:
        """A folder of the files that travel with the model."""
        return (self.shared or self.work) / "companions"

    @property
    def candidates(self) -> Path:
        return self.work / "candidates"

    def candidate(self, recipe: Recipe) -> Path:
        return self.candidates / recipe.key

    def is_built(self, recipe: Recipe) -> bool:
        return note_of(self.candidate(recipe)).exists()


def note_of(candidate: Path) -> Path:
    """The file that names a candidate's model. It is written last, and so marks a whole build."""
    return candidate.with_suffix(".json")
