"""The models that a space builds from recipes."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from attrs import frozen

from lpcore import files
from lpcore.contracts import Model, Previews, Recipe, Runtime, Space
from lpcore.measure.job import Job, note_of
from lpcore.measure.residents import Residents, unload


@frozen
class Built:
    name: str
    """The model's path inside its folder."""
    digest: str


class Candidates:
    """Builds each recipe once under `work`, and keeps the latest one loaded."""

    def __init__(
        self, job: Job, space: Space, load: Callable[[Path, Runtime], Model], residents: Residents
    ) -> None:
        self._job, self._space, self._load, self._residents = job, space, load, residents
        self._loaded: dict[tuple[Recipe, Runtime], Model] = {}

    def path(self, recipe: Recipe) -> Path:
        folder = self._job.candidate(recipe)
        note = note_of(folder)
        if not (note.exists() and (folder / json.loads(note.read_text())).exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            files.write_json(note, self._space.build(recipe, folder).relative_to(folder).as_posix())
        return folder / str(json.loads(note.read_text()))

    def built(self, recipe: Recipe) -> Built:
        path, folder = self.path(recipe), self._job.candidate(recipe)
        return Built(path.relative_to(folder).as_posix(), files.digest([folder]))

    def model(self, recipe: Recipe, *, timed: bool = False, reload: bool = False) -> Model:
        """The recipe's model, built and loaded. To be `timed`, it runs on the threads of the deployment."""
        wanted = recipe, self._job.timing if timed else self._job.working
        self._drop(None if reload else recipe)
        path = self.path(recipe)  # also for one that is loaded, which may open its files again
        if wanted not in self._loaded:
            self._residents.make_room(files.total_size([self._job.candidate(recipe)]))
            self._loaded[wanted] = self._load(path, wanted[1])
        return self._loaded[wanted]

    def _drop(self, kept: Recipe | None) -> None:
        """Unloads all but the `kept` recipe's models, so that two candidates are never in memory at once."""
        for key in [key for key in self._loaded if key[0] != kept]:
            unload(self._loaded.pop(key))

    def preview(self, recipe: Recipe) -> Model:
        """The recipe's model, without building it where the space can."""
        if isinstance(self._space, Previews) and (recipe, self._job.working) not in self._loaded:
            self._drop(None)
            if model := self._space.preview(recipe):
                return model
        return self.model(recipe)
