"""The models that a space builds from recipes."""

import json
import shutil
from pathlib import Path

from attrs import frozen

from lpcore import files
from lpcore.contracts import Load, Model, Previews, Recipe, Space
from lpcore.measure.job import Job


@frozen
class Built:
    name: str
    """The model's path inside its folder."""
    digest: str


class Candidates:
    """Builds each recipe once under `work`, and keeps the latest one loaded."""

    def __init__(self, job: Job, space: Space, load: Load) -> None:
        self._job, self._space, self._load = job, space, load
        self._loaded: tuple[Recipe, Model] | None = None

    def path(self, recipe: Recipe) -> Path:
        folder = self._job.candidate(recipe)
        note = folder.with_suffix(".json")  # written last, so it marks a whole build
        if not (note.exists() and (folder / json.loads(note.read_text())).exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            files.write_json(note, self._space.build(recipe, folder).relative_to(folder).as_posix())
        return folder / str(json.loads(note.read_text()))

    def built(self, recipe: Recipe) -> Built:
        path, folder = self.path(recipe), self._job.candidate(recipe)
        return Built(path.relative_to(folder).as_posix(), files.digest([folder]))

    def model(self, recipe: Recipe, *, reload: bool = False) -> Model:
        path = self.path(recipe)
        if reload or self._loaded is None or self._loaded[0] != recipe:
            self._loaded = None  # so that two candidates are never in memory at once
            self._loaded = recipe, self._load(path, self._job.runtime)
        return self._loaded[1]

    def preview(self, recipe: Recipe) -> Model:
        """The recipe's model, without building it where the space can."""
        return self._space.preview(recipe) if isinstance(self._space, Previews) else self.model(recipe)
