"""What a lab needs to know to start from nothing, and where it finds the run's files."""

from pathlib import Path
from typing import Any

from attrs import frozen

from lpcore.config.settings import Settings
from lpcore.contracts.model import Runtime
from lpcore.contracts.space import Recipe
from lpcore.tuning import folder, machine


@frozen
class Job:
    model: Path
    adaptor: str
    """The one that loads `model`."""
    backend: str
    """The one that searches. With `--via`, it is another."""
    space: str
    work: Path
    settings: Settings
    """Without its data sources, which are spooled by the time a lab reads them."""
    in_memory: Any = None
    """In place of `model`: one that is code, which no file can stand for."""

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.settings.threads or machine.cpu_limit(), self.settings.target)

    @property
    def trains(self) -> bool:
        """Whether a train stage comes before the search. Pruning trains within its own."""
        wanted = self.settings.approach == "qat" or self.settings.train_fn is not None
        return wanted and self.space == "quantization"

    @property
    def handover(self) -> Path:
        """A note that names the model of the search before this one, if there was one."""
        return self.work / "handover.json"

    def spool(self, role: str) -> Path:
        return self.work / f"{role}.npz"

    @property
    def exported(self) -> Path:
        return self.work / "exported"

    @property
    def trained(self) -> Path:
        """It cannot be made again, so it outlasts `work`."""
        return self.work.parent / folder.TRAINED

    @property
    def split(self) -> Path:
        """A note of which samples calibrate and which score, where lpcore does both."""
        return self.work / "split.json"

    @property
    def suggested_metric(self) -> Path:
        return self.work / "metric.json"

    @property
    def candidates(self) -> Path:
        return self.work / "candidates"

    def candidate(self, recipe: Recipe) -> Path:
        return self.candidates / recipe.key
